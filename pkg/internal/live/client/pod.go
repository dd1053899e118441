package client

import (
	"context"
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// SetPodCondition writes a condition, and the pod's nomination, which an empty one clears.
// It fails with a conflict if the pod has changed, so that a pod bound meanwhile is never marked as unscheduled.
func SetPodCondition(ctx context.Context, kube kubernetes.Interface, pod *v1.Pod, condition v1.PodCondition, nominated string) (*v1.Pod, error) {
	condition.ObservedGeneration, condition.LastTransitionTime = pod.Generation, metav1.Now()
	if old := podstate.Condition(pod, condition.Type); old != nil && old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	type status struct {
		Conditions        []v1.PodCondition `json:"conditions"`
		NominatedNodeName string            `json:"nominatedNodeName"`
	}
	patch, err := json.Marshal(struct {
		Metadata metav1.Preconditions `json:"metadata"`
		Status   status               `json:"status"`
	}{metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}, status{Conditions: []v1.PodCondition{condition}, NominatedNodeName: nominated}})
	if err != nil {
		return nil, err
	}
	return kube.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
}
