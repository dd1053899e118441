// Package e2e drives Muster with the real controllers of Tekton and Argo Workflows, which the modules in tekton/ and
// argo/ build.
package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// These variables hold the folders of the engines' sources. They are set in the run that has a network to itself,
// which the tests need because both controllers listen on every interface.
const (
	tektonSource = "MUSTER_TEKTON_SOURCE"
	argoSource   = "MUSTER_ARGO_SOURCE"
)

func TestMain(m *testing.M) {
	code, err := 1, error(nil)
	if os.Getenv(tektonSource) == "" {
		code, err = findSourcesAndIsolate()
	} else if err = raiseLoopback(); err == nil {
		code = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func findSourcesAndIsolate() (int, error) {
	tektonDir, tektonErr := findSource("tekton", "github.com/tektoncd/pipeline")
	argoDir, argoErr := findSource("argo", "github.com/argoproj/argo-workflows/v4")
	if err := errors.Join(tektonErr, argoErr); err != nil {
		return 1, err
	}
	return isolate(tektonSource+"="+tektonDir, argoSource+"="+argoDir)
}

func findSource(toolModule, path string) (string, error) {
	out, err := exec.Command("go", "-C", toolModule, "mod", "download", "-json", path).Output()
	var module struct{ Dir string }
	if err = errors.Join(err, json.Unmarshal(out, &module)); err != nil {
		return "", fmt.Errorf("finding the source of %s: %w", path, err)
	}
	return module.Dir, nil
}
