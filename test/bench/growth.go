package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

var (
	gangsWaitFor = flag.String("waits", "room", "what the gangs of the growth workload wait for: room, members, slots, quota or nothing")
	growthEvents = flag.String("events", "join,limit", "events of the growth workload, separated by commas; also leave, edit, delete, cluster-limit, namespace and pod")
)

var growthWorkload = workload{
	name: "growth", description: "CPU ms for a pod that joins a waiting gang of 200 (x1) and of 2,000 (x10), and for a new limit beside 100 and 1,000, on a fake API server",
	contenders: []contender{musterOnFake()}, run: growth,
	targets: []target{{figure: "join x10/x1", atMost: 2}, {figure: "limit x10/x1", atMost: 12}},
}

const (
	growthGangs, membersAtX1 = 3, 200
	// Each limit lets its first pods run, and has one more wait.
	limitsAtX1, runningPerLimit = 100, 4
	// apart is longer than any writer waits for further changes of one object.
	apart = 1200 * time.Millisecond
)

// grown is gangs, limits and their pods at one size.
type grown struct {
	*trial
	size int
	// pods counts those that are not deleted.
	pods int
}

// event is something that happens to some objects in turn, in rounds that are apart.
type event struct {
	name            string
	objects, rounds int
	do              func(g *grown, object, round int) error
}

var events = []event{
	{"join", growthGangs, 6, func(g *grown, gang, round int) error {
		g.pods++
		return g.create(g.member(gang, g.size*membersAtX1+round))
	}},
	{"leave", growthGangs, 6, func(g *grown, gang, round int) error {
		g.pods--
		return g.Client.Delete(g.ctx, g.member(gang, g.size*membersAtX1+round))
	}},
	{"limit", 20, 1, func(g *grown, i, _ int) error { return g.Client.Create(g.ctx, limitOn(g.name("none", i), 1)) }},
	{"edit", 20, 1, func(g *grown, i, _ int) error {
		return g.patch(limitOn(g.name("team", i), 1), `{"spec": {"groupBy": ["team"]}, "metadata": {"generation": 2}}`)
	}},
	{"delete", 20, 1, func(g *grown, i, _ int) error { return g.Client.Delete(g.ctx, limitOn(g.name("team", i), 1)) }},
	{"cluster-limit", 20, 1, func(g *grown, i, _ int) error {
		limit := limitOn(g.name("none", i), 1)
		return g.Client.Create(g.ctx, &v1alpha1.ClusterConcurrencyLimit{
			ObjectMeta: metav1.ObjectMeta{Name: limit.Name},
			Spec:       v1alpha1.ClusterLimitSpec{LimitSpec: limit.Spec, NamespaceSelector: selecting("tier", "0")},
		})
	}},
	{"namespace", 1, 4, func(g *grown, _, round int) error {
		return g.patch(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, fmt.Sprintf(`{"metadata": {"labels": {"tier": "%d"}}}`, round%2))
	}},
	{"pod", 20, 1, func(g *grown, i, _ int) error {
		g.pods++
		return g.create(g.pod(g.name("new", i), harness.CPU("1m"), harness.Label("team", g.name("team", 20+i))))
	}},
}

// growth measures each event at two sizes, each with a scheduler that starts when all is there.
func growth(t *trial) (result figures, err error) {
	g := &grown{trial: t}
	if err := g.create(g.cluster()...); err != nil {
		return nil, err
	}
	small, err := g.costsAt(1)
	if err != nil {
		return nil, err
	}
	t.process.Kill()
	large, err := g.costsAt(10)
	for i, f := range large {
		result = append(result, figure{f.name + " x1", small[i].value}, figure{f.name + " x10", f.value}, figure{f.name + " x10/x1", f.value / small[i].value})
	}
	return result, err
}

