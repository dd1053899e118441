package e2e

import (
	"errors"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/internal/thirdparty"
)

// The recipes of doc/deploy-lock.md. With -v they print the output that the page shows.
var (
	tektonRecipe = stories{"the manual's recipe": func(s story) {
		runs := s.thrice(s.recipe("PipelineRun"))
		runs[1].lostTo(runs[2], v1alpha1.ReasonSuperseded)
		s.show(runs[2], "pipelineruns")
		s.finishInTurn(runs[0], runs[2])
		s.neverBound(runs[1])
	}}
	argoRecipe = stories{"the manual's recipe": func(s story) {
		s.Create(s.Parse(s.recipe("WorkflowTemplate")))
		runs := s.thrice("{apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {workflowTemplateRef: {name: release}}}")
		runs[2].isAt(2)
		s.show(runs[2], "workflows")
		s.finishInTurn(runs...)
	}}
)

func (s story) recipe(kind string) string {
	return thirdparty.Recipe(s.Scenario, "deploy-lock.md", kind)
}

// thrice creates each run when the one before has joined the line.
func (s story) thrice(manifest string) (runs []run) {
	for range 3 {
		r := s.create("release-", manifest, s.Parse(manifest).GetAnnotations())
		s.await(r.String()+" starts or waits", func() bool { return r.started() || r.limited() })
		runs = append(runs, r)
	}
	return runs
}

func (s story) show(waiting run, resource string) {
	queue, queueErr := s.Kubectl(s.Ctx, "muster", "queue", "-n", s.Namespace)
	explained, explainErr := s.Kubectl(s.Ctx, "muster", "explain", waiting.String(), "-n", s.Namespace)
	s.Must(errors.Join(queueErr, explainErr))
	s.T.Log("\n" + s.Run("get", resource) + s.Run("get", "runrecords") + queue + explained)
}

// finishInTurn is for runs of one task, whose pod has no label to name it.
func (s story) finishInTurn(runs ...run) {
	for _, r := range runs {
		r.completes("")
	}
	s.wentInTurn(runs...)
}
