package e2e

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
)

var release = pipeline{name: "release"}

// places are where a user of either engine can set a limit.
var places = stories{
	"a limit on the run": func(s story) {
		s.Create(s.Parse(s.engine.stored(release, nil)))
		s.goOneAtATime(s.burst(s.engine.referring(release), oneRun))
	},
	"a limit on the stored pipeline": func(s story) {
		s.Create(s.Parse(s.engine.stored(release, oneRun)))
		s.goOneAtATime(s.burst(s.engine.referring(release), nil))
	},
	"a limit on the tasks": func(s story) {
		s.goOneAtATime(s.burst(s.engine.inline(pipeline{onTasks: lock("deploy-prod")}), nil))
	},
	"an inline pipeline counts by its generateName": func(s story) {
		other := s.holder("other-", pipeline{}, oneRun)
		s.goOneAtATime([]run{s.submit("release-", pipeline{}, oneRun), s.submit("release-", pipeline{}, oneRun)})
		other.completes(deploy)
	},
	"an inline pipeline with only a name needs a key": func(s story) {
		r := s.waiter("release", pipeline{}, oneRun)
		s.Say(v1alpha1.ReasonConcurrencyLimited, "concurrency-key", r.lives()[0].Pod)
		s.Patch(r.object, fmt.Sprintf(`{"metadata": {"annotations": %s}}`, lock("deploy-prod")))
		r.completes(deploy)
	},
	"a task limit on the stored pipeline": func(s story) {
		s.Create(s.Parse(s.engine.stored(wide, twoTasks)))
		s.goesTwoTasksAtATime(s.create("wide", s.engine.referring(wide), nil))
	},
	"a parameter in the run's key is not expanded": func(s story) {
		s.warnsOfUnexpandedKey(s.engine.inline, s.keyWithParameter())
	},
	"a parameter in the stored pipeline's key is not expanded": func(s story) {
		s.Create(s.Parse(s.engine.stored(release, s.keyWithParameter())))
		s.warnsOfUnexpandedKey(s.engine.referring, nil)
	},
}

var tektonPlaces = stories{
	"a parameter in a task's key is not expanded": func(s story) {
		s.warnsOfUnexpandedKey(func(p pipeline) string {
			p.onTasks = s.keyWithParameter()
			return s.engine.inline(p)
		}, nil)
	},
}

var argoPlaces = stories{
	"a limit in workflowMetadata": func(s story) {
		s.storeTemplate(release, "workflowMetadata", oneRun)
		s.goOneAtATime(s.burst(s.engine.referring(release), nil))
	},
	"a task limit in workflowMetadata": func(s story) {
		s.storeTemplate(wide, "workflowMetadata", twoTasks)
		s.goesTwoTasksAtATime(s.create("wide", s.engine.referring(wide), nil))
	},
	"a limit in podMetadata": func(s story) {
		s.storeTemplate(release, "podMetadata", oneRun)
		s.goOneAtATime(s.burst(s.engine.referring(release), nil))
	},
	"a limit on a ClusterWorkflowTemplate": func(s story) {
		var a argo
		s.Create(s.Parse(a.object("ClusterWorkflowTemplate", s.Namespace, oneRun, a.spec(release))))
		s.goOneAtATime(s.burst(a.run(release, "workflowTemplateRef: {clusterScope: true, name: "+s.Namespace+"}"), nil))
	},
	"a limit on a CronWorkflow":                    func(s story) { s.goOneAtATime(s.cronRuns(oneRun, nil)) },
	"a limit in a CronWorkflow's workflowMetadata": func(s story) { s.goOneAtATime(s.cronRuns(nil, oneRun)) },
	"a parameter in a key in workflowMetadata is expanded": func(s story) {
		s.storeTemplate(release, "workflowMetadata", s.keyWithParameter())
		s.locksEachEnvironment()
	},
	"a parameter in a key in podMetadata is expanded": func(s story) {
		s.storeTemplate(release, "podMetadata", s.keyWithParameter())
		s.locksEachEnvironment()
	},
	"a parameter in a template's key is expanded": func(s story) {
		s.Create(s.Parse(s.engine.stored(pipeline{name: release.name, onTasks: s.keyWithParameter()}, nil)))
		s.locksEachEnvironment()
	},
}

