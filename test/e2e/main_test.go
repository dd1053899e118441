// Package e2e drives Muster with the real Tekton controller, which the module in tekton/ builds.
package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// sourceVariable holds the folder of Tekton's source. It is set in the run that has a network to itself, which the
// tests need because Tekton's probe server listens on every interface.
const sourceVariable = "MUSTER_TEKTON_SOURCE"

func TestMain(m *testing.M) {
	code, err := 1, error(nil)
	if os.Getenv(sourceVariable) == "" {
		code, err = findSourceAndIsolate()
	} else if err = raiseLoopback(); err == nil {
		code = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func findSourceAndIsolate() (int, error) {
	out, err := exec.Command("go", "-C", "tekton", "mod", "download", "-json", "github.com/tektoncd/pipeline").Output()
	var module struct{ Dir string }
	if err = errors.Join(err, json.Unmarshal(out, &module)); err != nil {
		return 1, fmt.Errorf("finding Tekton's source: %w", err)
	}
	return isolate(sourceVariable + "=" + module.Dir)
}

// startTekton installs Tekton without its webhook, and runs its controller.
func startTekton(s *scenario.Scenario) {
	const namespace = "tekton-pipelines"
	s.Create(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	for _, pattern := range []string{"300-crds/*.yaml", "config-*.yaml"} {
		paths, err := filepath.Glob(filepath.Join(os.Getenv(sourceVariable), "config", pattern))
		s.Must(err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			s.Must(err)
			object := s.Parse(string(text))
			unstructured.RemoveNestedField(object.Object, "spec", "conversion")
			s.Create(object)
		}
	}
	s.Must(s.AwaitCRDs(s.Ctx))
	flags := []string{"-kubeconfig", s.Kubeconfig, "-disable-ha", "-kube-api-qps=500", "-kube-api-burst=500"}
	for _, image := range []string{"entrypoint-image", "nop-image", "sidecarlogresults-image", "workingdirinit-image", "shell-image", "shell-image-win"} {
		flags = append(flags, "-"+image, "unused")
	}
	s.Adopt(s.Cluster.Run(filepath.Join(harness.Root(), "bin", "tekton-controller"), []string{
		"SYSTEM_NAMESPACE=" + namespace, "METRICS_DOMAIN=tekton.dev/pipeline", "KUBERNETES_MIN_VERSION=v1.28.0",
	}, flags...))
}
