package hooks

import (
	"bytes"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/features"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// NewInformerFactory stands in for kube-scheduler's, whose pod informer drops a pod as it finishes, so that success,
// failure and deletion look alike. Here one watch serves both: handlers added through the factory see what they
// would in kube-scheduler, and those added to the returned informer see every pod to its end, in the same order.
func NewInformerFactory(client kubernetes.Interface, profiles sets.Set[string]) (informers.SharedInformerFactory, cache.SharedIndexInformer) {
	all := coreinformers.NewPodInformer(client, metav1.NamespaceAll, 0, cache.Indexers{})
	utilruntime.Must(all.SetTransform(func(obj any) (any, error) {
		if pod, ok := obj.(*v1.Pod); ok {
			trim(pod, profiles.Has(pod.Spec.SchedulerName))
		}
		return obj, nil
	}))
	factory := informers.NewSharedInformerFactory(client, 0)
	factory.InformerFor(&v1.Pod{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return unfinishedPods{all}
	})
	return factory, all
}

// trim drops what nobody reads, above all of finished pods, which a CI cluster has many of.
func trim(pod *v1.Pod, ours bool) {
	// A binding has no manager, so one that owns the field has created the pod with it.
	if ours && pod.Spec.NodeName != "" && slices.ContainsFunc(pod.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	}) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, podstate.AnnotationCreatedWithNode, "true")
	}
	pod.ManagedFields = nil
	// Without the gate kube-scheduler places the pods of a native group one by one, so they are pods like any other.
	if pod.Spec.SchedulingGroup != nil && !utilfeature.DefaultFeatureGate.Enabled(features.GenericWorkload) {
		pod.Spec.SchedulingGroup = nil
	}
	if !podstate.Finished(pod) {
		return
	}
	if !ours {
		*pod = v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion},
			Status:     v1.PodStatus{Phase: pod.Status.Phase},
		}
		return
	}
	pod.Spec.Volumes, pod.Spec.Affinity, pod.Spec.Tolerations = nil, nil, nil
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = v1.Container{Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy}
		}
	}
}

// unfinishedPods hides finished pods from its handlers.
type unfinishedPods struct{ cache.SharedIndexInformer }

func (u unfinishedPods) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return u.SharedIndexInformer.AddEventHandler(unfinishedOnly{handler})
}

func (u unfinishedPods) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return u.SharedIndexInformer.AddEventHandlerWithResyncPeriod(unfinishedOnly{handler}, period)
}

func (u unfinishedPods) AddEventHandlerWithOptions(handler cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	return u.SharedIndexInformer.AddEventHandlerWithOptions(unfinishedOnly{handler}, options)
}

type unfinishedOnly struct{ next cache.ResourceEventHandler }

func (h unfinishedOnly) OnAdd(obj any, initial bool) {
	if !podstate.Finished(obj.(*v1.Pod)) {
		h.next.OnAdd(obj, initial)
	}
}

// OnUpdate also tells a reused name from an update, which is how it arrives after a gap in the watch.
func (h unfinishedOnly) OnUpdate(oldObj, newObj any) {
	old, pod := oldObj.(*v1.Pod), newObj.(*v1.Pod)
	if old.UID == pod.UID && !podstate.Finished(old) && !podstate.Finished(pod) {
		h.next.OnUpdate(old, pod)
		return
	}
	h.OnDelete(old)
	h.OnAdd(pod, false)
}

func (h unfinishedOnly) OnDelete(obj any) {
	last := obj
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		last = tombstone.Obj
	}
	if pod, ok := last.(*v1.Pod); !ok || !podstate.Finished(pod) {
		h.next.OnDelete(obj)
	}
}
