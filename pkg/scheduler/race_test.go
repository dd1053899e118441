package scheduler

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/labelled"
	"github.com/muster-scheduler/muster/test/harness"
)

// The built binary has no race detector. Here the whole scheduler runs in the test's process, so that its handlers,
// hooks, plugins and writers meet under one.
func TestWholeSchedulerStartsContendingGangsAndRuns(t *testing.T) {
	ctx := klog.NewContext(t.Context(), klog.Logger{})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster, err := harness.Start(ctx, harness.Options{Fake: true})
	must(err)
	t.Cleanup(func() { must(cluster.Stop()) })
	history, err := cluster.Watch(ctx)
	must(err)
	history.Subscribe(func(e harness.Event) {
		if e.IsBinding() {
			time.AfterFunc(50*time.Millisecond, func() { _ = cluster.Client.Delete(ctx, e.New.DeepCopy()) }) // a pod that stays keeps the rest waiting
		}
	})

	opts := options.NewOptions()
	must(opts.Flags.FlagSet("deprecated").Set("kubeconfig", cluster.Kubeconfig))
	must(opts.Flags.FlagSet("leader election").Set("leader-elect", "false"))
	must(opts.Flags.FlagSet("secure serving").Set("secure-port", "0"))
	must(opts.ComponentGlobalsRegistry.Set())
	config, sched, err := setup(ctx, opts, []engine.Adapter{labelled.Adapter{}})
	must(err)
	config.InformerFactory.Start(ctx.Done())
	config.InformerFactory.WaitForCacheSync(ctx.Done())
	go sched.Run(ctx)

	const gangs, size = 20, 3
	var users errgroup.Group
	for i := range gangs {
		name := fmt.Sprint("g", i)
		users.Go(func() error { return cluster.Client.Create(ctx, harness.PodGroup(metav1.NamespaceDefault, name, size)) })
		users.Go(func() error { return cluster.Client.Create(ctx, harness.Node(name, max(0, 4-i))) })
		users.Go(func() error {
			return cluster.Client.Create(ctx, harness.Pod(metav1.NamespaceDefault, name, harness.Label(v1alpha1.LabelRun, "run"), harness.Annotation(v1alpha1.AnnotationMaxParallelTasks, "2")))
		})
		for j := range size {
			users.Go(func() error {
				return cluster.Client.Create(ctx, harness.Pod(metav1.NamespaceDefault, fmt.Sprint(name, "-", j), harness.In(name)))
			})
		}
	}
	must(users.Wait())
	if wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return history.Bindings() == gangs*(size+1), nil }) != nil {
		t.Fatalf("%d of %d pods were bound", history.Bindings(), gangs*(size+1))
	}
}
