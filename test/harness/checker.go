package harness

import (
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Checker tests Muster's promises. It reads only watch streams, and shares no code with the scheduler.
type Checker struct {
	mu        sync.Mutex
	whole     *whole
	neverOver *neverOver
}

// Check starts a Checker that runs until ctx ends. It must start before the pods that it judges exist.
func (c *Cluster) Check(ctx context.Context, history *History) (*Checker, error) {
	k := &Checker{whole: newWhole(), neverOver: &neverOver{}}
	history.Subscribe(func(e Event) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.whole.pod(e)
		k.neverOver.pod(e)
	})
	return k, errors.Join(
		watchKind(ctx, c, k, pgv1alpha1.SchemeGroupVersion.WithResource("podgroups"), k.whole.podGroup),
		watchKind(ctx, c, k, v1alpha1.GroupVersion.WithResource("concurrencylimits"), k.neverOver.limit),
		watchKind(ctx, c, k, v1alpha1.GroupVersion.WithResource("clusterconcurrencylimits"), k.neverOver.limit),
	)
}

// watchKind passes each version of each object of a kind to seen, under the checker's lock. One that does not
// decode is passed over.
func watchKind[T any](ctx context.Context, c *Cluster, k *Checker, resource schema.GroupVersionResource, seen func(object *T, deleted bool)) error {
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	return follow(ctx, informer, func(old, current *unstructured.Unstructured) {
		deleted := current == nil
		if deleted {
			current = old
		}
		current = current.DeepCopy()
		unstructured.RemoveNestedField(current.Object, "spec", "minResources")
		var object T
		if runtime.DefaultUnstructuredConverter.FromUnstructured(current.Object, &object) == nil {
			k.mu.Lock()
			defer k.mu.Unlock()
			seen(&object, deleted)
		}
	})
}

// Violations lists the promises broken so far. A gang that is being bound at this moment shows as one.
func (k *Checker) Violations() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return append(k.whole.violations(), k.neverOver.violations()...)
}

// Excuse lets a gang stay short, for a test that keeps its bindings from ever succeeding.
func (k *Checker) Excuse(namespace, gang string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.whole.gang(namespace, gang).excused = true
}
