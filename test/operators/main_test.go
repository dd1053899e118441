// Package operators drives Muster with the real controllers of training operators, which the modules in its folders
// build, and with the manifests of doc/workloads.md.
package operators

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/muster-scheduler/muster/test/internal/thirdparty"
)

var operators = flag.String("operators", "jobset kuberay lws mpi trainer", "the folders of the operators to test")

func selected(module thirdparty.Module) bool {
	return slices.Contains(strings.Fields(*operators), module.Dir)
}

func TestMain(m *testing.M) {
	flag.Parse()
	var modules []thirdparty.Module
	for _, r := range recipes {
		if selected(r.module) {
			modules = append(append(modules, r.module), r.needs...)
		}
	}
	thirdparty.Main(m, modules...)
}

func TestRecipe(t *testing.T) {
	for _, r := range recipes {
		t.Run(r.name, func(t *testing.T) {
			if !selected(r.module) {
				t.Skip(r.module.Dir, "is not among -operators")
			}
			s := newStory(t, r)
			s.backsOffUntilParked()
			s.startsWhole()
			s.restartsWhole()
			s.comesBackFromPreemption()
			s.ends()
		})
	}
}
