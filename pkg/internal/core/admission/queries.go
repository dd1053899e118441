package admission

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Why says what a gated pod waits for. It is empty for any other pod.
func (s *State) Why(uid types.UID) reason.Wait {
	if s.awaitsRecord(s.gangs.KeyOf(uid)) {
		return reason.Wait{}
	}
	return cmp.Or(s.runs.Slots.Withheld(uid), s.gangs.Why(uid), s.whyQuota(uid), s.runs.Slots.Why(uid))
}

// Gate says why the members of a gang may not run. It is empty if they may, or none waits.
func (s *State) Gate(key podgroup.Key) podgroup.Gate {
	if s.awaitsRecord(key) {
		return podgroup.Gate{}
	}
	return s.gangs.Gate(key)
}

// GatedMembers lists those members.
func (s *State) GatedMembers(key podgroup.Key) []*v1.Pod {
	if s.awaitsRecord(key) {
		return nil
	}
	return s.gangs.Gated(key)
}

// Nomination is the node that victims are to free for a pod, if a reservation has it. forGang is true where a
// reservation would stand for a nomination, which must then not count again: for a member of a gang that has not
// started, and for a single pod that has preempted under a quota.
func (s *State) Nomination(pod *v1.Pod) (node string, forGang bool) {
	if node = s.claimedNode(pod); node != "" {
		return node, true
	}
	key, member := s.gangOf(pod)
	if r := s.reservations.Get(key); r.Kind == reservation.ForPreemption {
		node = r.Assignments[pod.UID].Node
	}
	return node, member && s.gangs.Get(key).State != podgroup.Admitted
}

// IsMember reports whether a pod is in a gang, so that it may not be preempted on its own.
func (s *State) IsMember(uid types.UID) bool { return s.gangs.IsMember(uid) }

// Protects reports whether kube-scheduler's preemption must leave a victim alone: it knows neither gangs nor quotas.
func (s *State) Protects(victim, preemptor *v1.Pod) bool {
	return s.gangs.IsMember(victim.UID) || s.quotas.Has(victim.Namespace) && corehelpers.PodPriority(preemptor) < systemPriority
}

// QuotaUsed is the use of each resource that a namespace's quota names, or nil if it has none.
func (s *State) QuotaUsed(namespace string) capacity.Resources { return s.quotas.Used(namespace) }

// Summary sums a gang up for its PodGroup's status, if that is ours to write.
func (s *State) Summary(id subject.ID) (podgroup.Summary, bool) { return s.gangs.Summary(id) }

// LimitStatus is the status of a limit object, if it is known.
func (s *State) LimitStatus(key types.NamespacedName) (v1alpha1.LimitStatus, bool) {
	return s.runs.LimitStatus(key)
}

// Questions lists what must be read live of the runs of a kind.
func (s *State) Questions(kind string) []pipeline.Question { return s.runs.Questions(kind) }

// Cancellation is the stored decision to cancel a run, or nil if none is left to carry out.
func (s *State) Cancellation(id subject.ID) *v1alpha1.Cancellation { return s.runs.Cancellation(id) }

// UnknownBinding identifies a failed binding that may have happened all the same. The zero value is none.
type UnknownBinding struct{ slots, quota int }

// UnknownBinding is a pod's.
func (s *State) UnknownBinding(uid types.UID) UnknownBinding {
	return UnknownBinding{s.runs.Slots.UnknownBinding(uid), s.quotas.UnknownBinding(uid)}
}

// Stats are the figures of the metrics.
type Stats struct {
	podgroup.Stats
	// Entries counts those of each part, and Limited the pods that wait on their own for a slot or their quota, by reason.
	Entries, Limited map[string]int
	Limits           []pipeline.LimitUse
	Namespaces       map[string]quota.Use
}

// Stats counts. It reports false while the State is closed.
func (s *State) Stats() (Stats, bool) {
	if !s.open {
		return Stats{}, false
	}
	entries := map[string]int{"gangs": s.gangs.Size() + len(s.unread.gangs) + s.waitlist.Size() + s.reservations.Size() + len(s.overtaken) + len(s.estimates) + len(s.backfilled) + len(s.overrun) + len(s.jobDeadlines), "runs": s.runs.Size(), "usage": s.usage.Size(), "cycles": len(s.gated) + len(s.confined) + len(s.refusedNearest) + len(s.behindAttempt) + len(s.awaitingVictims) + len(s.lentTo)}
	entries["quotas"] = s.quotas.Size() + s.teams.size() + len(s.starting) + len(s.hopeful) + len(s.claimants)
	limited := s.runs.Slots.Waiting()
	for _, p := range s.teams.gated {
		if s.single(p.pod) {
			limited[p.assessment.Why.Reason]++
		}
	}
	return Stats{Stats: s.gangs.Stats(), Entries: entries, Limited: limited, Limits: s.runs.LimitUses(), Namespaces: s.quotas.Uses()}, true
}
