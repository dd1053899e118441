package handlers

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

func (f *Handlers) followLimits(ctx context.Context) error {
	set := func(object metav1.Object, spec v1alpha1.ClusterLimitSpec) {
		f.desk.Do(func(s *admitter.State, now time.Time) {
			if err := s.Runs.SetLimit(object, spec, now); err != nil {
				utilruntime.HandleErrorWithContext(ctx, err, "Ignoring a limit that its CRD should have refused", "limit", klog.KObj(object))
			}
		})
	}
	remove := func(object metav1.Object) {
		key := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
		f.desk.Do(func(s *admitter.State, now time.Time) { s.Runs.DeleteLimit(key, now) })
	}
	setNamespace := func(name string, current labels.Set) {
		f.desk.Do(func(s *admitter.State, now time.Time) { s.Runs.SetNamespace(name, current, now) })
	}
	return errors.Join(
		client.Follow(ctx, f.Namespaces,
			func(n *v1.Namespace) { setNamespace(n.Name, labels.Merge(n.Labels, nil)) },
			func(n *v1.Namespace) { setNamespace(n.Name, nil) }),
		client.Run(ctx, f.Limits,
			func(l *v1alpha1.ConcurrencyLimit) { set(l, v1alpha1.ClusterLimitSpec{LimitSpec: l.Spec}) },
			func(l *v1alpha1.ConcurrencyLimit) { remove(l) }),
		client.Run(ctx, f.ClusterLimits,
			func(l *v1alpha1.ClusterConcurrencyLimit) { set(l, l.Spec) },
			func(l *v1alpha1.ClusterConcurrencyLimit) { remove(l) }),
	)
}
