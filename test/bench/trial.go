package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

const (
	namespace = "default"
	// settle is how long a scheduler gets for its last status writes, which count against it.
	settle = 3 * time.Second
)

// trial is one run of one workload by one scheduler, on a control plane of its own.
type trial struct {
	*harness.Cluster
	ctx       context.Context
	contender contender
	history   *harness.History
	process   *harness.Process
	started   time.Time
	// writesBefore is the API server's count of writes when the scheduler started.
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
	result, err = w.run(t)
	if t.process != nil {
		t.process.Kill()
	}
	return result, errors.Join(err, ctx.Err())
}

func (t *trial) create(objects []client.Object) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, object := range objects {
		group.Go(func() error { return t.Client.Create(t.ctx, object) })
	}
	return group.Wait()
}

func (t *trial) addNodes(prefix string, n, gpus int) error {
	var nodes []client.Object
	for i := range n {
		nodes = append(nodes, harness.Node(fmt.Sprint(prefix, "-", i), gpus))
	}
	return t.create(nodes)
}

// addGangs creates the groups, and then all their pods, shuffled the same way every time.
func (t *trial) addGangs(gangs, size int, options ...harness.PodOption) error {
	var groups, pods []client.Object
	for i := range gangs {
		name := fmt.Sprint("gang-", i)
		group, member := t.contender.gang(name, size)
		if group != nil {
			groups = append(groups, group)
		}
		for j := range size {
			pods = append(pods, t.pod(fmt.Sprint(name, "-", j), append(slices.Clone(options), member)...))
		}
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	return errors.Join(t.create(groups), t.create(pods))
}

func (t *trial) pod(name string, options ...harness.PodOption) *v1.Pod {
	return harness.Pod(namespace, name, append(options, harness.Scheduler(t.contender.scheduler))...)
}

func (t *trial) start() (err error) {
	if t.writesBefore, err = t.writes(); err != nil {
		return err
	}
	t.started = time.Now()
	t.process, err = t.contender.start(t)
	return err
}

// await returns when the condition holds, or at the time limit.
func (t *trial) await(done func() bool) {
	_ = wait.PollUntilContextTimeout(t.ctx, 100*time.Millisecond, *timeLimit, true, func(context.Context) (bool, error) {
		return done() || t.process.Exited(), nil
	})
}

func (t *trial) bindingSpan() (first, last time.Time) {
	for _, life := range t.history.All() {
		if life.Rank == 1 {
			first = life.Bound
		}
		if life.Bound.After(last) {
			last = life.Bound
		}
	}
	return first, last
}

// stop waits until the scheduler has stopped writing, ends it, and returns what its whole life cost.
func (t *trial) stop(pods int) (figures, error) {
	var writes float64
	for before, deadline := -1.0, time.Now().Add(10*settle); writes != before && time.Now().Before(deadline); {
		time.Sleep(settle)
		after, err := t.writes()
		if err != nil {
			return nil, err
		}
		before, writes = writes, after
	}
	if t.process.Exited() {
		return nil, fmt.Errorf("the scheduler ended:\n%s", t.process.Log())
	}
	state := t.process.Kill()
	return figures{
		{"CPU ms/pod", float64((state.UserTime() + state.SystemTime()).Microseconds()) / 1000 / float64(pods)},
		{"peak MiB", float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024},
		{"writes/pod", (writes - t.writesBefore) / float64(pods)},
	}, nil
}

var writeCount = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="(?:pods|events|podgroups|runrecords)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\} (\S+)$`)

// writes is the API server's own count of writes to pods, Events, groups and records.
func (t *trial) writes() (float64, error) {
	metrics, err := t.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.ctx)
	var total float64
	for _, match := range writeCount.FindAllSubmatch(metrics, -1) {
		n, parseErr := strconv.ParseFloat(string(match[1]), 64)
		total, err = total+n, errors.Join(err, parseErr)
	}
	return total, err
}
