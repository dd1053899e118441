package feed

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/client"
	"github.com/muster-scheduler/muster/pkg/internal/desk"
)

func (f *Feed) followLimits(ctx context.Context) error {
	set := func(object metav1.Object, spec v1alpha1.ClusterLimitSpec) {
		f.Desk.Do(func(s *desk.State, now time.Time) {
			if err := s.Runs.SetLimit(object, spec, now); err != nil {
				utilruntime.HandleErrorWithContext(ctx, err, "Ignoring a limit that its CRD should have refused", "limit", klog.KObj(object))
			}
		})
	}
	remove := func(object metav1.Object) {
		key := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
		f.Desk.Do(func(s *desk.State, now time.Time) { s.Runs.DeleteLimit(key, now) })
	}
	setNamespace := func(name string, current labels.Set) {
		f.Desk.Do(func(s *desk.State, now time.Time) { s.Runs.SetNamespace(name, current, now) })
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

// Verify settles by a live read whether a binding that returned an error happened. It waits first, in case the
// API server is still working on it.
func (f *Feed) Verify(pod *v1.Pod) {
	f.doubts.AddAfter(podRef{pod.Namespace, pod.Name, pod.UID}, 2*time.Second)
}

type podRef struct {
	namespace, name string
	uid             types.UID
}

func (f *Feed) verify(ctx context.Context, ref podRef) error {
	var doubt int
	if f.Desk.Read(func(s *desk.State, _ time.Time) { doubt = s.Runs.Slots.Doubt(ref.uid) }); doubt == 0 {
		return nil
	}
	pod, err := f.Client.Kube.CoreV1().Pods(ref.namespace).Get(ctx, ref.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	// Any other outcome comes through the watch.
	if err == nil && pod.UID == ref.uid && pod.Spec.NodeName == "" {
		f.Desk.Do(func(s *desk.State, _ time.Time) { s.Runs.Slots.Unbound(ref.uid, doubt) })
	}
	return err
}
