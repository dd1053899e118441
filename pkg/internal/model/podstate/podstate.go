// Package podstate reads the facts of a pod's life from its object.
package podstate

import (
	"cmp"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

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

// Controllers lists the controlling owners of some pods, each once, and at most 16.
func Controllers(pods []*v1.Pod) (owners []metav1.OwnerReference) {
	const most = 16
	for _, pod := range pods {
		ref := metav1.GetControllerOfNoCopy(pod)
		if ref != nil && len(owners) < most && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == ref.UID }) {
			owners = append(owners, *ref)
		}
	}
	return owners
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

// Permanent reports whether a pod is not expected to end, unless it is deleted. Tekton's affinity assistant is a
// StatefulSet that goes with its run.
func Permanent(pod *v1.Pod) bool {
	_, static := pod.Annotations[v1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOfNoCopy(pod)
	return static || owner != nil && pod.Labels["app.kubernetes.io/component"] != "affinity-assistant" &&
		slices.Contains([]string{"DaemonSet", "ReplicaSet", "ReplicationController", "StatefulSet", "Node"}, owner.Kind)
}

// Exclusive reports whether a pod has a host port, or a required term or spread constraint: whether a pod that
// leaves it its amounts could still keep it out.
func Exclusive(pod *v1.Pod) bool {
	if a := pod.Spec.Affinity; Follows(pod) || a != nil && a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
		return true
	}
	hasPort := func(c v1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port v1.ContainerPort) bool { return port.HostPort > 0 })
	}
	return slices.ContainsFunc(pod.Spec.Containers, hasPort) || slices.ContainsFunc(pod.Spec.InitContainers, hasPort)
}

// AnnotationCreatedWithNode marks a cached pod whose creator set spec.nodeName. It is never written to the API server.
const AnnotationCreatedWithNode = "cache.muster.dev/created-with-node"

// CreatedWithNode reports whether a pod has its node from no scheduler. A binding sets the condition, but so does the
// kubelet, later.
func CreatedWithNode(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" && (Condition(pod, v1.PodScheduled) == nil || pod.Annotations[AnnotationCreatedWithNode] != "")
}

// EndedOnDeletion reports whether a finished pod was being deleted when it ended, as far as whole seconds tell.
func EndedOnDeletion(pod *v1.Pod) bool {
	grace := time.Duration(min(ptr.Deref(pod.DeletionGracePeriodSeconds, 0), math.MaxInt32)) * time.Second
	return pod.DeletionTimestamp != nil && !EndedAt(pod).Before(pod.DeletionTimestamp.Add(-grace))
}

// Follows reports whether a pod that fits nowhere could fit once another pod is placed.
func Follows(pod *v1.Pod) bool {
	a := pod.Spec.Affinity
	return a != nil && a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c v1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable == v1.DoNotSchedule
		})
}
