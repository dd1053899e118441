package main

import (
	"cmp"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

// line is PipelineRuns of one pipeline that go one at a time, for which the benchmark plays Tekton.
type line struct {
	*trial
	// runs holds those that have not left, by name, and joined counts all.
	runs   map[string]*unstructured.Unstructured
	joined int
}

// departures compares what a departure costs in a line with what it costs once that line is ten times as long.
func departures(t *trial) (figures, error) {
	l := &line{trial: t, runs: map[string]*unstructured.Unstructured{}}
	if err := cmp.Or(t.InstallKind(t.ctx, "tekton.dev", "v1", "PipelineRun"), t.startWith(nodes("gpu", 1, 8), nil)); err != nil {
		return nil, err
	}
	short, err := l.costAt(*lineLength / 10)
	if err != nil {
		return nil, err
	}
	long, err := l.costAt(*lineLength)
	return figures{
		{"short: writes", short.writes}, {"long: writes", long.writes}, {writesRatio, long.writes / short.writes},
		{"short: CPU ms", 1000 * short.cpuSeconds}, {"long: CPU ms", 1000 * long.cpuSeconds}, {cpuRatio, long.cpuSeconds / short.cpuSeconds},
	}, err
}

// costAt is the mean cost of a departure from a line that starts at a length. Each comes after the writes of the last,
// since writes that are coalesced would hide a rewrite of the whole line.
func (l *line) costAt(length int) (cost, error) {
	if err := l.grow(length); err != nil {
		return cost{}, err
	}
	before, err := l.spent()
	after, n := before, max(1, min(10, length/2))
	for i := 0; i < n && err == nil; i++ {
		if err = l.depart(); err == nil {
			after, err = l.spent()
		}
	}
	return cost{cpuSeconds: (after.cpuSeconds - before.cpuSeconds) / float64(n), writes: (after.writes - before.writes) / float64(n)}, err
}

// grow returns when the pod of every run has been bound or told why not.
func (l *line) grow(length int) error {
	var group errgroup.Group
	group.SetLimit(16)
	for ; len(l.runs) < length; l.joined++ {
		run := harness.PipelineRun(namespace, fmt.Sprint("run-", l.joined), "deploy", map[string]string{v1alpha1.AnnotationMaxConcurrentRuns: "1"})
		l.runs[run.GetName()] = run
		group.Go(func() error {
			if err := l.Client.Create(l.ctx, run); err != nil {
				return err
			}
			return l.create(l.pod(run.GetName(), harness.TaskOf(run, "s0")))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.require("every pod is bound or says why not", func() bool {
		told := 0
		for _, life := range l.history.All() {
			if harness.Condition(life.Pod, v1.PodScheduled).Status != "" {
				told++
			}
		}
		return told == l.joined
	})
}

// depart ends the run that holds the slot, and returns when the next has it.
func (l *line) depart() error {
	bindings := l.history.Bindings()
	for _, life := range l.history.All() {
		if run := l.runs[life.Pod.Name]; run != nil && life.Rank > 0 {
			delete(l.runs, run.GetName())
			pod := life.Pod.DeepCopy()
			harness.Exit(pod, 0, time.Now())
			l.own.Add(1)
			if err := cmp.Or(l.Client.Status().Update(l.ctx, pod),
				l.Client.Patch(l.ctx, run, client.RawPatch(types.MergePatchType, []byte(harness.PipelineRunEnds(true))))); err != nil {
				return err
			}
		}
	}
	return l.require("one more run starts", func() bool { return l.history.Bindings() == bindings+1 })
}
