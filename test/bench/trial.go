package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

const namespace = "default"

// trial is one run of one workload by one scheduler, on a control plane of its own.
type trial struct {
	*harness.Cluster
	ctx       context.Context
	contender contender
	history   *harness.History
	process   *harness.Process
	started   time.Time
	// endpoint is Muster's, if its heap or a profile is wanted.
	endpoint *harness.Endpoint
	// own counts the benchmark's writes, and writesBefore the others' when the scheduler started.
	own          atomic.Int64
	writesBefore float64
}

func measure(ctx context.Context, w workload, c contender) (result figures, err error) {
	cluster, err := harness.Start(ctx, c.cluster)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	watching, cancel := context.WithCancel(ctx)
	defer cancel()
	t := &trial{Cluster: cluster, ctx: watching, contender: c}
	if t.history, err = cluster.Watch(watching); err != nil {
		return nil, err
	}
	var profiling errgroup.Group
	if wanted := *profiles != "" && c.scheduler == muster.scheduler; wanted || c.cluster.Fake {
		if t.endpoint, err = cluster.NewEndpoint(); err != nil {
			return nil, err
		}
		if wanted {
			profiling.Go(func() error { return t.profile(t.profilePath(w.name)) })
		}
	}
	result, err = w.run(t)
	err = errors.Join(err, profiling.Wait(), ctx.Err())
	if t.process != nil {
		t.process.Kill()
	}
	return result, err
}

// write makes one request for each object.
func (t *trial) write(objects []client.Object, request func(client.Object) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, object := range objects {
		group.Go(func() error { return request(object) })
	}
	t.own.Add(int64(len(objects)))
	return group.Wait()
}

func (t *trial) create(objects ...client.Object) error {
	return t.write(objects, func(object client.Object) error { return t.Client.Create(t.ctx, object) })
}

func nodes(prefix string, n, gpus int) []client.Object {
	var list []client.Object
	for i := range n {
		list = append(list, harness.Node(fmt.Sprint(prefix, "-", i), gpus))
	}
	return list
}

// gangs lists the group objects and the pods of gangs that are alike.
func (t *trial) gangs(prefix string, n, size int, options ...harness.PodOption) (groups, pods []client.Object) {
	for i := range n {
		name := fmt.Sprint(prefix, "-", i)
		group, member := t.contender.gang(name, size)
		if group != nil {
			groups = append(groups, group)
		}
		for j := range size {
			pods = append(pods, t.pod(fmt.Sprint(name, "-", j), append(slices.Clone(options), member)...))
		}
	}
	return groups, pods
}

// startWith creates the objects, and then the pods, shuffled the same way every time. Then it starts the scheduler.
func (t *trial) startWith(objects, pods []client.Object) (err error) {
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	if err = errors.Join(t.create(objects...), t.create(pods...)); err != nil {
		return err
	}
	if t.writesBefore, err = t.writes(); err != nil {
		return err
	}
	t.started = time.Now()
	t.process, err = t.contender.start(t)
	return err
}

func (t *trial) pod(name string, options ...harness.PodOption) *v1.Pod {
	return harness.Pod(namespace, name, append(options, harness.Scheduler(t.contender.scheduler))...)
}

// await returns when the condition holds, or at the time limit.
func (t *trial) await(done func() bool) error {
	_ = wait.PollUntilContextTimeout(t.ctx, 100*time.Millisecond, *timeLimit, true, func(context.Context) (bool, error) {
		return done() || t.process.Exited(), nil
	})
	if t.process.Exited() {
		return fmt.Errorf("the scheduler ended:\n%s", t.process.Log())
	}
	return t.ctx.Err()
}

// require is await for what leaves nothing to measure if it does not happen.
func (t *trial) require(what string, done func() bool) error {
	if err := t.await(done); err != nil || done() {
		return err
	}
	return fmt.Errorf("not within the time limit: %s", what)
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-t.ctx.Done():
	case <-time.After(d):
	}
}

// untilAll is the time from the scheduler's start until a moment has come for every pod, or the time limit.
func (t *trial) untilAll(moment func(harness.Life) time.Time) time.Duration {
	var longest time.Duration
	for _, life := range t.history.All() {
		if moment(life).IsZero() {
			return *timeLimit
		}
		longest = max(longest, moment(life).Sub(t.started))
	}
	return min(longest, *timeLimit)
}
