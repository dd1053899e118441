package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

var victimsWorkload = workload{
	name:        "victims",
	description: "a gang evicts nine in ten of 200 pods, and of 2,000; a gang of 50 with a local volume each is refused, and one of 500; on a fake API server",
	contenders:  []contender{musterOnFake()}, run: decisions,
	targets: []target{
		{figure: noBudget.ratio(), atMost: 15}, {figure: oneBudget.ratio(), atMost: 15}, {figure: antiAffinity.ratio(), atMost: 15},
		{figure: localVolumes.ratio(), atMost: 15},
	},
}

// decision is one that the scheduler is to make of a gang, at a size and at ten times that.
type decision struct {
	name string
	size int
	// cluster lists the objects, and apart from them the gang's members.
	cluster func(t *trial, gang string, size int) (objects, members []client.Object)
	// shows reports whether a pod's change is the first sign of the decision.
	shows func(harness.Event) bool
}

func (d decision) ratio() string { return d.name + ": large/small" }

var (
	noBudget     = decision{"no budget", 200, crowded(8, false), evicts}
	oneBudget    = decision{"budget", 200, crowded(8, true), evicts}
	antiAffinity = decision{"anti-affinity", 200, crowded(1, false, harness.Apart(v1.LabelHostname, "apart", "true"), harness.Label("apart", "true")), evicts}
	localVolumes = decision{"volumes", 50, oneGPUShort, refuses}
)

// evicts is true of a member that is nominated, and of a victim that is marked.
func evicts(e harness.Event) bool {
	return e.Pod().Status.NominatedNodeName != "" || harness.Condition(e.Pod(), v1.DisruptionTarget).Status == v1.ConditionTrue
}

func refuses(e harness.Event) bool {
	return strings.Contains(harness.Condition(e.Pod(), v1.PodScheduled).Message, " fit")
}

// crowded has a pod on every GPU. The options are for those and for the members.
func crowded(gpus int, budget bool, options ...harness.PodOption) func(*trial, string, int) ([]client.Object, []client.Object) {
	return func(t *trial, gang string, pods int) (objects, members []client.Object) {
		objects = nodes(gang, pods/gpus, gpus)
		for i := range pods {
			objects = append(objects, t.pod(fmt.Sprint(gang, "-low-", i), append(slices.Clone(options), harness.On(objects[i/gpus].GetName()), harness.Label("low", "true"))...))
		}
		if budget {
			objects = append(objects, &policyv1.PodDisruptionBudget{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: gang},
				Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"low": "true"}}},
			})
		}
		for i := range pods * 9 / 10 {
			member := t.pod(fmt.Sprint(gang, "-", i), append(slices.Clone(options), harness.In(gang))...)
			member.Spec.Priority = new(int32(1))
			members = append(members, member)
		}
		return objects, members
	}
}

// oneGPUShort binds each member's claim to a disk of its own node, of which the first has no GPU.
func oneGPUShort(t *trial, gang string, size int) (objects, members []client.Object) {
	for i := range size {
		name := fmt.Sprint(gang, "-", i)
		claim := harness.VolumeClaim(namespace, name, harness.OfClass(harness.LocalClass))
		claim.Spec.VolumeName, claim.Annotations = name, map[string]string{volume.AnnBindCompleted: "yes"}
		objects = append(objects, harness.Node(name, min(i, 1)), harness.LocalVolume(name, name), claim)
		members = append(members, t.pod(name, harness.In(gang), harness.Mounts(name)))
	}
	return objects, members
}

// decider has one scheduler make decision after decision, each in a cluster that holds nothing else.
type decider struct {
	*trial
	gangs int
	// awaited, if set, hears of each change of a pod.
	awaited atomic.Pointer[func(harness.Event)]
}

func decisions(t *trial) (out figures, err error) {
	d := &decider{trial: t}
	t.history.Subscribe(func(e harness.Event) {
		if hear := d.awaited.Load(); hear != nil {
			(*hear)(e)
		}
	})
	if err := t.startWith(nil, nil); err != nil {
		return nil, err
	}
	if err := t.process.AwaitLog(t.ctx, harness.Scheduling); err != nil {
		return nil, err
	}
	for _, kind := range []decision{noBudget, oneBudget, antiAffinity, localVolumes} {
		// The first of a kind finds the code cold, which would flatter the ratio.
		var spent [3]float64
		for i, size := range []int{kind.size, kind.size, 10 * kind.size} {
			if spent[i], err = d.cpuFor(kind, size); err != nil {
				return nil, fmt.Errorf("%s at %d: %w", kind.name, size, err)
			}
		}
		out = append(out, figures{{kind.name + ": small CPU ms", spent[1]}, {kind.name + ": large CPU ms", spent[2]}, {kind.ratio(), spent[2] / spent[1]}}...)
	}
	return out, nil
}

// cpuFor is the scheduler's CPU time from the creation of the PodGroup, for which the members wait, until the decision shows.
func (d *decider) cpuFor(kind decision, size int) (float64, error) {
	d.gangs++
	gang := fmt.Sprint("gang", d.gangs)
	objects, members := kind.cluster(d.trial, gang, size)
	// Its cycle brings kube-scheduler's snapshot up to date.
	first, bindings := d.pod(gang+"-first", harness.GPUs(0)), d.history.Bindings()
	if err := cmp.Or(d.create(objects...), d.create(members...), d.untilIdle(), d.create(first)); err != nil {
		return 0, err
	}
	if err := d.await(func() bool { return d.history.Bindings() > bindings }); err != nil {
		return 0, err
	}
	if _, err := d.endpoint.Get(d.ctx, "/debug/pprof/heap?gc=1"); err != nil {
		return 0, err
	}
	if err := d.untilIdle(); err != nil {
		return 0, err
	}
	group := harness.PodGroup(namespace, gang, len(members))
	spent, err := d.cpuUntil(kind.shows, func() error { return d.create(group) })
	if err != nil {
		return 0, err
	}
	remove := func(object client.Object) error { return client.IgnoreNotFound(d.Client.Delete(d.ctx, object)) }
	return milliseconds(spent), cmp.Or(d.write(append(members, group, first), remove), d.write(objects, remove), d.untilIdle())
}

func (d *decider) cpuUntil(shows func(harness.Event) bool, act func() error) (time.Duration, error) {
	before, err := d.cpuTime()
	var after time.Duration
	var afterErr error
	var shown atomic.Bool
	d.awaited.Store(new(func(e harness.Event) {
		if !shown.Load() && shows(e) {
			after, afterErr = d.cpuTime()
			shown.Store(true)
		}
	}))
	defer d.awaited.Store(nil)
	if err := cmp.Or(err, act(), d.await(shown.Load)); err != nil {
		return 0, err
	}
	if !shown.Load() {
		return 0, fmt.Errorf("no decision within the time limit:\n%s", d.process.Log())
	}
	return after - before, afterErr
}
