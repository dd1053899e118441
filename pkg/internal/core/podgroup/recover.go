package podgroup

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// maxStandIns bounds the work that one PodGroup with a huge minMember can cause.
const maxStandIns = 10000

// Admitted lists the gangs that have started, in the order of the queue.
func (m *Manager) Admitted() (keys []Key) {
	for key, g := range m.gangs {
		if g.state == Admitted {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b Key) int { return m.gangs[a].order().Compare(m.gangs[b].order()) })
	return keys
}

// Lost asks for what an earlier process had reserved for an admitted gang: the capacity of the members that it did not
// get to bind, or the headroom for a driver's later pods. A member that does not exist has a bound one stand in for it.
// until is how long that may be kept, and zero if nothing is lost.
func (m *Manager) Lost(key Key, now time.Time) (_ plan.Request, until time.Time) {
	g := m.gangs[key]
	if g == nil || g.state != Admitted || g.alive() == 0 || g.missing() > g.waiting()+maxStandIns {
		return plan.Request{}, time.Time{}
	}
	if !g.whole && g.missing() > 0 {
		// Each member that exists gets what fits. For others that is worth it only if the gang can then be whole.
		lost, like := plan.PodSet{Pods: g.replacements(), Min: 1}, g.at(stage.alive)[0].pod
		for len(lost.Pods) < g.missing() {
			lost.Pods, lost.Min = append(lost.Pods, standIn(like, len(lost.Pods))), g.missing()
		}
		lost.Pods = lost.Pods[:g.missing()]
		return plan.Request{PodSets: []plan.PodSet{lost}, Insist: true}, now.Add(m.timeout(g))
	}
	if g.spec.MinMember != 1 || len(g.spec.MinResources) == 0 || !now.Before(g.admittedAt.Add(m.timeout(g))) {
		return plan.Request{}, time.Time{}
	}
	var started plan.PodSet
	for i, mem := range g.at(stage.alive) {
		started.Pods = append(started.Pods, standIn(mem.pod, i))
	}
	return plan.Request{PodSets: []plan.PodSet{started}, MinResources: g.spec.MinResources}, g.admittedAt.Add(m.timeout(g))
}

// replacements lists the members that wait, first those that their roles lack.
func (g *queuedPodGroup) replacements() []*v1.Pod {
	var lacked, others []*v1.Pod
	taken := map[*roleCount]int{}
	for _, mem := range g.at(stage.waits) {
		if r := mem.role; r != nil && r.placed()+taken[r] < g.neededOf(r) {
			lacked, taken[r] = append(lacked, mem.pod), taken[r]+1
		} else {
			others = append(others, mem.pod)
		}
	}
	return append(lacked, others...)
}

func standIn(like *v1.Pod, n int) *v1.Pod {
	pod := *like
	pod.UID, pod.Spec.NodeName = types.UID(fmt.Sprintf("%s-%d", like.UID, n)), ""
	pod.Labels = topology.WithoutRank(like)
	return &pod
}
