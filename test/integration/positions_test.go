package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// storedPositions is how many of a line have their position in their records.
const storedPositions = 20

// standInLine waits until the records and the plugin give these runs, and no others, the positions from 1.
func standInLine(s *scenario.Scenario, runs ...*run) {
	s.T.Helper()
	want := map[string]int32{}
	for i, r := range runs {
		position := int32(i + 1)
		want[r.GetName()] = position
		s.Record(r.GetName(), func(status v1alpha1.RunRecordStatus) bool {
			if position > storedPositions {
				return status.Reason == limited && status.QueuePosition == 0
			}
			return status.QueuePosition == position
		})
	}
	got := map[string]int32{}
	if s.Poll(scenario.Promptly, func() bool {
		var entries []struct {
			Name     string `json:"name"`
			Position int32  `json:"linePosition"`
		}
		s.Must(json.Unmarshal([]byte(pluginSays(s, "queue", "-o", "json")), &entries))
		clear(got)
		for _, entry := range entries {
			got[entry.Name] = entry.Position
		}
		return maps.Equal(got, want)
	}) != nil {
		s.T.Fatalf("the plugin has the positions %v, and not %v", got, want)
	}
}

func pluginSays(s *scenario.Scenario, args ...string) string {
	s.T.Helper()
	out, err := s.Kubectl(s.Ctx, append([]string{"muster", "-n", s.Namespace}, args...)...)
	s.Must(err)
	return out
}

func priorityOrdersOnlyTheRunsThatWait(s *scenario.Scenario) {
	holder := tekton.start(s, "holder", oneAtATime)
	s.Bind(holder.first)
	usual, urgent := tekton.start(s, "usual", oneAtATime), tekton.start(s, "urgent", oneAtATime, s.Priority(10))
	standInLine(s, urgent, usual)
	s.Record("urgent", func(status v1alpha1.RunRecordStatus) bool { return status.Priority == 10 })

	// The holder keeps its slot between two tasks, whoever waits.
	s.Succeed(holder.first)
	s.Bind(holder.task("s1", h.RunFor(time.Millisecond)))
	neverBound(s, urgent.first)
	holder.patch(tekton.succeeds)
	s.Bind(urgent.first)
	standInLine(s, usual)
}

func eachNamespaceHasItsOwnLine(s *scenario.Scenario) {
	lines := map[string][]*run{s.Namespace: nil, s.NewNamespace(): nil}
	for _, name := range []string{"holder", "c", "a", "b"} {
		for namespace := range lines {
			within(s, namespace, func() { lines[namespace] = append(lines[namespace], tekton.start(s, name, inLine("production"))) })
		}
	}
	for namespace, line := range lines {
		within(s, namespace, func() {
			standInLine(s, line[1:]...)
			for i, r := range line {
				s.Bind(r.first)
				neverBound(s, firstPods(line[i+1:]...)...)
				r.succeed()
			}
		})
	}
}

func onlyTheHeadOfALineStoresItsPosition(s *scenario.Scenario) {
	var line []*run
	for i := range storedPositions + 3 {
		line = append(line, tekton.start(s, fmt.Sprint("run-", i), oneAtATime))
	}
	standInLine(s, line[1:]...)
	viewer := plugin(s, "viewer", "muster-viewer")
	prints(s, viewer, "queue", true, `POSITION.*run-22 ConcurrencyLimited \S+ 0 - \d+ 22 `)
	prints(s, viewer, "explain run-22 -o json", true, `"linePosition": 22\b`)

	// A departure costs nothing further back: no pod's message has a position in it.
	last := line[len(line)-1]
	s.Say(limited, "1 of 1 runs", last.first)
	versions := func() string {
		return s.Now(last.first).ResourceVersion + " " + s.Records(last.GetName())[0].ResourceVersion
	}
	before := versions()
	line[0].succeed()
	standInLine(s, line[2:]...)
	if after := versions(); after != before {
		s.T.Errorf("the pod and record of the last run went from the versions %s to %s", before, after)
	}
}
