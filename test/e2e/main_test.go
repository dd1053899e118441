// Package e2e drives Muster with the real controllers of Tekton and Argo Workflows, which the modules in tekton/ and
// argo/ build.
package e2e

import (
	"testing"

	"github.com/muster-scheduler/muster/test/internal/thirdparty"
)

var (
	tektonModule = thirdparty.Module{Dir: "tekton", Path: "github.com/tektoncd/pipeline"}
	argoModule   = thirdparty.Module{Dir: "argo", Path: "github.com/argoproj/argo-workflows/v4"}
)

func TestMain(m *testing.M) { thirdparty.Main(m, tektonModule, argoModule) }
