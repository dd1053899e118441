package admission

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// QuotaChanged is the ElasticQuota that applies to a namespace. Spec is nil once it has none.
type QuotaChanged struct {
	Namespace string
	Spec      *elasticquota.Spec
}

func (e QuotaChanged) apply(s *State, now time.Time) {
	if len(s.config.QuotaProfiles) > 0 && s.quotas.SetQuota(e.Namespace, e.Spec) {
		s.quotasChanged(now, e.Namespace)
	}
}

// OtherPodChanged is a version of a pod that has a node or has finished, and names none of our profiles.
type OtherPodChanged struct{ Pod *v1.Pod }

func (e OtherPodChanged) apply(s *State, _ time.Time) {
	s.quotas.SetPod(e.Pod)
}

// ResourceClaimChanged is the devices that a claim asks for. They are nil once it is gone.
type ResourceClaimChanged struct {
	Key     types.NamespacedName
	Devices capacity.Resources
}

func (e ResourceClaimChanged) apply(s *State, _ time.Time) { s.quotas.SetClaim(e.Key, e.Devices) }

// DeviceClassChanged is the extended resource that a class stands for. It is empty if there is none, or the class is gone.
type DeviceClassChanged struct {
	Name     string
	Extended v1.ResourceName
}

func (e DeviceClassChanged) apply(s *State, now time.Time) {
	if namespaces := s.quotas.SetClass(e.Name, e.Extended); len(namespaces) > 0 {
		s.quotasChanged(now, namespaces...)
	}
}

// AllocatableChanged is what a node offers. It is nil once the node is gone.
type AllocatableChanged struct {
	Node        string
	Allocatable capacity.Resources
}

func (e AllocatableChanged) apply(s *State, _ time.Time) { s.quotas.SetNode(e.Node, e.Allocatable) }

// chargeQuota takes a version of a pod of ours. kube-scheduler may have had it first, and been told to wait.
func (s *State) chargeQuota(pod *v1.Pod) {
	known := s.quotas.Knows(pod.UID)
	s.quotas.SetPod(pod)
	p := s.teams.gated[pod.UID]
	edited := p != nil && (p.pod.Generation != pod.Generation || !maps.Equal(p.pod.Labels, pod.Labels) || claim.Ungenerated(p.pod) != claim.Ungenerated(pod))
	if edited || !known && s.quotas.Revision() > 0 && podstate.Waiting(pod) && s.single(pod) {
		s.teams.leave(pod)
		s.effects.Activate = append(s.effects.Activate, pod)
	}
}

// quotasChanged has all that waits decided again, since any quota bears on whom anybody may preempt.
func (s *State) quotasChanged(now time.Time, namespaces ...string) {
	s.waitlist.ReopenAll()
	s.retrySoon(now)
	for _, namespace := range namespaces {
		for _, pod := range s.quotas.Waiting(namespace) {
			if s.single(pod) {
				s.teams.leave(pod)
				delete(s.hopeful, pod.UID)
				s.effects.Activate = append(s.effects.Activate, pod)
			}
			if s.claimedNode(pod) == "" {
				continue
			}
			if a := s.assessed(pod).assessment; a.Blocked() && !a.MayPreempt {
				s.reservations.End(holderOf(pod), "its quota holds it")
			}
		}
	}
}
