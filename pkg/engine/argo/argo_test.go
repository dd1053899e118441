package argo

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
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
	if plan := planOf(t, strings.Join(templates, ",")); !strings.Contains(plan.Problem, "more than 20000 tasks") {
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
