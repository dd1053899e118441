package podgroup

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Gang is what the other parts need to know of one. That of a gang which does not exist is Missing.
type Gang struct {
	ID    subject.ID
	State State
	Order plan.Order
	// Revision changes whenever what a plan has found of the gang no longer holds.
	Revision uint64
	// Started is true while a member is alive or binding, and Lacks if the gang then has fewer than minMember.
	Started, Lacks bool
	// Unfit is true while its members say that it has not started for lack of nodes.
	Unfit      bool
	AdmittedAt time.Time
	// Quorum of the Waiting members must start together.
	Quorum, Waiting int
	// Roles has the same for each role.
	Roles []role.Need
	// AwaitsPreferred is true while it declines anything wider than the level that it prefers.
	AwaitsPreferred bool
	// Timeout is how long an attempt may take, and Avoid holds the nodes that the present one does without.
	Timeout time.Duration
	Avoid   sets.Set[string]
}

// Get describes a gang as it is now.
func (m *Manager) Get(key Key) Gang {
	g := m.gangs[key]
	if g == nil {
		return Gang{State: Missing, Order: plan.Order{Gang: key}}
	}
	out := Gang{ID: g.id(), State: g.state, Order: g.order(), Revision: g.revision, Started: g.admitted, AdmittedAt: g.admittedAt, Waiting: g.waiting(), Timeout: m.timeout(g)}
	out.AwaitsPreferred = g.awaitsPreferred
	if g.spec != nil {
		out.Quorum, out.Lacks = g.quorum(), g.state == Admitted && g.missing() > 0
	}
	for _, r := range g.roles {
		out.Roles = append(out.Roles, role.Need{Minimum: role.Minimum{Name: r.Name, Min: g.quorumOf(r)}, Waiting: r.waiting()})
	}
	out.Unfit = g.state == Unschedulable && g.blocked.Capacity.Reason == v1alpha1.ReasonUnschedulable ||
		g.state == BackingOff && g.failure.cause.Reason == v1alpha1.ReasonUnschedulable
	if g.attempt != nil {
		out.Avoid = g.attempt.avoid
	}
	return out
}

// Quorum is what a plan must place for a gang that has not started.
func (m *Manager) Quorum(key Key) plan.Request {
	g := m.gangs[key]
	var minimums role.Minimums
	for _, r := range g.roles {
		minimums = append(minimums, role.Minimum{Name: r.Name, Min: g.quorumOf(r)})
	}
	request := plan.ByRole(g.waitingPods(), g.quorum(), minimums)
	request.Topology, request.Insist = m.Topology(key), g.failure.count > 0 || g.failure.waitlisted > 0
	request.Rollbacks = g.failure.rollbacks
	// minResources describes the whole gang, not the rest of one that is partly done.
	if g.quorum() == g.spec.MinMember {
		request.MinResources = g.spec.MinResources
	}
	return request
}

// Represent makes a member the one that is woken for its gang's plans. It returns the gang's Quorum, and the sets of
// nodes to do without if the gang then fits, in the order to try them.
func (m *Manager) Represent(uid types.UID) (request plan.Request, avoid []sets.Set[string]) {
	g := m.members[uid].gang
	g.representative, request = m.members[uid], m.Quorum(g.key)
	// Ordinary cycles may have found that the gang does not fit without them, where no plan could.
	if !request.Insist {
		avoid = g.requeue.avoidances()
	}
	return request, avoid
}

// Waits reports whether a pod is a member that could be given a node.
func (m *Manager) Waits(uid types.UID) bool {
	return m.members[uid] != nil && m.members[uid].stage.waits()
}

func (g *queuedPodGroup) waitingPods() []*v1.Pod { return podsOf(g.at(stage.waits)) }

func podsOf(members []*member) []*v1.Pod {
	pods := make([]*v1.Pod, len(members))
	for i, mem := range members {
		pods[i] = mem.pod
	}
	return pods
}

// Placed holds the members of a gang that have nodes, as those created with one do before it starts.
func (m *Manager) Placed(key Key) sets.Set[types.UID] {
	g := m.gangs[key]
	if g == nil || g.placed() == 0 {
		return nil
	}
	uids := sets.New[types.UID]()
	for _, mem := range g.at(stage.placed) {
		uids.Insert(mem.pod.UID)
	}
	return uids
}
