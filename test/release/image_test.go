package release

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/muster-scheduler/muster/test/harness"
)

// image is an unpacked archive.
type image struct {
	// containerdName and dockerName are what each loads it as.
	containerdName, dockerName string
	// layers are paths.
	layers []string
	Config struct {
		Entrypoint []string
		User       string
	}
}

// unpackImage leaves the writing to tar: a program that this process had open for writing could not be started.
func unpackImage(t *testing.T, archive string) image {
	t.Helper()
	dir := t.TempDir()
	run(t, "tar", "-C", dir, "-xf", archive)
	read := func(path string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, path))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	type descriptor struct {
		Digest      string
		Annotations map[string]string
	}
	blob := func(d descriptor) string {
		path := "blobs/" + strings.Replace(d.Digest, ":", "/", 1)
		if got := fmt.Sprintf("sha256:%x", sha256.Sum256(read(path))); got != d.Digest {
			t.Fatalf("blob %s has the digest %s", d.Digest, got)
		}
		return path
	}
	type manifest struct {
		Manifests, Layers []descriptor
		Config            descriptor
	}
	oci := parseYAML[manifest](t, read("index.json")).Manifests[0]
	parts := parseYAML[manifest](t, read(blob(oci)))
	docker := parseYAML[[]struct {
		Config           string
		RepoTags, Layers []string
	}](t, read("manifest.json"))[0]

	unpacked := parseYAML[image](t, read(blob(parts.Config)))
	unpacked.containerdName, unpacked.dockerName = oci.Annotations["io.containerd.image.name"], docker.RepoTags[0]
	var layers []string
	for _, layer := range parts.Layers {
		layers = append(layers, blob(layer))
		unpacked.layers = append(unpacked.layers, filepath.Join(dir, layers[len(layers)-1]))
	}
	if docker.Config != blob(parts.Config) || !slices.Equal(docker.Layers, layers) {
		t.Fatalf("Docker would load %+v, and containerd %+v", docker, parts)
	}
	return unpacked
}

func TestImageLoadsUnderItsFullName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writer, archive := filepath.Join(dir, "image"), filepath.Join(dir, "image.tar")
	run(t, "go", "-C", filepath.Join(h.Root(), "test", "image"), "build", "-o", writer, ".")
	// Any small file will do for a binary.
	args := []string{"-binary", filepath.Join(chart, "Chart.yaml"), "-arch", "amd64", "-o", archive, "-name"}
	inManifests := mustRender(t, "").pod.Spec.Containers[0].Image
	for name, want := range map[string]string{
		inManifests:                 "docker.io/library/muster-scheduler:dev",
		"team/muster":               "docker.io/team/muster:latest",
		"index.docker.io/muster:1":  "docker.io/library/muster:1",
		"localhost:5000/muster:v1":  "localhost:5000/muster:v1",
		"registry.example/a/muster": "registry.example/a/muster:latest",
	} {
		run(t, writer, append(args, name)...)
		if got := unpackImage(t, archive); got.containerdName != want || got.dockerName != want {
			t.Errorf("%s loads as %s in containerd and %s in Docker, want %s", name, got.containerdName, got.dockerName, want)
		}
	}
	for _, name := range []string{"", "Muster", "muster:a b", "muster:1@sha256:" + strings.Repeat("0", 64)} {
		if out, err := exec.Command(writer, append(args, name)...).CombinedOutput(); err == nil || !strings.Contains(string(out), fmt.Sprintf("the image name %q", name)) {
			t.Errorf("the name %q gave %v: %s", name, err, out)
		}
	}
}
