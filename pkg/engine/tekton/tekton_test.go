package tekton

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/pkg/internal/core/dag"
	"github.com/muster-scheduler/muster/test/fixtures"
)

func graphOf(t testing.TB, run *unstructured.Unstructured) *dag.Graph {
	t.Helper()
	graph, err := dag.New(Adapter{}.Plan(run).Nodes)
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func TestRecordedRun(t *testing.T) {
	object, pods := fixtures.Tekton()
	graph, got := graphOf(t, object), map[string]int{}
	for _, pod := range pods {
		task, ok := Adapter{}.Task(pod)
		if !ok || task.Run.UID != object.GetUID() || task.Pipeline != "release" || !task.Done || task.Timeout != time.Hour {
			t.Errorf("%s reads as %+v", pod.Name, task)
		}
		got[task.Name] = graph.Remaining(task.Name)
	}
	want := map[string]int{"clone": 5, "build": 4, "lint": 4, "test": 3, "scan": 3, "ship": 2, "notify": 1}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if run := (Adapter{}).Run(object); !run.Ended || run.Failed || run.Pipeline != "release" {
		t.Errorf("the run reads as %+v", run)
	}
}

func TestOnlyReferencesThatTektonWaitsForAreEdges(t *testing.T) {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(`{kind: PipelineRun, spec: {pipelineSpec: {tasks: [{name: x,
    displayName: "$(tasks.no1.results.r)", workspaces: [{subPath: "$(tasks.no2.results.r)"}], taskRef: {params: [{value: "$(tasks.no3.results.r)"}]},
    params: [{value: ["$(tasks.a.results.r[*])", "$(tasks.no4.status) $(steps.no5.results.r)"]}, {value: {k: "$(echo $(tasks.b.results.r.key))"}}],
    matrix: {include: [{params: [{value: "$(tasks.c.results.r)"}]}]},
    taskSpec: {sidecars: [{env: [{valueFrom: {secretKeyRef: {name: "$(tasks.d.results.r)"}}}]}]}}]}}}`), &object); err != nil {
		t.Fatal(err)
	}
	if got := (Adapter{}).Plan(&object).Nodes[0].After; !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("got %v", got)
	}
}

func TestGraphVisitsEachTaskAndEdgeAFixedNumberOfTimes(t *testing.T) {
	check := func(shape fixtures.Shape, longest int) {
		graph := graphOf(t, shape.PipelineRun("", ""))
		// Each edge is linked and ranked. Each task is ranked, and has one more edge, to the barrier before finally.
		if most := 2*shape.Edges() + 3*len(shape) + 1; graph.Visits > most || graph.Remaining("t0") != longest {
			t.Errorf("%d tasks took %d visits, want at most %d; the longest path is %d, want %d", len(shape), graph.Visits, most, graph.Remaining("t0"), longest)
		}
	}
	for _, tasks := range []int{40, 50, 60, 120, 1000} {
		check(fixtures.Chained(tasks), tasks)
	}
	for _, diamonds := range []int{10, 100, 1000} {
		check(fixtures.Diamonds(diamonds), 2*diamonds+1)
	}
}

func BenchmarkGraph(b *testing.B) {
	run := func(name string, shape fixtures.Shape) {
		b.Run(fmt.Sprint(name, "-", len(shape)), func(b *testing.B) {
			object := shape.PipelineRun("", "")
			for b.Loop() {
				graphOf(b, object)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*shape.Edges()), "ns/edge")
		})
	}
	for _, tasks := range []int{40, 50, 60, 120, 1000} {
		run("chained", fixtures.Chained(tasks))
	}
	run("diamonds", fixtures.Diamonds(100))
	run("diamonds", fixtures.Diamonds(1000))
}

func FuzzResultReferences(f *testing.F) {
	for _, seed := range []string{"$(tasks.a.results.r)", "$(tasks.$(tasks.a.results['x.y'])", "$(tasks..results.r)", "$(tasks.a.results.", "$(tasks.a.results)"} {
		f.Add(seed)
	}
	reference := regexp.MustCompile(`\$\(tasks\.([^$().]+)\.results[.\[][^$()]+\)`)
	f.Fuzz(func(t *testing.T, text string) {
		var want []string
		for _, match := range reference.FindAllStringSubmatch(text, -1) {
			want = append(want, match[1])
		}
		if got := appendReferences(nil, text); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
