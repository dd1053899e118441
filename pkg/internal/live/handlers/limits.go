package handlers

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

func (h *Handlers) followLimits(ctx context.Context) error {
	remove := func(object metav1.Object) { h.admitter.Step(admission.LimitChanged{Key: keyOf(object)}) }
	set := func(object metav1.Object, spec v1alpha1.ClusterLimitSpec) {
		if limit, err := pipeline.ReadLimit(spec, object.GetGeneration()); err == nil {
			h.admitter.Step(admission.LimitChanged{Key: keyOf(object), Limit: limit})
		} else {
			utilruntime.HandleErrorWithContext(ctx, err, "Ignoring a limit that its CRD should have refused", "limit", klog.KObj(object))
		}
	}
	setNamespace := func(name string, current labels.Set) {
		h.admitter.Step(admission.NamespaceChanged{Name: name, Labels: current})
	}
	return errors.Join(
		client.Follow(ctx, h.Namespaces,
			func(n *v1.Namespace) { setNamespace(n.Name, labels.Merge(n.Labels, nil)) },
			func(n *v1.Namespace) { setNamespace(n.Name, nil) }),
		client.Follow(ctx, h.Limits,
			func(l *v1alpha1.ConcurrencyLimit) { set(l, v1alpha1.ClusterLimitSpec{LimitSpec: l.Spec}) },
			func(l *v1alpha1.ConcurrencyLimit) { remove(l) }),
		client.Follow(ctx, h.ClusterLimits,
			func(l *v1alpha1.ClusterConcurrencyLimit) { set(l, l.Spec) },
			func(l *v1alpha1.ClusterConcurrencyLimit) { remove(l) }),
	)
}
