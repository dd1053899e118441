package podgroup

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// prefersUntil is the end of topology-wait-seconds, or zero.
func (g *queuedPodGroup) prefersUntil() time.Time {
	if g.topology.Wait == 0 {
		return time.Time{}
	}
	return g.timestamp.Add(g.topology.Wait)
}

// followPreference forgets the plan of a gang whose wait for its preferred level is over.
func (m *Manager) followPreference(g *queuedPodGroup, now time.Time) {
	before := g.awaitsPreferred
	if g.awaitsPreferred = now.Before(g.prefersUntil()); before && !g.awaitsPreferred && g.attempt == nil && !g.admitted {
		m.outdate(g)
	}
}

// Topology is what a gang asks of it, with the members that have nodes. It is nil if the gang asks nothing.
func (m *Manager) Topology(key Key) *topology.Request {
	g := m.gangs[key]
	if g == nil || g.topology == (topology.Constraint{}) {
		return nil
	}
	request := &topology.Request{Constraint: g.topology, Levels: m.config.Levels, Annotations: g.spec.Annotations}
	for _, mem := range g.at(func(s stage) bool { return s.placed() || s == assumed || s == leftover }) {
		if mem.stage != leftover || g.countsLeftover(mem) {
			request.Placed = append(request.Placed, topology.Member{Pod: mem.pod, Node: cmp.Or(mem.pod.Spec.NodeName, mem.node)})
		}
	}
	return request
}

// Further is what a plan must place for a further member of an admitted gang. Its node may fix a domain for others, so the
// first set has those of them too that the gang cannot do without. The second has the rest, and stand-ins for any to come.
func (m *Manager) Further(pod *v1.Pod, asked *topology.Request) plan.Request {
	g, cover := m.members[pod.UID].gang, asked.Covers(pod)
	companions, vacant, whole := asked.Companions(pod, g.replacements())
	needed := 0
	if m.Replaces(pod.UID) && (cover.Required || cover.Sliced) {
		needed = min(len(companions), g.missing()-1)
	}
	rest := slices.Clone(companions[needed:])
	for i := 0; i < min(g.missing()-g.waiting(), maxStandIns) && (i < vacant || whole); i++ {
		if rest = append(rest, standIn(pod, i)); i < vacant {
			rest[len(rest)-1].Labels = pod.Labels
		}
	}
	return plan.Request{Topology: asked, PodSets: []plan.PodSet{{Pods: append([]*v1.Pod{pod}, companions[:needed]...), Min: 1 + needed}, {Pods: rest}}}
}
