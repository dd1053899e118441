package podgroup

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Standings says what pods on nodes are to a preemptor of the given gang, which is empty for a plain pod. It leaves out
// the preemptor's own members, those of an attempt, and pods that cannot be deleted.
func (m *Manager) Standings(pods []*v1.Pod, preemptor Key) plan.Victims {
	victims, leaving, leavingRole := make(plan.Victims, len(pods)), map[*queuedPodGroup]int{}, map[*roleCount]int{}
	for uid := range m.beingPreempted {
		if mem := m.members[uid]; mem != nil && mem.stage.placed() {
			leaving[mem.gang]++
			leavingRole[mem.role]++
		}
	}
	for _, pod := range pods {
		switch mem := m.members[pod.UID]; {
		case pod.DeletionTimestamp == nil && m.undeletable.Has(pod.UID):
		case m.Leaving(pod):
			victims[pod.UID] = plan.Standing{Leaving: true}
		case !m.IsMember(pod.UID):
			victims[pod.UID] = plan.Standing{}
		case mem.gang.key != preemptor && mem.stage.placed():
			size := mem.gang.placed() - leaving[mem.gang]
			standing := plan.Standing{Gang: mem.gang.key, Size: size, Surplus: max(0, size-mem.gang.needed())}
			if r := mem.role; r != nil {
				standing.Role, standing.RoleSurplus = r.Name, max(0, r.placed()-leavingRole[r]-mem.gang.neededOf(r))
			}
			victims[pod.UID] = standing
		}
	}
	return victims
}

// Leaving reports whether a pod terminates, or its eviction is decided and has not been refused.
func (m *Manager) Leaving(pod *v1.Pod) bool {
	mem := m.members[pod.UID]
	return pod.DeletionTimestamp != nil || !m.undeletable.Has(pod.UID) && (m.beingPreempted.Has(pod.UID) || mem != nil && mem.victim)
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
			g.requeue.storeBy = now.Add(storePatience)
			m.settle(g, now)
		}
	}
}

// LowestPriority is that of the members of all gangs that are placed, and of those that have a node in an attempt. Either
// is the ceiling if that is lower.
func (m *Manager) LowestPriority(ceiling int64) (placed, inAttempts int64) {
	lowest := func(counts map[int32]int) int64 {
		found := ceiling
		for priority := range counts {
			found = min(found, int64(priority))
		}
		return found
	}
	return lowest(m.placed), lowest(m.inAttempts)
}

// refusalLasts is how long a refused deletion is taken to be refused again.
const refusalLasts = 10 * time.Minute

// SetUndeletable takes a victim out of the running for a while, since the API server refuses to delete it. It reports
// whether that is news.
func (m *Manager) SetUndeletable(uid types.UID, now time.Time) bool {
	chosen := m.beingPreempted.Has(uid) || m.members[uid] != nil && m.members[uid].victim
	if !chosen || m.undeletable.Has(uid) {
		return false
	}
	m.beingPreempted.Delete(uid)
	m.undeletable.Set(uid, now.Add(refusalLasts))
	return true
}
