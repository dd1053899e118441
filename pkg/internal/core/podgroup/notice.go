package podgroup

import (
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// Notice is what has happened to a gang, for Events on the objects that outlast its pods.
type Notice struct {
	subject.ID
	Owners []metav1.OwnerReference
	reason.Wait
}

// notice is for the change from the state last reported. The first state is no news: it may be from before a restart.
func (g *queuedPodGroup) notice() (n Notice) {
	switch {
	case g.reported == "" || g.reported == Missing || g.spec == nil:
		return n
	case g.state == Parked:
		n.Wait = g.why()
	case g.state == Requeueing:
		n.Wait = reason.Wait{Reason: v1alpha1.ReasonRequeued, Message: g.why().Message}
	case g.reported == Parked && g.state != Invalid:
		n.Wait = reason.Waitf(v1alpha1.ReasonReactivated, "gang %s was resumed", g.key.Name)
	default:
		return n
	}
	n.ID, n.Owners = g.id(), podstate.Controllers(podsOf(g.at(func(stage) bool { return true })))
	if len(n.Owners) == 0 {
		for _, uid := range slices.Sorted(maps.Keys(g.jobs)) {
			n.Owners = append(n.Owners, metav1.OwnerReference{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: workload.KindJob, Name: g.jobs[uid].Name, UID: uid})
		}
	}
	return n
}

// Notices has one for each namespace, since single victims may be in several.
func (e Eviction) Notices() (notices []Notice) {
	byNamespace := map[string][]*v1.Pod{}
	for _, pod := range e.Pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	for namespace, pods := range byNamespace {
		notices = append(notices, Notice{ID: subject.ID{Namespace: namespace, Subject: e.Subject}, Owners: podstate.Controllers(pods), Wait: e.Cause})
	}
	return notices
}
