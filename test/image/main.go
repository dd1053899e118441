// Command image writes an OCI image archive that holds one static binary, with no container daemon.
package main

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const entrypoint = "muster-scheduler"

func main() {
	binary, arch := flag.String("binary", "", "the Linux binary"), flag.String("arch", "", "its architecture")
	name, out := flag.String("name", "", "the image's name and tag"), flag.String("o", "", "the archive to write")
	flag.Parse()
	full, err := fullName(*name)
	if err != nil {
		log.Fatal(err)
	}
	image, err := build(*binary, *arch)
	if err == nil {
		err = write(image, full, *arch, *out)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// fullName adds the registry and the tag that a name implies. containerd stores an image under the name in its
// archive, but looks a pod's image up by the full name.
func fullName(name string) (string, error) {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return "", fmt.Errorf("the image name %q: %w", name, err)
	}
	if _, tagged := named.(reference.Tagged); !tagged {
		return "", fmt.Errorf("the image name %q has a digest, which follows from the content; give a tag", name)
	}
	return named.String(), nil
}

func build(binary, arch string) (v1.Image, error) {
	content, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	err = archive.WriteHeader(&tar.Header{Name: entrypoint, Mode: 0o555, Size: int64(len(content))})
	_, writeErr := archive.Write(content)
	if err := errors.Join(err, writeErr, archive.Close()); err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil },
		tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/" + entrypoint}, User: "65532:65532"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func write(image v1.Image, name, arch, out string) error {
	dir, err := os.MkdirTemp("", "muster-image-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	if err := path.AppendImage(image, layout.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}),
		layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": name, "io.containerd.image.name": name})); err != nil {
		return err
	}
	if err := writeDockerManifest(path, image, name); err != nil {
		return err
	}
	file, err := os.Create(out)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(file)
	return errors.Join(archive.AddFS(os.DirFS(dir)), archive.Close(), file.Close())
}

// writeDockerManifest adds the file that docker load reads, unless Docker keeps its images in containerd.
func writeDockerManifest(path layout.Path, image v1.Image, name string) error {
	manifest, err := image.Manifest()
	if err != nil {
		return err
	}
	blob := func(d v1.Descriptor) string { return "blobs/" + d.Digest.Algorithm + "/" + d.Digest.Hex }
	entry := tarball.Descriptor{Config: blob(manifest.Config), RepoTags: []string{name}}
	for _, layer := range manifest.Layers {
		entry.Layers = append(entry.Layers, blob(layer))
	}
	data, err := json.Marshal(tarball.Manifest{entry})
	if err != nil {
		return err
	}
	return path.WriteFile("manifest.json", data, 0o644)
}
