package harness

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Finished reports whether a pod has succeeded or failed.
func Finished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// Condition returns a pod's condition of a type, or the zero value.
func Condition(pod *v1.Pod, kind v1.PodConditionType) v1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return v1.PodCondition{}
}

// SetReady sets the conditions that follow the containers' readiness.
func SetReady(pod *v1.Pod, ready bool, at time.Time) {
	status := v1.ConditionFalse
	if ready {
		status = v1.ConditionTrue
	}
	for _, kind := range []v1.PodConditionType{v1.ContainersReady, v1.PodReady} {
		pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == kind })
		pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: kind, Status: status, LastTransitionTime: metav1.NewTime(at)})
	}
	for i := range pod.Status.ContainerStatuses {
		pod.Status.ContainerStatuses[i].Ready = ready
	}
}

func statuses(containers []v1.Container, state v1.ContainerState) []v1.ContainerStatus {
	var out []v1.ContainerStatus
	for _, c := range containers {
		out = append(out, v1.ContainerStatus{Name: c.Name, Image: c.Image, State: *state.DeepCopy()})
	}
	return out
}

// Run gives a pod the status of one whose containers started at a time, and are ready.
func Run(pod *v1.Pod, at time.Time) {
	now := metav1.NewTime(at)
	pod.Status.Phase, pod.Status.StartTime, pod.Status.PodIP = v1.PodRunning, &now, "192.0.2.1"
	pod.Status.InitContainerStatuses = statuses(pod.Spec.InitContainers,
		v1.ContainerState{Terminated: &v1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}})
	pod.Status.ContainerStatuses = statuses(pod.Spec.Containers, v1.ContainerState{Running: &v1.ContainerStateRunning{StartedAt: now}})
	SetReady(pod, true, at)
}

// Stall gives a pod the status of one whose containers cannot start.
func Stall(pod *v1.Pod, reason, message string) {
	pod.Status.StartTime = new(metav1.Now())
	pod.Status.ContainerStatuses = statuses(pod.Spec.Containers, v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: reason, Message: message}})
	SetReady(pod, false, time.Now())
}

// Exit gives a pod the status of one whose containers have ended. One that never ran has no start time.
func Exit(pod *v1.Pod, code int32, at time.Time) {
	if len(pod.Status.ContainerStatuses) == 0 {
		Run(pod, at)
	}
	reason := "Completed"
	pod.Status.Phase = v1.PodSucceeded
	if code != 0 {
		pod.Status.Phase, reason = v1.PodFailed, "Error"
	}
	for i, c := range pod.Status.ContainerStatuses {
		ended := &v1.ContainerStateTerminated{ExitCode: code, Reason: reason, FinishedAt: metav1.NewTime(at)}
		if c.State.Running != nil {
			ended.StartedAt = c.State.Running.StartedAt
		}
		if c.State.Terminated == nil {
			pod.Status.ContainerStatuses[i].State = v1.ContainerState{Terminated: ended}
		}
	}
	SetReady(pod, false, at)
}
