// Package evict deletes pods on Muster's decision, each by its UID.
package evict

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Victim is a pod to delete, and why.
type Victim struct {
	Namespace, Name string
	UID             types.UID
	// Cause goes into the pod's DisruptionTarget condition.
	Cause reason.Wait
}

// Evictor works off the scheduling path, and tries until each pod is going.
type Evictor struct {
	kube kubernetes.Interface
	loop *loop.Loop[Victim]
}

// NewEvictor returns an Evictor.
func NewEvictor(kube kubernetes.Interface) *Evictor {
	e := &Evictor{kube: kube}
	e.loop = loop.New("evictions", e.evict)
	return e
}

// Start begins to delete.
func (e *Evictor) Start(ctx context.Context) { e.loop.Start(ctx, 8) }

// Evict has pods deleted.
func (e *Evictor) Evict(pods []*v1.Pod, cause reason.Wait) {
	if cause.Reason == v1alpha1.ReasonPreempted {
		cause.Reason = v1.PodReasonPreemptionByScheduler
	}
	for _, pod := range pods {
		e.loop.Add(Victim{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Cause: cause})
	}
}

// evict marks the pod first, so that a Job's podFailurePolicy can tell the eviction from a failure. A pod that
// finishes in between is left alone.
func (e *Evictor) evict(ctx context.Context, victim Victim) error {
	pods := e.kube.CoreV1().Pods(victim.Namespace)
	pod, err := pods.Get(ctx, victim.Name, metav1.GetOptions{})
	if err != nil || pod.UID != victim.UID || pod.DeletionTimestamp != nil || podstate.Finished(pod) {
		return client.IgnoreNotFound(err)
	}
	pod, err = client.SetPodCondition(ctx, e.kube, pod, v1.PodCondition{
		Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: victim.Cause.Reason, Message: victim.Cause.Message,
	})
	if err == nil {
		err = pods.Delete(ctx, victim.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}})
	}
	return client.IgnoreNotFound(err)
}
