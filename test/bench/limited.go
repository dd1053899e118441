package main

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

const limitedRuns, tasksPerRun, slotsPerRun = 15, 96, 10

// limited has two kinds of unlimited pod come while tasks wait. Slots free in waves, so the even ones, five a second,
// mostly find the control plane idle. The paired ones come as every tenth task ends, and meet the same load as a refill.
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
	var done atomic.Int64
	var paired errgroup.Group
	refilled := int64(len(tasks) - limitedRuns*slotsPerRun)
	t.history.Subscribe(func(e harness.Event) {
		if e.Old == nil || harness.Finished(e.Old) || !harness.Finished(e.Pod()) {
			return
		}
		if n := done.Add(1); n%10 == 0 && n <= refilled {
			paired.Go(func() error { return t.create(t.pod(fmt.Sprint("paired-", n), harness.CPU("1"))) })
		}
	})
	err := t.await(func() bool { return t.history.Bindings() > 0 })
	for n := 0; err == nil && done.Load() < refilled && time.Since(t.started) < *timeLimit; n++ {
		err = t.create(t.pod(fmt.Sprint("even-", n), harness.CPU("1")))
		t.sleep(time.Second / 5)
	}
	if err := cmp.Or(err, t.await(func() bool { return done.Load() == int64(len(tasks)) }), paired.Wait()); err != nil {
		return nil, err
	}
	if done.Load() < int64(len(tasks)) {
		return nil, fmt.Errorf("only %d of %d tasks ended within the time limit", done.Load(), len(tasks))
	}
	used, refills := slotsOver(t.history.All())
	p99, pairedWaits, evenWaits := percentile(refills, 99), t.waits("paired-"), t.waits("even-")
	return figures{
		{slotUse, 100 * used}, {"refill p50 ms", percentile(refills, 50)}, {"refill p99 ms", p99},
		{"paired p50 ms", percentile(pairedWaits, 50)}, {"paired p99 ms", percentile(pairedWaits, 99)}, {"even p50 ms", percentile(evenWaits, 50)},
		{pairedRatio, p99 / percentile(pairedWaits, 50)}, {evenRatio, p99 / percentile(evenWaits, 50)},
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
