package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

// The size of the day, and how often work comes in it.
const (
	dayGPUNodes, dayCPUNodes, dayTeams = 200, 40, 20
	dayGangs, dayRecords               = 400, 20_000
	gangEvery, runEvery, plainEvery    = 2 * time.Second, 3 * time.Second, time.Second
	smallEvery, idleFor, busyFor       = time.Second / 5, time.Minute, 2 * time.Minute
)

const waitRatio = "p99 busy/idle"

var dayWorkload = workload{
	name: "day", description: "20 teams on 200 GPU nodes in racks and 40 others: mixed gangs with a backlog, limited runs, plain pods and 20,000 old records",
	contenders: []contender{func(c contender) contender {
		c.config = harness.ConfigWith("{topologyLevels: ["+rackLabel+"], reserveAfterSeconds: 20, usage: {enabled: true}}", "{}")
		return c
	}(muster)},
	run: day, targets: []target{{figure: waitRatio, atMost: 3}},
}

// teamWork makes up the day's work. Each kind has its own stream of random numbers, so that every run has the same.
type teamWork struct {
	*trial
	random *rand.Rand
}

func (t *trial) teamWork(stream uint64) teamWork {
	return teamWork{t, rand.New(rand.NewPCG(1, stream))}
}

func team(i int) string { return fmt.Sprint("team-", i%dayTeams) }

// day times small pods in the empty cluster. Then it fills that, lets the backlog settle, and times them again while work comes and goes.
func day(t *trial) (figures, error) {
	new(harness.Kubelet).Start(t.ctx, t.Kube, t.history)
	expired, err := t.storeHistory(dayRecords)
	if err := cmp.Or(err, t.createTeams(), t.startWith(dayNodes(), nil)); err != nil {
		return nil, err
	}
	err = t.awaitExpiry(expired)
	idle, idleErr := t.timeSmallPods("idle-", idleFor)
	gangs, runs, plain := t.teamWork(1), t.teamWork(2), t.teamWork(3)
	for i := 0; i < dayGangs && err == nil; i++ {
		err = gangs.submitGang(i)
	}
	if err := cmp.Or(err, idleErr); err != nil {
		return nil, err
	}
	arrivals, stop := context.WithCancel(t.ctx)
	defer stop()
	var work errgroup.Group
	work.Go(func() error {
		return every(arrivals, gangEvery, func(i int) error { return gangs.submitGang(dayGangs + i) })
	})
	work.Go(func() error { return every(arrivals, runEvery, runs.submitRun) })
	work.Go(func() error { return every(arrivals, plainEvery, plain.submitPlain) })
	t.sleep(time.Minute)

	before, beforeErr := t.spentSoFar()
	bindings := t.history.Bindings()
	busy, err := t.timeSmallPods("busy-", busyFor)
	after, afterErr := t.spentSoFar()
	stop()
	waiting := slices.DeleteFunc(t.history.All(), func(life harness.Life) bool { return !life.Bound.IsZero() })
	return figures{
		{"idle p50 ms", percentile(idle, 50)}, {"idle p99 ms", percentile(idle, 99)}, {"busy p50 ms", percentile(busy, 50)}, {"busy p99 ms", percentile(busy, 99)},
		{waitRatio, percentile(busy, 99) / percentile(idle, 99)}, {"millicores", 1000 * (after.cpuSeconds - before.cpuSeconds) / busyFor.Seconds()},
		{peakMemory, after.peakMiB}, {"bindings/s", float64(t.history.Bindings()-bindings) / busyFor.Seconds()},
		{"pods", float64(len(t.history.All()))}, {"waiting", float64(len(waiting))},
	}, cmp.Or(err, beforeErr, afterErr, work.Wait())
}

// every keeps its rate, however long each call takes.
func every(ctx context.Context, period time.Duration, do func(i int) error) error {
	for i, first := 0, time.Now(); ; i++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Until(first.Add(time.Duration(i) * period))):
		}
		if err := do(i); err != nil {
			return err
		}
	}
}

// timeSmallPods lists their waits. They come at random moments, so that they keep no step with the other work.
func (t *trial) timeSmallPods(prefix string, span time.Duration) ([]float64, error) {
	timed, stop := context.WithTimeout(t.ctx, span)
	defer stop()
	w := t.teamWork(0)
	err := every(timed, smallEvery, func(i int) error {
		t.sleep(time.Duration(w.random.Int64N(int64(smallEvery))))
		return w.submit(team(i), t.pod(fmt.Sprint(prefix, i), harness.CPU("100m"), harness.RunFor(5*time.Second)))
	})
	return t.waitsOnceBound(prefix, err)
}

