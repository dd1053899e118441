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
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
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

// Splits has a notice for each gang that a node's new labels leave in several domains, unless it has had one.
func (m *Manager) Splits(node string, nodes []*v1.Node) (notices []Notice) {
	var tree *topology.Tree
	for key, g := range m.gangs {
		if g.topology == (topology.Constraint{}) || !g.admitted || g.warnedOfSplit {
			continue
		}
		request := m.Topology(key)
		if !slices.ContainsFunc(request.Placed, func(member topology.Member) bool { return member.Node == node }) {
			continue
		}
		if tree == nil {
			tree = topology.NewTree(m.config.Levels, nodes)
		}
		if group, split := request.Split(tree); split {
			g.warnedOfSplit, notices = true, append(notices, Notice{ID: g.id(), Owners: podstate.Controllers(group.Pods), Wait: reason.Waitf(v1alpha1.ReasonDomainSplit,
				"node %s has other labels, so members of gang %s that must be together are not; nobody is evicted, and new members go to %s", node, key.Name, tree.Describe(group.Within[0]))})
		}
	}
	return notices
}