// storeTemplate creates a WorkflowTemplate with annotations in a field of its spec.
func (s story) storeTemplate(p pipeline, field string, in annotations) {
	var a argo
	s.Create(s.Parse(a.object("WorkflowTemplate", p.name, nil, a.spec(p), fmt.Sprintf("%s: {annotations: %s}", field, in))))
}

// cronRuns returns the first two runs of a CronWorkflow. Any that it makes before it is suspended queue behind them.
func (s story) cronRuns(own, workflowMetadata annotations) []run {
	var a argo
	cron := s.Parse(a.object("CronWorkflow", "nightly", own, `schedules: ["@every 3s"], successfulJobsHistoryLimit: 100`,
		fmt.Sprintf("workflowMetadata: {annotations: %s}, workflowSpec: {%s}", workflowMetadata, a.spec(pipeline{}))))
	s.Create(cron)
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(cron.GroupVersionKind().GroupVersion().WithKind("WorkflowList"))
	s.await("the CronWorkflow has made two runs", func() bool {
		s.Must(s.Client.List(s.Ctx, &list, client.InNamespace(s.Namespace)))
		return len(list.Items) >= 2
	})
	s.Patch(cron, `{"spec": {"suspend": true}}`)
	return []run{{s, &list.Items[0]}, {s, &list.Items[1]}}
}

// burst creates runs so close together that their first pods race the engine's writes to the runs themselves.
func (s story) burst(manifest string, own annotations) []run {
	return []run{s.create("release-1", manifest, own), s.create("release-2", manifest, own), s.create("release-3", manifest, own)}
}

// goOneAtATime completes the runs in whatever order they start, each only when all the others have been refused.
func (s story) goOneAtATime(left []run) {
	s.T.Helper()
	var order []run
	for len(left) > 0 {
		s.await(fmt.Sprint("one of ", left, " starts, and the others wait"), func() bool {
			return slices.ContainsFunc(left, run.started) && !slices.ContainsFunc(left, func(r run) bool { return !r.started() && !r.limited() })
		})
		next := slices.IndexFunc(left, run.started)
		order = append(order, left[next])
		left[next].completes(deploy)
		left = slices.Delete(left, next, next+1)
	}
	s.wentInTurn(order...)
}

var (
	wide     = pipeline{name: "wide", width: 5}
	twoTasks = annotations{v1alpha1.AnnotationMaxParallelTasks: "2"}
)

func (s story) goesTwoTasksAtATime(r run) {
	s.T.Helper()
	s.await("each task is bound or refused", func() bool {
		return len(slices.DeleteFunc(r.lives(), func(life h.Life) bool { return life.Bound.IsZero() && !isLimited(life.Pod) })) == wide.width
	})
	for left := wide.width; left > 0; left-- {
		s.await("the limit is full", func() bool { return len(r.running(deploy)) >= min(2, left) })
		r.does(deploy)
	}
	r.ends(succeeded)
	lives := r.lives()
	for _, life := range lives {
		if running := runningAt(lives, life.Bound); len(running) > 2 {
			s.T.Errorf("%d tasks ran when %s was bound", len(running), life.Pod.Name)
		}
	}
}

func (s story) keyWithParameter() annotations { return lock("deploy-" + s.engine.parameter()) }

func (s story) locksEachEnvironment() {
	s.T.Helper()
	to := func(name, env string) run {
		return s.create(name, s.engine.referring(pipeline{name: release.name, env: env}), nil)
	}
	staging := to("staging", "staging")
	staging.runs(deploy)
	s.goOneAtATime([]run{to("a", "prod"), to("b", "prod")})
	staging.completes(deploy)
}

// warnsOfUnexpandedKey shows that the runs for two environments share the key as it is written.
func (s story) warnsOfUnexpandedKey(manifest func(pipeline) string, own annotations) {
	s.T.Helper()
	staging := s.create("staging", manifest(pipeline{name: release.name, env: "staging"}), own)
	staging.runs(deploy)
	prod := s.create("prod", manifest(pipeline{name: release.name, env: "prod"}), own)
	s.Event(v1alpha1.ReasonIneffectiveLimit, s.engine.parameter())
	s.doctorNames(s.engine.parameter())
	s.goOneAtATime([]run{staging, prod})
}
