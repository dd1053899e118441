// Command demo runs Muster on a real control plane with simulated nodes, and shows what it does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/muster-scheduler/muster/test/harness"
)

const (
	nodes       = 4
	gpusPerNode = 8
)

const (
	rack = "example.com/rack"
	args = "{topologyLevels: [" + rack + "], usage: {enabled: true, prices: {cpu: 0.04, nvidia.com/gpu: 2.50}}}"
)

// stage is the running cluster.
type stage struct {
	*harness.Cluster
	ctx     context.Context
	history *harness.History
	checker *harness.Checker
	began   time.Time
}

func main() {
	keep := flag.Bool("keep", false, "keep an empty cluster up until interrupted, and show nothing")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := run(ctx, *keep)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) (err error) {
	fmt.Println("Starting etcd, kube-apiserver and the Job controller")
	cluster, err := harness.Start(ctx, harness.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	controllers, err := cluster.StartControllers("job-controller", "garbage-collector-controller", "namespace-controller")
	if err != nil {
		return err
	}
	defer controllers.Kill()

	s := &stage{Cluster: cluster, ctx: ctx}
	if err := s.addNodes(); err != nil {
		return err
	}
	fmt.Printf("Starting Muster, with %d simulated nodes of %d GPUs\n", nodes, gpusPerNode)
	scheduler, err := cluster.StartScheduler(ctx, harness.SchedulerOptions{Config: harness.ConfigWith(args, "{runIdleSeconds: 1}"), Flags: []string{"--leader-elect"}})
	if err != nil {
		return err
	}
	defer scheduler.Stop()
	if err := scheduler.AwaitLog(ctx, harness.Scheduling); err != nil {
		return err
	}
	if keep {
		s.invite()
		<-ctx.Done()
		return nil
	}
	return s.play()
}

func (s *stage) addNodes() (err error) {
	if s.history, err = s.Watch(s.ctx); err != nil {
		return err
	}
	if s.checker, err = s.Check(s.ctx, s.history); err != nil {
		return err
	}
	(&harness.Kubelet{}).Start(s.ctx, s.Kube, s.history)
	for i := range nodes {
		node := harness.Node(fmt.Sprint("node-", i), gpusPerNode)
		node.Labels[rack] = fmt.Sprint("r", i/2)
		err = errors.Join(err, s.Client.Create(s.ctx, node))
	}
	return err
}

func (s *stage) invite() {
	fmt.Printf(`
The cluster is up until you press Ctrl-C. In another terminal:

  export KUBECONFIG=%s PATH=%s:$PATH

Then follow doc/tutorial.md.
`, s.Kubeconfig, filepath.Join(harness.Root(), "bin"))
}

func (s *stage) play() error {
	for _, act := range []func() error{s.competingGangs, s.limitedPipeline, s.stuckGang, s.usageTable} {
		if err := act(); err != nil {
			return err
		}
	}
	if violations := s.checker.Violations(); len(violations) > 0 {
		return errors.New(strings.Join(violations, "; "))
	}
	fmt.Println("\nDone. To try it yourself: make cluster")
	return nil
}
