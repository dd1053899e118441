package dag

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/engine"
)

func TestRemainingIsTheLongestPathAndReadyTasksAreExpected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := make([]engine.Node, rapid.IntRange(1, 8).Draw(t, "nodes"))
		for i := range nodes {
			nodes[i].Name = fmt.Sprint(i)
			for _, j := range rapid.SliceOfN(rapid.IntRange(-1, i-1), 0, 4).Draw(t, "after") {
				nodes[i].After = append(nodes[i].After, fmt.Sprint(j))
			}
		}
		var longest func(string) int
		longest = func(name string) (length int) {
			for _, n := range nodes {
				if slices.Contains(n.After, name) {
					length = max(length, longest(n.Name))
				}
			}
			return length + 1
		}
		graph, err := New(nodes)
		if err != nil {
			t.Fatal(err)
		}
		progress := NewProgress(graph, time.Unix(1, 0))
		for i, n := range nodes {
			ready := slices.DeleteFunc(slices.Clone(nodes[i:]), func(later engine.Node) bool {
				return slices.ContainsFunc(nodes[i:], func(open engine.Node) bool { return slices.Contains(later.After, open.Name) })
			})
			if graph.Remaining(n.Name) != longest(n.Name) || progress.Ahead(0) != len(ready) {
				t.Fatalf("task %s has %d remaining, want %d; %d are expected, want %v", n.Name, graph.Remaining(n.Name), longest(n.Name), progress.Ahead(0), ready)
			}
			progress.Ended(n.Name, time.Unix(1, 0))
		}
	})
}

func TestUnusableGraphSaysWhy(t *testing.T) {
	for want, nodes := range map[string][]engine.Node{
		"no graph":       nil,
		"cycle":          {{Name: "a", After: []string{"b"}}, {Name: "b", After: []string{"a"}}},
		"over the limit": make([]engine.Node, engine.MaxNodes+1),
	} {
		if _, err := New(nodes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
