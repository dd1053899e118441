package podgroup

import (
	v1 "k8s.io/api/core/v1"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// KeyOf names the gang that a pod belongs to, if any. A pod of a native scheduling.k8s.io group belongs to none.
func KeyOf(pod *v1.Pod) (Key, bool) {
	name := pod.Labels[pgv1alpha1.PodGroupLabel]
	if name == "" || pod.Spec.SchedulingGroup != nil {
		return Key{}, false
	}
	return Key{Namespace: pod.Namespace, Name: name}, true
}