func (t *trial) waitsOnceBound(prefix string, err error) ([]float64, error) {
	err = cmp.Or(err, t.await(func() bool {
		return !slices.ContainsFunc(t.history.All(), func(life harness.Life) bool { return strings.HasPrefix(life.Pod.Name, prefix) && life.Bound.IsZero() })
	}))
	return t.waits(prefix), err
}

func dayNodes() []client.Object {
	all := nodes("gpu", dayGPUNodes, 8)
	for i, node := range all {
		node.GetLabels()[rackLabel] = fmt.Sprint("rack-", i/rackSize)
	}
	return append(all, nodes("cpu", dayCPUNodes, 0)...)
}

// createTeams gives each an equal min of the GPUs, a max of twice that, and a limit on its tasks.
func (t *trial) createTeams() error {
	const share = 8 * dayGPUNodes / dayTeams
	objects := []client.Object{&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 100}}
	var namespaced []client.Object
	for i := range dayTeams {
		objects = append(objects, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team(i)}})
		namespaced = append(namespaced, harness.ElasticQuota(team(i), harness.GPU, share, 2*share), &v1alpha1.ConcurrencyLimit{
			ObjectMeta: metav1.ObjectMeta{Namespace: team(i), Name: "tasks"},
			Spec:       v1alpha1.LimitSpec{Max: 6, Selector: &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{v1alpha1.LabelPipeline: "ci"}}},
		})
	}
	return cmp.Or(t.create(objects...), t.create(namespaced...))
}

func (w teamWork) submit(namespace string, objects ...client.Object) error {
	for _, object := range objects {
		object.SetNamespace(namespace)
	}
	return w.create(objects...)
}

// between is a whole number of seconds.
func (w teamWork) between(least, most int) time.Duration {
	return time.Duration(least+w.random.IntN(most-least+1)) * time.Second
}

// submitGang has 2 to 16 workers of 1 to 8 GPUs each, and 64 at most in all. Half require a rack, half say how long they run, a third
// have a launcher, and a tenth a higher priority.
func (w teamWork) submitGang(i int) error {
	name, workers, lasts := fmt.Sprint("gang-", i), 2<<w.random.IntN(4), w.between(20, 240)
	gpus, options := min(1<<w.random.IntN(4), 64/workers), []harness.PodOption{harness.In(name), harness.RunFor(lasts)}
	if w.random.IntN(2) == 0 {
		options = append(options, harness.Expects(int(lasts.Seconds())+5, 1))
	}
	if w.random.IntN(10) == 0 {
		options = append(options, func(pod *v1.Pod) { pod.Spec.PriorityClassName = "high" })
	}
	var pods []client.Object
	request := asking(gpus, gpus*100*(10+w.random.IntN(50)))
	for n := range workers {
		pods = append(pods, w.pod(fmt.Sprint(name, "-", n), append(slices.Clone(options), request)...))
	}
	if w.random.IntN(3) == 0 {
		pods = append(pods, w.pod(name+"-launcher", append(options, harness.CPU("1"))...))
	}
	group := harness.PodGroup("", name, len(pods))
	if w.random.IntN(2) == 0 {
		group.SetAnnotations(map[string]string{v1alpha1.AnnotationTopologyRequired: rackLabel})
	}
	return w.submit(team(w.random.IntN(dayTeams)), append([]client.Object{group}, pods...)...)
}

// submitRun has 12 tasks, of which 4 run at a time. A team's pipeline has 2 runs at a time.
func (w teamWork) submitRun(i int) error {
	name := fmt.Sprint("run-", i)
	var tasks []client.Object
	for n := range 12 {
		tasks = append(tasks, w.pod(fmt.Sprint(name, "-", n), harness.CPU("2"), harness.InRun("ci", name), harness.MaxTasks(4), harness.MaxRuns(2), harness.RunFor(w.between(5, 20))))
	}
	return w.submit(team(w.random.IntN(dayTeams)), tasks...)
}

// submitPlain asks for a GPU one time in four.
func (w teamWork) submitPlain(i int) error {
	request := harness.CPU("4")
	if i%4 == 0 {
		request = harness.GPUs(1)
	}
	return w.submit(team(w.random.IntN(dayTeams)), w.pod(fmt.Sprint("plain-", i), request, harness.RunFor(w.between(10, 60))))
}
