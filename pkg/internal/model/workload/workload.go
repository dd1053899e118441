// Package workload makes gangs of Jobs, JobSets and LeaderWorkerSets whose pod template has muster.dev/gang: "true".
package workload

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// The kinds that can be gangs. KindPod stands for a pod that asks to be in one and cannot.
const (
	KindJob    = "Job"
	KindJobSet = "JobSet"
	KindLWS    = "LeaderWorkerSet"
	KindPod    = "Pod"
)

// Resources says where each kind's objects are.
var Resources = map[string]schema.GroupVersionResource{
	KindJob:    batchv1.SchemeGroupVersion.WithResource("jobs"),
	KindJobSet: {Group: "jobset.x-k8s.io", Version: "v1alpha2", Resource: "jobsets"},
	KindLWS:    {Group: "leaderworkerset.x-k8s.io", Version: "v1", Resource: "leaderworkersets"},
}

const (
	jobSetPrefix = "jobset.sigs.k8s.io/"
	lwsPrefix    = "leaderworkerset.sigs.k8s.io/"
)

// Ref is the gang that a pod asks to be in.
type Ref struct {
	// Kind and Object name the workload, and Name the gang: a LeaderWorkerSet has one for each group.
	Kind, Object, Name string
}

// GangName is a name that no PodGroup can have.
func GangName(kind, name string) string { return kind + "/" + name }

// asksForGang reads muster.dev/gang from a pod's or a template's annotations, or else its labels.
func asksForGang(meta *metav1.ObjectMeta) (bool, error) {
	value, err := annotation.Flag(meta.Annotations, v1alpha1.AnnotationGang)
	if err == nil && !value.Set {
		value, err = annotation.Flag(meta.Labels, v1alpha1.AnnotationGang)
	}
	return value.V, err
}

// Of finds the gang that a pod asks to be in.
func Of(pod *v1.Pod) (Ref, bool) {
	wanted, err := asksForGang(&pod.ObjectMeta)
	if !wanted && err == nil {
		return Ref{}, false
	}
	switch jobSet, lws, owner := pod.Labels[jobSetPrefix+"jobset-name"], pod.Labels[lwsPrefix+"name"], metav1.GetControllerOfNoCopy(pod); {
	case err != nil:
	case jobSet != "":
		return Ref{KindJobSet, jobSet, jobSet}, true
	case lws != "":
		return Ref{KindLWS, lws, lws + "-" + pod.Labels[lwsPrefix+"group-index"]}, true
	case owner != nil && owner.Kind == KindJob:
		return Ref{KindJob, owner.Name, owner.Name}, true
	}
	return Ref{KindPod, pod.Name, pod.Name}, true
}

// Gang is what a workload asks for.
type Gang struct {
	// UID is to be completed by an Identity.
	UID  types.UID
	Size int
	// Problem, if not empty, says why the pods cannot be one gang, and what to change.
	Problem string
}

// Read sizes the gang of a pod. object is the workload, or nil if it is not known; ok is false if that is needed.
func Read(ref Ref, pod *v1.Pod, object *unstructured.Unstructured) (gang Gang, ok bool) {
	var err error
	switch {
	case ref.Kind == KindPod:
		if _, err = asksForGang(&pod.ObjectMeta); err == nil {
			err = fmt.Errorf("%s works on the pods of a Job, JobSet or LeaderWorkerSet; for other pods, write a PodGroup", v1alpha1.AnnotationGang)
		}
	case ref.Kind == KindLWS:
		gang, err = readLWS(pod, object)
	case object == nil:
		return gang, false
	case ref.Kind == KindJob:
		gang, err = sizeJob(object)
	default:
		gang, err = readJobSet(object)
	}
	if err != nil {
		gang.Problem = err.Error()
	}
	return gang, true
}

// decode fills in the fields of a type of ours that mirrors a part of the object.
func decode[T job | jobSet](object *unstructured.Unstructured) (*T, error) {
	var out T
	return &out, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &out)
}
