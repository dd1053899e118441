// Package evict deletes pods on Muster's decision, each by its UID.
package evict

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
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
	// Whole is true when its gang goes too, so that it is tried until it is gone.
	Whole bool
}

// Evictor works off the scheduling path, and tries until each pod is going or its deletion is refused.
type Evictor struct {
	kube     kubernetes.Interface
	admitter *admitter.Admitter
	loop     *loop.Loop[Victim]
}

// NewEvictor returns an Evictor.
func NewEvictor(kube kubernetes.Interface, a *admitter.Admitter) *Evictor {
	e := &Evictor{kube: kube, admitter: a}
	e.loop = loop.New("evictions", e.evict)
	return e
}

// Start begins to delete.
func (e *Evictor) Start(ctx context.Context) { e.loop.Start(ctx, 8) }

// Evict has pods deleted.
func (e *Evictor) Evict(eviction podgroup.Eviction) {
	cause := eviction.Cause
	if cause.Reason == v1alpha1.ReasonPreempted {
		cause.Reason = v1.PodReasonPreemptionByScheduler
	}
	for _, pod := range eviction.Pods {
		e.loop.Add(Victim{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Cause: cause, Whole: eviction.Subject.Kind != ""})
	}
}

// evict marks the pod first, so that a Job's podFailurePolicy can tell the eviction from a failure. A pod that
// finishes in between is left alone, and one whose mark is refused is deleted without it.
func (e *Evictor) evict(ctx context.Context, victim Victim) error {
	pods := e.kube.CoreV1().Pods(victim.Namespace)
	pod, err := pods.Get(ctx, victim.Name, metav1.GetOptions{})
	if err != nil || pod.UID != victim.UID || pod.DeletionTimestamp != nil || podstate.Finished(pod) {
		return client.IgnoreNotFound(err)
	}
	marked, err := client.SetPodCondition(ctx, e.kube, pod, v1.PodCondition{
		Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: victim.Cause.Reason, Message: victim.Cause.Message,
	}, "")
	if err == nil {
		pod = marked
	}
	if err == nil || client.Refused(err) {
		err = pods.Delete(ctx, victim.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}})
	}
	if client.Refused(err) {
		e.admitter.Step(admission.DeletionRefused{UID: victim.UID})
		if !victim.Whole {
			utilruntime.HandleErrorWithContext(ctx, err, "A victim cannot be deleted, and is passed over", "pod", klog.KObj(pod))
			return nil
		}
	}
	return client.IgnoreNotFound(err)
}
