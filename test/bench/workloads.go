package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

// workload is a cluster, what is asked of it, and what Muster must reach.
type workload struct {
	name, description string
	contenders        []contender
	run               func(*trial) (figures, error)
	targets           []target
	needsTrace        bool
}

// The figures that a target refers to.
const (
	podsPerSecond = "pods/s"
	cpuPerPod     = "CPU ms/pod"
	peakMemory    = "peak MiB"
	writesPerPod  = "writes/pod"
	duration      = "seconds"
	p99Latency    = "p99 ms"
	otherWrites   = "other writes"
	slotUse       = "slots used %"
	pairedRatio   = "p99/paired p50"
	evenRatio     = "p99/even p50"
	writesRatio   = "writes long/short"
	cpuRatio      = "CPU long/short"
	wholeNodeWait = "8+ GPUs: wait h"
	splitGangs    = "gangs split"
	disagreement  = "simulator's error/allowed"
)

var workloads = []workload{
	{
		name: "burst", description: "500 nodes of 8 GPUs; 400 gangs of 8 one-GPU pods",
		contenders: []contender{muster, coscheduling, native, stock, floor},
		run:        func(t *trial) (figures, error) { return throughput(t, 400, 8) },
		targets: []target{
			{figure: podsPerSecond, peerBy: podsPerSecond, atLeast: 1.5},
			{figure: cpuPerPod, peerBy: podsPerSecond, atMost: 0.5},
			{figure: writesPerPod, atMost: 2.6},
			{figure: podsPerSecond, against: floor.name, atLeast: 0.85},
		},
	},
	{
		name: "racks", description: "burst in racks of 10 nodes, with every gang requiring a rack",
		contenders: []contender{musterInRacks, nativeInRacks, musterAnywhere}, run: racks,
		targets: []target{
			{figure: podsPerSecond, against: musterAnywhere.name, atLeast: 0.8},
			{figure: podsPerSecond, against: native.name, atLeast: 2},
			{figure: splitGangs, atMost: 0},
		},
	},
	{
		name: "quotas", description: "burst across 100 teams, of which half borrow",
		contenders: []contender{musterWithQuotas, musterWithoutQuotas},
		run:        func(t *trial) (figures, error) { return burstInTeams(t, 500, 400, 8) },
		targets:    []target{{figure: podsPerSecond, against: musterWithoutQuotas.name, atLeast: 0.85}},
	},
	{
		name: "teams", description: "500 nodes of 8 GPUs; 1,000 gangs of 4 one-GPU pods across 1,000 teams, of which half borrow",
		contenders: []contender{musterWithManyTeams, musterWithFewTeams},
		run:        func(t *trial) (figures, error) { return burstInTeams(t, 500, 1000, 4) },
		targets:    []target{{figure: cpuPerPod, against: musterWithFewTeams.name, atMost: 2}},
	},
	{
		name: "giant", description: "500 nodes of 8 GPUs; one gang of 3,000",
		contenders: []contender{muster, coscheduling, native, stock, floor},
		run:        func(t *trial) (figures, error) { return throughput(t, 1, 3000) },
		targets: []target{
			{figure: podsPerSecond, peerBy: podsPerSecond, atLeast: 2}, {figure: peakMemory, peerBy: podsPerSecond, atMost: 1},
			{figure: podsPerSecond, against: floor.name, atLeast: 0.85},
		},
	},
	{
		name: "contend", description: "9 nodes; 40 gangs of 16 that each run 2 s; 20 s at best",
		contenders: []contender{muster, coscheduling, native}, run: contend,
		targets: []target{{figure: duration, peerBy: duration, atMost: 1 / 3.5}},
	},
	{
		name: "backlog", description: "100 gangs of 20 wait for 16 GPUs; after 30 s, 150 small pods come for 200 other nodes",
		contenders: []contender{muster, coscheduling, native}, run: backlog,
		targets: []target{{figure: p99Latency, peerBy: p99Latency, atMost: 1.0 / 20}, {figure: otherWrites, atMost: 0}},
	},
	queueWorkload,
	growthWorkload,
	victimsWorkload,
	historyWorkload,
	dayWorkload,
	{
		name: "limited", description: "15 runs of 96 tasks of 5 s, 10 at a time each",
		contenders: []contender{muster}, run: limited,
		targets: []target{{figure: slotUse, atLeast: 90}, {figure: pairedRatio, atMost: 10}, {figure: evenRatio, atMost: 10}},
	},
	{
		name: "line", description: "each departure from a line of 100 PipelineRuns that go one at a time, and from one of 1,000",
		contenders: []contender{muster}, run: departures,
		targets: []target{{figure: writesRatio, atMost: 1.1}, {figure: cpuRatio, atMost: 2}},
	},
	{
		name: "replay", description: "rows 2,501 to 3,200 of a trace on 37 nodes of 8 GPUs, an hour in 2 s",
		contenders: []contender{muster, unpacked}, run: replay, needsTrace: true,
		targets: []target{{figure: wholeNodeWait, against: unpacked.name, atMost: 0.5}, {figure: disagreement, atMost: 1}},
	},
	{
		name: "plugin", description: "kubectl muster, beside 4,000 running and 1,000 waiting pods on 500 nodes, and 20,000 finished records",
		contenders: []contender{muster}, run: plugin,
		targets: []target{{figure: "queue s", atMost: 2}, {figure: "top s", atMost: 2}, {figure: "top nodes s", atMost: 2}},
	},
	{
		name: "scale", description: "5,000 nodes, 30,000 pods and 10,000 waiting gangs, on a fake API server",
		contenders: []contender{musterAt(muster.name, 10), musterAtOne}, run: scale,
		targets: scaleTargets(),
	},
}