// cluster has the GPUs for 80 members, and room for all if they are to wait for nothing.
func (g *grown) cluster() []client.Object {
	objects := append(nodes("gpu", 10, 8), &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	for _, node := range nodes("cpu", 20, 0) {
		node.(*v1.Node).Status.Allocatable[v1.ResourcePods] = *resource.NewQuantity(1000, resource.DecimalSI)
		objects = append(objects, node)
	}
	switch *gangsWaitFor {
	case "slots":
		return append(objects, limitOn("gangs", 1))
	case "quota":
		return append(objects, harness.ElasticQuota(namespace, "nvidia.com/gpu", 1, 1))
	default:
		return objects
	}
}

func (g *grown) name(prefix string, i int) string { return fmt.Sprint(prefix, "-x", g.size, "-", i) }

// member has a label of its own, as those of an indexed Job have.
func (g *grown) member(gang, index int) *v1.Pod {
	name := g.name("gang", gang)
	pod := g.pod(fmt.Sprint(name, "-", index), harness.In(name), harness.Label("team", "gangs"), harness.Label(batchv1.JobCompletionIndexAnnotation, fmt.Sprint(index)))
	if *gangsWaitFor == "nothing" {
		harness.CPU("1m")(pod)
	}
	return pod
}

func selecting(key, value string) *v1alpha1.Selector {
	return &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{key: v1alpha1.LabelValue(value)}}
}

func limitOn(team string, most int32) *v1alpha1.ConcurrencyLimit {
	return &v1alpha1.ConcurrencyLimit{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: team},
		Spec:       v1alpha1.LimitSpec{Max: most, Unit: v1alpha1.UnitPods, Selector: selecting("team", team)},
	}
}

func (g *grown) patch(object client.Object, patch string) error {
	return g.Client.Patch(g.ctx, object, client.RawPatch(types.MergePatchType, []byte(patch)))
}

// grow lists the gangs of a size, and the limits that it has more than the size before, whose objects stay.
func (g *grown) grow(size int) (objects, pods []client.Object) {
	members, limits := size*membersAtX1, (size-g.size)*limitsAtX1
	g.size = size
	for gang := range growthGangs {
		group := harness.PodGroup(namespace, g.name("gang", gang), members)
		if objects = append(objects, group); *gangsWaitFor == "members" {
			group.Spec.MinMember *= 2
		}
		for i := range members {
			pods = append(pods, g.member(gang, i))
		}
	}
	for i := range limits {
		team := g.name("team", i)
		objects = append(objects, limitOn(team, runningPerLimit))
		pods = append(pods, g.pod(team, harness.CPU("1m"), harness.Label("team", team)))
		for j := range runningPerLimit {
			pods = append(pods, g.pod(fmt.Sprint(team, "-", j), harness.CPU("1m"), harness.Label("team", team), harness.On(fmt.Sprint("cpu-", i%20))))
		}
	}
	return objects, pods
}

// costsAt is the CPU time for the start, and for each event.
func (g *grown) costsAt(size int) (figures, error) {
	objects, pods := g.grow(size)
	g.pods += len(pods)
	if err := g.startWith(objects, pods); err != nil {
		return nil, err
	}
	if err := g.awaitTold(); err != nil {
		return nil, err
	}
	started, err := g.spent()
	costs := figures{{"start", 1000 * started.cpuSeconds}}
	for _, e := range events {
		if err == nil && chosen(*growthEvents, e.name) {
			var each time.Duration
			each, err = g.costOf(e)
			costs = append(costs, figure{e.name, milliseconds(each)})
		}
	}
	return costs, err
}

// awaitTold returns when every pod is bound or says why not.
func (g *grown) awaitTold() error {
	untold := func(life harness.Life) bool {
		return life.Deleted.IsZero() && life.Pod.Spec.NodeName == "" && harness.Condition(life.Pod, v1.PodScheduled).Status == ""
	}
	done := func() bool {
		all := g.history.All()
		return len(all) >= g.pods && !slices.ContainsFunc(all, untold)
	}
	if err := g.await(done); err != nil || done() {
		return err
	}
	return errors.New("not every pod is bound or says why not, within the time limit")
}

// costOf is the mean CPU time for an event, with the writes that follow it. It starts after a collection, since one that
// fell among so few events would be charged to them whole.
func (g *grown) costOf(e event) (time.Duration, error) {
	_, err := g.heapMiB()
	g.sleep(apart / 2)
	var profiling errgroup.Group
	if *profiles != "" {
		profiling.Go(func() error { return g.profile(g.profilePath(fmt.Sprint("growth-", e.name, "-x", g.size))) })
	}
	before, beforeErr := g.cpuTime()
	for i := 0; i < e.rounds*e.objects && err == nil; i++ {
		err = e.do(g, i%e.objects, i/e.objects)
		g.sleep(apart / time.Duration(e.objects))
	}
	g.sleep(apart)
	err = cmp.Or(err, beforeErr, g.untilIdle())
	after, afterErr := g.cpuTime()
	return (after - before) / time.Duration(e.rounds*e.objects), cmp.Or(err, afterErr, g.awaitTold(), profiling.Wait())
}
