package podgroup

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Standing says what a pod on a node is to a preemptor of the given gang, which is empty for a plain pod.
func (m *Manager) Standing(pod *v1.Pod, preemptor Key) capacity.Standing {
	mem := m.members[pod.UID]
	switch {
	case m.beingPreempted.Has(pod.UID) || mem != nil && mem.victim:
		return capacity.Standing{Leaving: true}
	case mem == nil || mem.stage == leftover || mem.gang.spec == nil:
		return capacity.Standing{}
	case mem.gang.key == preemptor || !mem.stage.placed():
		return capacity.Standing{Protected: true}
	}
	g := mem.gang
	size := g.placed()
	for uid := range m.beingPreempted {
		if other := g.members[uid]; other != nil && other.stage.placed() {
			size--
		}
	}
	quorum := g.spec.MinMember - g.credit.total()
	if g.spec.Total > 0 {
		quorum = g.quorum()
	}
	return capacity.Standing{Gang: g.key, Size: size, Surplus: max(0, size-max(quorum, 0))}
}

// IsMember reports whether a pod is in a gang, so that it may not be preempted on its own.
func (m *Manager) IsMember(uid types.UID) bool {
	mem := m.members[uid]
	return mem != nil && mem.stage != leftover && mem.gang.spec != nil
}

// Preempt evicts pods and whole gangs. A gang keeps its timestamp, and its recreated pods are a new attempt.
func (m *Manager) Preempt(pods []*v1.Pod, gangs []Key, cause reason.Wait, now time.Time) {
	for _, pod := range pods {
		m.beingPreempted.Insert(pod.UID)
		m.totals.PreemptedPods++
	}
	if len(pods) > 0 {
		m.effects.Evict = append(m.effects.Evict, Eviction{Pods: pods, Cause: cause, First: true})
	}
	for _, key := range gangs {
		if g := m.gangs[key]; g != nil && g.spec != nil {
			m.totals.PreemptedGangs++
			m.totals.PreemptedPods += g.placed()
			m.evict(g, cause)
			m.settle(g, now)
		}
	}
}

// AwaitVictims keeps the room that preemption frees for a gang that has just been refused, until its victims have
// had their grace and the gang its attempt. It reports false, and the caller must evict nobody, if the gang has changed.
// Victims that outstay that time get the gang no second hold.
func (m *Manager) AwaitVictims(key Key, assignments capacity.Assignments, spare capacity.ByNode, grace time.Duration, newVictims bool, now time.Time) bool {
	g := m.awaitingPlan(key)
	if g == nil {
		return false
	}
	if newVictims || g.victimsDue.IsZero() {
		g.victimsDue = now.Add(grace + max(m.timeout(g), time.Minute))
	}
	if now.Before(g.victimsDue) {
		m.setHolds(g, holds{kind: forPreemption, assignments: assignments, spare: spare, until: g.victimsDue, priority: g.priority()})
	}
	return true
}

// AnyPlacedBelow reports whether a member of any gang has a node and a lower priority.
func (m *Manager) AnyPlacedBelow(priority int32) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.placed)), func(p int32) bool { return p < priority })
}