func throughput(t *trial, gangs, size int) (figures, error) {
	return throughputOn(t, nodes("gpu", 500, 8), gangs, size)
}

func throughputOn(t *trial, nodes []client.Object, gangs, size int) (figures, error) {
	groups, pods := t.gangs("gang", gangs, size)
	return t.bindAtOnce(append(groups, nodes...), pods)
}

// bindAtOnce measures from the scheduler's start, since all of a giant gang's planning comes before its first binding.
func (t *trial) bindAtOnce(objects, pods []client.Object) (figures, error) {
	if err := t.startWith(objects, pods); err != nil {
		return nil, err
	}
	if err := t.await(func() bool { return t.history.Bindings() == len(pods) }); err != nil {
		return nil, err
	}
	n, took := float64(len(pods)), t.untilAll(func(life harness.Life) time.Time { return life.Bound })
	first := slices.MinFunc(t.history.All(), func(a, b harness.Life) int { return cmp.Compare(a.Rank, b.Rank) })
	spent, err := t.spent()
	return figures{
		{podsPerSecond, n / took.Seconds()}, {"first binding s", max(0, first.Bound.Sub(t.started).Seconds())}, {cpuPerPod, 1000 * spent.cpuSeconds / n}, {peakMemory, spent.peakMiB}, {writesPerPod, spent.writes / n},
	}, err
}

func contend(t *trial) (figures, error) {
	new(harness.Kubelet).Start(t.ctx, t.Kube, t.history)
	groups, pods := t.gangs("gang", 40, 16, harness.RunFor(2*time.Second))
	if err := t.startWith(append(groups, nodes("gpu", 9, 8)...), pods); err != nil {
		return nil, err
	}
	err := t.await(func() bool { return t.count(ended) == len(pods) })
	return figures{{duration, t.untilAll(ended).Seconds()}, {"pods done", float64(t.count(ended))}}, err
}

func ended(life harness.Life) time.Time { return life.Ended }

// count is the number of pods for which a moment has come.
func (t *trial) count(moment func(harness.Life) time.Time) int {
	return len(slices.DeleteFunc(t.history.All(), func(life harness.Life) bool { return moment(life).IsZero() }))
}

// backlog counts the writes from the first small pod on, other than each one's binding and Event.
func backlog(t *trial) (figures, error) {
	const small = 150
	groups, pods := t.gangs("gang", 100, 20)
	if err := t.startWith(slices.Concat(groups, nodes("gpu", 2, 8), nodes("cpu", 200, 0)), pods); err != nil {
		return nil, err
	}
	t.sleep(30 * time.Second)
	before, err := t.writes()
	for i, first := 0, time.Now(); i < small && err == nil; i++ {
		t.sleep(time.Until(first.Add(time.Duration(i) * time.Second / 5)))
		err = t.create(t.pod(fmt.Sprint("small-", i), harness.CPU("1")))
	}
	if err := cmp.Or(err, t.await(func() bool { return t.history.Bindings() >= small })); err != nil {
		return nil, err
	}
	waits := t.waits("small-")
	t.sleep(settle)
	after, err := t.writes()
	return figures{{"p50 ms", percentile(waits, 50)}, {p99Latency, percentile(waits, 99)}, {otherWrites, after - before - 2*float64(t.history.Bindings())}}, err
}

// waits lists the milliseconds from creation to binding of the pods with a prefix. One still unbound has waited until now.
func (t *trial) waits(prefix string) []float64 {
	var waits []float64
	for _, life := range t.history.All() {
		if strings.HasPrefix(life.Pod.Name, prefix) {
			waits = append(waits, milliseconds(min(cmp.Or(life.Bound, time.Now()).Sub(life.Created), *timeLimit)))
		}
	}
	return waits
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
