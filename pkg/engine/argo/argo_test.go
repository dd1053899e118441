package argo

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/dag"
	"github.com/muster-scheduler/muster/test/fixtures"
)

func TestRecordedWorkflow(t *testing.T) {
	object, pods := fixtures.Argo()
	plan := Adapter{}.Plan(object)
	graph, err := dag.New(plan.Nodes)
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]int{}
	for _, pod := range pods {
		task, ok := Adapter{}.Task(pod)
		if !ok || task.Run.UID != object.GetUID() || plan.IsHelper(task.Name) != (task.Name == "db") {
			t.Errorf("%s reads as %+v, helper %t", pod.Name, task, plan.IsHelper(task.Name))
		}
		got[task.Name] = graph.Remaining(task.Name)
	}
	want := map[string]int{
		"db": 5, "fetch": 5, "checks.lint": 5, "checks.vet": 4, "shard": 4, "flaky": 4,
		"publish.pack": 3, "publish.sign": 3, "publish.push": 2, "onExit": 1,
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if run := (Adapter{}).Run(object); !run.Ended || run.Failed || run.Pipeline != "train" {
		t.Errorf("the run reads as %+v", run)
	}
}

func planOf(t *testing.T, templates string) engine.Plan {
	t.Helper()
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte("{kind: Workflow, spec: {entrypoint: t0, templates: ["+templates+"]}}"), &object); err != nil {
		t.Fatal(err)
	}
	return Adapter{}.Plan(&object)
}

func TestRecursionHasNoGraphAndStillFindsDaemons(t *testing.T) {
	plan := planOf(t, `{name: t0, steps: [[{name: db, template: server}], [{name: again, template: t0}]]}, {name: server, daemon: true}`)
	if !strings.Contains(plan.Problem, "recursive") || !plan.IsHelper("again.again.db") || plan.IsHelper("again") {
		t.Errorf("got %+v", plan)
	}
}

func TestTemplatesThatDoubleStopAtTheSizeLimit(t *testing.T) {
	var templates []string
	for i := range 60 {
		templates = append(templates, fmt.Sprintf(`{name: t%d, dag: {tasks: [{name: a, template: t%d}, {name: b, template: t%[2]d}]}}`, i, i+1))
	}
	if plan := planOf(t, strings.Join(templates, ",")); !strings.Contains(plan.Problem, "expand to more than") {
		t.Errorf("got %q", plan.Problem)
	}
}

var taskNamePattern = regexp.MustCompile(`^[a-zA-Z0-9][-a-zA-Z0-9]*$`)

func FuzzDepends(f *testing.F) {
	f.Add("a", "b-2", "(x.Failed || ")
	f.Fuzz(func(t *testing.T, a, b, noise string) {
		dependsOn(noise)
		if !taskNamePattern.MatchString(a) || !taskNamePattern.MatchString(b) {
			return
		}
		if got := dependsOn("(" + a + ".AnySucceeded||!" + b + ")\n&& " + a); !slices.Equal(got, []string{a, b, a}) {
			t.Errorf("got %q", got)
		}
	})
}

func FuzzNodeName(f *testing.F) {
	f.Add("train.v1", "outer", "inner", "b[2].x")
	f.Add("w(", "a", "b", "[")
	f.Fuzz(func(t *testing.T, workflow, outer, inner, item string) {
		taskName(workflow, item)
		if !taskNamePattern.MatchString(outer) || !taskNamePattern.MatchString(inner) || strings.ContainsAny(item, "()") {
			return
		}
		if got := taskName(workflow, fmt.Sprintf("%s.%s(0:%s)[1].%s(2)", workflow, outer, item, inner)); got != outer+"."+inner {
			t.Errorf("got %q", got)
		}
	})
}

func TestDeepTemplatesHaveNoGraph(t *testing.T) {
	for depth, want := range map[int]string{engine.MaxDepth: "", engine.MaxDepth + 1: "more than 100 deep", 2500: "more than 100 deep"} {
		var templates []string
		for i := range depth {
			templates = append(templates, fmt.Sprintf(`{name: t%d, steps: [[{name: step, template: t%d}]]}`, i, i+1))
		}
		if plan := planOf(t, strings.Join(templates, ",")); !strings.HasSuffix(plan.Problem, want) || (want == "") != (len(plan.Nodes) > 0) {
			t.Errorf("at depth %d: %d nodes, and the problem %q", depth, len(plan.Nodes), plan.Problem)
		}
	}
}

func TestGraphIsInProportionToItsObject(t *testing.T) {
	dag := func(name string, tasks int, task string) string {
		var list []string
		for i := range tasks {
			list = append(list, fmt.Sprintf(task, i))
		}
		return fmt.Sprintf(`{name: %s, dag: {tasks: [%s]}}`, name, strings.Join(list, ","))
	}
	if plan := planOf(t, dag("t0", 15000, `{name: task-%d, template: leaf}`)); plan.Problem != "" {
		t.Errorf("a large graph that is written out: %s", plan.Problem)
	}
	long := dag("t0", 100, `{name: `+strings.Repeat("x", 1000)+`%d, template: t1}`) + "," + dag("t1", 100, `{name: a%d, template: leaf}`)
	if plan := planOf(t, long); !strings.Contains(plan.Problem, "times their own size") {
		t.Errorf("long names that are repeated: %d nodes, and the problem %q", len(plan.Nodes), plan.Problem)
	}
}

func TestStepEndsWithEitherNameOfItsWaitContainer(t *testing.T) {
	for name, want := range map[string]bool{"wait": true, "supervisor": true, "main": false} {
		pod := &v1.Pod{Status: v1.PodStatus{ContainerStatuses: []v1.ContainerStatus{{Name: name, State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{}}}}}}
		pod.Labels = map[string]string{prefix + "workflow": "w"}
		if task, _ := (Adapter{}).Task(pod); task.Done != want {
			t.Errorf("with %s ended, done is %t", name, task.Done)
		}
	}
}

func TestTemplatesAreListedStrongestFirst(t *testing.T) {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(`{kind: Workflow, metadata: {labels: {workflows.argoproj.io/cron-workflow: nightly}},
  spec: {workflowTemplateRef: {name: deploy, clusterScope: true}},
  status: {storedWorkflowTemplateSpec: {workflowMetadata: {annotations: {key: value}}}}}`), &object); err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff([]engine.Template{
		{Annotations: map[string]string{"key": "value"}},
		{Resource: groupVersion.WithResource("cronworkflows"), Name: "nightly"},
		{Resource: groupVersion.WithResource("clusterworkflowtemplates"), Name: "deploy", ClusterScoped: true},
	}, Adapter{}.Templates(&object)); diff != "" {
		t.Error(diff)
	}
}
