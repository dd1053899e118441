package podstate

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// WaitingContainer is the first container that waits for a reason of its own.
func WaitingContainer(pod *v1.Pod) *v1.ContainerStateWaiting {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Waiting != nil && c.State.Waiting.Reason != "PodInitializing" {
			return c.State.Waiting
		}
	}
	return nil
}

// WhyNotReady is the kubelet's reason for a bound pod, in a message that names the pod and its node.
func WhyNotReady(pod *v1.Pod) reason.Wait {
	word, detail := "NotStarted", ""
	if c := Condition(pod, v1.PodReady); c != nil {
		word, detail = cmp.Or(c.Reason, "NotReady"), c.Message
	}
	if waiting := WaitingContainer(pod); waiting != nil {
		word, detail = waiting.Reason, waiting.Message
	}
	if detail != "" {
		detail = fmt.Sprintf(" (%.300s)", detail)
	}
	return reason.Waitf(word, "pod %s on node %s: %s%s", pod.Name, pod.Spec.NodeName, word, detail)
}
