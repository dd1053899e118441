package podgroup

import (
	v1 "k8s.io/api/core/v1"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// KeyOf names the gang that a pod belongs to, if any. A pod of a native scheduling.k8s.io group belongs to none.
func KeyOf(pod *v1.Pod) (Key, bool) {
	name := pod.Labels[pgv1alpha1.PodGroupLabel]
	if name == "" {
		if ref, implied := workload.Of(pod); implied {
			name = workload.GangName(ref.Kind, ref.Name)
		}
	}
	if name == "" || pod.Spec.SchedulingGroup != nil {
		return Key{}, false
	}
	return Key{Namespace: pod.Namespace, Name: name}, true
}

// IdentityOf finds the gang that a record is about. It reports false for a pipeline run.
func IdentityOf(namespace string, subject v1alpha1.Subject) (Identity, bool) {
	id := Identity{Key: Key{Namespace: namespace, Name: subject.Name}, Subject: subject}
	_, implied := workload.Resources[subject.Kind]
	if implied {
		id.Key.Name = workload.GangName(subject.Kind, subject.Name)
	}
	return id, implied || subject.Kind == v1alpha1.KindPodGroup
}
