// Package podstate reads the facts of a pod's life from its object.
package podstate

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Finished reports whether the pod has succeeded or failed.
func Finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// Waiting reports whether the pod wants a node now.
func Waiting(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0 && !Finished(pod)
}

// Owner is the UID of the pod's controlling owner, or empty.
func Owner(pod *v1.Pod) types.UID {
	if ref := metav1.GetControllerOfNoCopy(pod); ref != nil {
		return ref.UID
	}
	return ""
}

// Condition finds the pod's condition of a type, or returns nil.
func Condition(pod *v1.Pod, kind v1.PodConditionType) *v1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// BoundAt is when a bound pod got its node. A pod created with its node has it from creation.
func BoundAt(pod *v1.Pod) time.Time {
	if c := Condition(pod, v1.PodScheduled); c != nil && c.Status == v1.ConditionTrue && !c.LastTransitionTime.IsZero() {
		return c.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}

// EndedAt is when the last container of a finished pod ended. Without container times it is the latest change
// of a condition, and never before the pod was bound.
func EndedAt(pod *v1.Pod) time.Time {
	var last time.Time
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if t := c.State.Terminated; t != nil && t.FinishedAt.Unix() > 0 {
			last = later(last, t.FinishedAt.Time)
		}
	}
	if !HasEndTime(pod) {
		for _, c := range pod.Status.Conditions {
			last = later(last, c.LastTransitionTime.Time)
		}
	}
	return later(last, BoundAt(pod))
}

// HasEndTime reports whether every container has terminated, at a time that it gives.
func HasEndTime(pod *v1.Pod) bool {
	return len(pod.Status.ContainerStatuses) > 0 && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return c.State.Terminated == nil || c.State.Terminated.FinishedAt.Unix() <= 0
	})
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Told is what the pod's condition says it waits for.
func Told(pod *v1.Pod) reason.Wait {
	if c := Condition(pod, v1.PodScheduled); c != nil && c.Status == v1.ConditionFalse {
		return reason.Wait{Reason: c.Reason, Message: reason.Clip(c.Message)}
	}
	return reason.Wait{}
}

// Compare orders pods by name, and then by UID. It is for ties that nothing else breaks.
func Compare(a, b *v1.Pod) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID)) }
