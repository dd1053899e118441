package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

// pool holds the control planes that no test is using. Each test has one to itself, so that it can run the shipped
// configuration, and hands it on empty.
var pool struct {
	sync.Mutex
	idle []*harness.Cluster
}

// Main runs a package's tests, and stops their control planes.
func Main(m *testing.M) {
	code := m.Run()
	for _, cluster := range pool.idle {
		if err := cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	os.Exit(code)
}

func borrow(ctx context.Context) (*harness.Cluster, error) {
	pool.Lock()
	if n := len(pool.idle); n > 0 {
		defer pool.Unlock()
		cluster := pool.idle[n-1]
		pool.idle = pool.idle[:n-1]
		return cluster, nil
	}
	pool.Unlock()
	return harness.Start(ctx, harness.Options{})
}

func giveBack(cluster *harness.Cluster, namespaces []string) error {
	ctx := context.Background()
	var errs []error
	for _, kind := range []client.Object{&v1.Node{}, &v1alpha1.ClusterConcurrencyLimit{}} {
		errs = append(errs, cluster.Client.DeleteAllOf(ctx, kind))
	}
	// The plugin would warn the next test that its scheduler has stopped.
	errs = append(errs, cluster.Client.DeleteAllOf(ctx, &coordinationv1.Lease{}, client.InNamespace("muster-system")))
	for _, namespace := range namespaces {
		for _, kind := range []client.Object{
			&batchv1.Job{}, &appsv1.ReplicaSet{}, &policyv1.PodDisruptionBudget{}, &v1.Pod{}, &pgv1alpha1.PodGroup{}, &v1alpha1.RunRecord{}, &v1alpha1.ConcurrencyLimit{},
			&pgv1alpha1.ElasticQuota{},
		} {
			errs = append(errs, cluster.Client.DeleteAllOf(ctx, kind, client.InNamespace(namespace), client.GracePeriodSeconds(0),
				client.PropagationPolicy(metav1.DeletePropagationBackground)))
		}
	}
	// What is left has a finalizer, whose controller has stopped.
	var left v1.PodList
	errs = append(errs, cluster.Client.List(ctx, &left))
	for _, pod := range left.Items {
		errs = append(errs, cluster.Client.Patch(ctx, &pod, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
	}
	if err := errors.Join(errs...); err != nil {
		return errors.Join(err, cluster.Stop())
	}
	pool.Lock()
	defer pool.Unlock()
	pool.idle = append(pool.idle, cluster)
	return nil
}
