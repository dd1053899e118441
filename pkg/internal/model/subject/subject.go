// Package subject identifies gangs and runs: what a RunRecord is about.
package subject

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// ID tells a gang or run from all others, earlier ones of its name included.
type ID struct {
	Namespace string
	Subject   v1alpha1.Subject
}

// Change says that a subject's record may have changed.
type Change struct {
	ID
	// Durable is true when a crash must not lose the change.
	Durable bool
}

// Of is what a record is about.
func Of(record *v1alpha1.RunRecord) ID { return ID{record.Namespace, record.Spec.Subject} }

// WithoutUID is what a subject has in common with the earlier ones of its name.
func (id ID) WithoutUID() ID {
	id.Subject.UID = ""
	return id
}

// Gang is the key of the gang. It reports false for a pipeline run.
func (id ID) Gang() (types.NamespacedName, bool) {
	key := types.NamespacedName{Namespace: id.Namespace, Name: id.Subject.Name}
	_, implied := workload.Resources[id.Subject.Kind]
	if implied {
		key.Name = workload.GangName(id.Subject.Kind, id.Subject.Name)
	}
	return key, implied || id.Subject.Kind == v1alpha1.KindPodGroup
}

// GangOf names the gang that a pod belongs to, if any. A pod of a native scheduling.k8s.io group belongs to none.
func GangOf(pod *v1.Pod) (types.NamespacedName, bool) {
	name := pod.Labels[pgv1alpha1.PodGroupLabel]
	if name == "" {
		if ref, implied := workload.Of(pod); implied {
			name = workload.GangName(ref.Kind, ref.Name)
		}
	}
	if name == "" || pod.Spec.SchedulingGroup != nil {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: pod.Namespace, Name: name}, true
}

// PlaceOf says which keys have an effect on a pod.
func PlaceOf(pod *v1.Pod) annotation.Place {
	if _, member := GangOf(pod); member {
		return annotation.OnPod | annotation.OnMember
	}
	return annotation.OnPod
}
