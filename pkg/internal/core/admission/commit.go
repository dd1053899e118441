package admission

import (
	"time"

	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Commit carries out a decision, unless its gang has changed since it was asked for. It returns what the pod whose
// cycle it is does next.
func (s *State) Commit(now time.Time, d Decision) Verdict {
	switch d.Goal {
	case Recover:
		s.gangs.KeepRoom(d.Gang, d.Plan.Assignments, d.Plan.Headroom, corehelpers.PodPriority(d.Pods()[0]), now)
		s.log(d)
		return s.Begin(now, d.Pod)
	case Place:
		return s.commitPlace(now, d)
	default:
		s.commitStart(now, d)
		if s.gangs.StateOf(d.Gang) == podgroup.Placing {
			return s.Begin(now, d.Pod)
		}
		return s.gate(d.Pod)
	}
}

func (s *State) commitStart(now time.Time, d Decision) {
	if !s.gangs.AwaitsPlan(d.Gang) {
		return
	}
	s.log(d)
	refusal := podgroup.Refusal{Shortfall: d.Shortfall, Holds: d.Respects, TriedReserving: d.Overdue}
	switch victims := d.Plan.Preemption; {
	case d.Action == Attempt:
		s.gangs.Begin(d.Gang, podgroup.Plan{Assignments: d.Plan.Assignments, Headroom: d.Plan.Headroom, Avoid: d.Avoided}, now)
		return
	case d.Shortfall == nil:
		s.gangs.Follow(d.Gang, d.Class, now)
		return
	case d.Action == Preempt:
		s.gangs.AwaitVictims(d.Gang, d.Plan.Assignments, d.Plan.Headroom, victims.Grace, len(victims.Pods)+len(victims.Gangs) > 0, now)
		s.gangs.Preempt(victims.Pods, victims.Gangs, preemptedBy("gang", d.Gang.String()), now)
	default:
		refusal.Holds = append(refusal.Holds, s.gangs.Reserve(d.Gang, capacity.Reservation{Assignments: d.Plan.Assignments, Headroom: d.Plan.Headroom, Usable: d.Plan.Usable}, now)...)
	}
	s.gangs.Refuse(d.Gang, d.Class, refusal, s.cycle.missed, now)
}

// commitPlace has a replacement woken with the gangs, so that none that is newer takes its capacity.
func (s *State) commitPlace(now time.Time, d Decision) Verdict {
	s.log(d)
	if d.Shortfall != nil && s.gangs.Lacks(d.Gang) {
		s.gangs.Refuse(d.Gang, "", podgroup.Refusal{Shortfall: d.Shortfall, Holds: d.Respects}, s.cycle.missed, now)
	}
	if d.Action != Preempt {
		return Verdict{}
	}
	s.gangs.Preempt(d.Plan.Preemption.Pods, d.Plan.Preemption.Gangs, preemptedBy("pod", d.Pod.Namespace+"/"+d.Pod.Name), now)
	return Verdict{Nominated: d.Plan.Assignments[d.Pod.UID].Node}
}

func (s *State) log(d Decision) { s.effects.Decisions = append(s.effects.Decisions, d) }

func preemptedBy(kind, name string) reason.Wait {
	return reason.Waitf(v1alpha1.ReasonPreempted, "preempted to make room for %s %s, which has a higher priority", kind, name)
}
