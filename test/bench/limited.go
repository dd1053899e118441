package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

const limitedRuns, tasksPerRun, slotsPerRun = 15, 96, 10

// limited has unlimited pods come five a second for as long as tasks wait.
func limited(t *trial) (figures, error) {
	new(harness.Kubelet).Start(t.ctx, t.Kube, t.history)
	var tasks []client.Object
	for run := range limitedRuns {
		for task := range tasksPerRun {
			tasks = append(tasks, t.pod(fmt.Sprint("task-", run, "-", task),
				harness.InRun("pipeline", fmt.Sprint("run-", run)), harness.MaxTasks(slotsPerRun), harness.RunFor(5*time.Second)))
		}
	}
	if err := t.startWith(nodes("gpu", 50, 8), tasks); err != nil {
		return nil, err
	}
	err := t.await(func() bool { return t.history.Bindings() > 0 })
	for free := 0; err == nil && t.history.Bindings() < len(tasks)+free && time.Since(t.started) < *timeLimit; free++ {
		err = t.create(t.pod(fmt.Sprint("free-", free), harness.CPU("1")))
		t.sleep(time.Second / 5)
	}
	if err := cmp.Or(err, t.await(func() bool { return t.count(ended) == len(tasks) })); err != nil {
		return nil, err
	}
	if t.count(ended) < len(tasks) {
		return nil, fmt.Errorf("only %d of %d tasks ended within the time limit", t.count(ended), len(tasks))
	}
	used, refills := slotsOver(t.history.All())
	unlimited := percentile(t.waits("free-"), 50)
	return figures{
		{slotUse, 100 * used}, {"refill p50 ms", percentile(refills, 50)}, {"refill p99 ms", percentile(refills, 99)},
		{"unlimited p50 ms", unlimited}, {refillRatio, percentile(refills, 99) / unlimited},
	}, nil
}

// slotsOver returns the share of the slots' time that was used while tasks waited, from the first binding on, and the
// milliseconds from each freed slot to the binding that took it.
func slotsOver(lives []harness.Life) (used float64, refills []float64) {
	bound, freed := map[string][]time.Time{}, map[string][]time.Time{}
	var first time.Time
	for _, life := range lives {
		if life.Rank == 1 {
			first = life.Bound
		}
		if run := life.Pod.Labels[v1alpha1.LabelRun]; run != "" {
			bound[run], freed[run] = append(bound[run], life.Bound), append(freed[run], life.Ended)
		}
	}
	var idle, offered time.Duration
	for run, bindings := range bound {
		slices.SortFunc(bindings, time.Time.Compare)
		slices.SortFunc(freed[run], time.Time.Compare)
		offered += slotsPerRun * bindings[len(bindings)-1].Sub(first)
		for i, at := range bindings {
			if i < slotsPerRun {
				idle += at.Sub(first)
				continue
			}
			refill := at.Sub(freed[run][i-slotsPerRun])
			idle, refills = idle+refill, append(refills, milliseconds(refill))
		}
	}
	return 1 - idle.Seconds()/offered.Seconds(), refills
}
