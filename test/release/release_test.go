// Package release tests what is shipped: the chart, the image and the archive, and that Muster runs on older clusters.
package release

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestMain(m *testing.M) { scenario.Main(m) }

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return string(out)
}

// schedules checks the main jobs of a running scheduler.
func schedules(s *scenario.Scenario) {
	s.T.Helper()
	s.Nodes(4)
	_, db := s.Limit("db", 1)
	big := s.Gang("big", 5)
	s.Say("Unschedulable", "4 of 5 fit", big...)
	s.Bind(s.Gang("g", 2)...)
	s.Record("g", scenario.InPhase(v1alpha1.PhaseRunning))
	s.Exactly(1, s.Pods("query", 2, db)...)
}

func TestOlderClustersNeedNoFlag(t *testing.T) {
	for version, options := range map[string]h.Options{
		"1.34": {APIServer: filepath.Join(h.Root(), "bin", "kubernetes-1.34", "bin", "kube-apiserver")},
		"1.35": {Emulate: "1.35"},
		"1.36": {Emulate: "1.36"},
	} {
		t.Run(version, func(t *testing.T) {
			s := scenario.NewOwn(t, options)
			s.Start()
			schedules(s)
		})
	}
}

func TestChartInstallsAndItsConfigRuns(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{Bare: true})
	helm, chart := filepath.Join(h.Root(), "bin", "helm"), filepath.Join(h.Root(), "manifests")
	run(t, helm, "lint", "--strict", chart, "--kube-version", "1.37.0", "--set", "monitoring.enabled=true")
	s.Run("apply", "-f", filepath.Join(chart, "namespace.yaml"))
	run(t, helm, "install", "muster", chart, "--skip-crds", "--kubeconfig", s.Kubeconfig, "-n", "muster-system", "--set", "coscheduling.usage.enabled=true,coscheduling.recordRetentionSeconds=7776000")

	var deployment appsv1.Deployment
	var config v1.ConfigMap
	s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: "muster-system", Name: "muster"}, &deployment))
	s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: "muster-system", Name: "muster-config"}, &config))
	// The namespace admits only pods that meet the restricted standard.
	s.Create(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "muster-system", Name: "replica"}, Spec: deployment.Spec.Template.Spec})
	s.UseConfig(config.Data["scheduler-config.yaml"])
	s.Start(append(deployment.Spec.Template.Spec.Containers[0].Args[1:], "--leader-elect")...)
	schedules(s)
	s.Gang("done", 1, h.RunFor(time.Millisecond))
	s.Record("done", func(status v1alpha1.RunRecordStatus) bool { return status.Usage != nil })
}

// unpack reads a tar archive's files.
func unpack(t *testing.T, data []byte) map[string][]byte {
	t.Helper()
	var stream io.Reader = bytes.NewReader(data)
	if unzipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		stream = unzipped
	}
	files, archive := map[string][]byte{}, tar.NewReader(stream)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		} else if err != nil {
			t.Fatal(err)
		}
		if files[header.Name], err = io.ReadAll(archive); err != nil {
			t.Fatal(err)
		}
	}
}

// runsOutsideTheCheckout runs a scheduler binary with no configuration file.
func runsOutsideTheCheckout(s *scenario.Scenario, binary []byte) {
	path := filepath.Join(s.T.TempDir(), "muster-scheduler")
	s.Must(os.WriteFile(path, binary, fs.ModePerm))
	s.Scheduler = s.Adopt(s.StartScheduler(s.Ctx, h.SchedulerOptions{Binary: path}))
	s.Must(s.Scheduler.AwaitLog(s.Ctx, h.Scheduling))
	schedules(s)
}

func TestImageHoldsAWorkingScheduler(t *testing.T) {
	s := scenario.New(t)
	data, err := os.ReadFile(filepath.Join(h.Root(), "dist", "muster-image.tar"))
	s.Must(err)
	files := unpack(t, data)
	type descriptor struct{ Digest string }
	blob := func(d descriptor) []byte {
		content := files["blobs/"+strings.Replace(d.Digest, ":", "/", 1)]
		if got := fmt.Sprintf("sha256:%x", sha256.Sum256(content)); got != d.Digest {
			t.Fatalf("blob %s has the digest %s", d.Digest, got)
		}
		return content
	}
	var image struct {
		Manifests, Layers []descriptor
	}
	s.Must(json.Unmarshal(files["index.json"], &image))
	s.Must(json.Unmarshal(blob(image.Manifests[0]), &image))
	runsOutsideTheCheckout(s, unpack(t, blob(image.Layers[0]))["muster-scheduler"])
}

func TestArchiveHoldsWorkingBinaries(t *testing.T) {
	s := scenario.New(t)
	name := fmt.Sprintf("muster-%s-%s-%s", strings.TrimSpace(run(t, filepath.Join(h.Root(), "bin", "kubectl-muster"), "version")), runtime.GOOS, runtime.GOARCH)
	run(t, "tar", "-C", s.Dir, "-xzf", filepath.Join(h.Root(), "dist", name+".tar.gz"))
	s.Run("kustomize", filepath.Join(s.Dir, name, "manifests"))
	s.Scheduler = s.Adopt(s.StartScheduler(s.Ctx, h.SchedulerOptions{Binary: filepath.Join(s.Dir, name, "muster-scheduler")}))
	s.Must(s.Scheduler.AwaitLog(s.Ctx, h.Scheduling))
	schedules(s)
	if out := run(t, filepath.Join(s.Dir, name, "kubectl-muster"), "queue", "-A", "--kubeconfig", s.Kubeconfig); !strings.Contains(out, "of 5 fit") {
		t.Errorf("the plugin prints:\n%s", out)
	}
}
