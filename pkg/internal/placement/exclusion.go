package placement

import (
	"context"
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
)

// reservedPlugin marks a refusal for the sake of a reservation among those of the real plugins.
const reservedPlugin = "reservations"

// Exclusion is where reservations keep one pod out: where it would take a member's amounts or host port, where
// either's anti-affinity would match the other, where it would count against a member's spread, or where it would draw
// a member's affinity away from the plan.
type Exclusion struct {
	reserved capacity.Reservations
	requests capacity.Resources
	// nodes and domains give the gang that the pod would keep out, the latter by topology key and value.
	nodes   map[string]string
	domains map[string]map[string]string
	// anchors gives, for each gang and topology key, the first member in the plan whose affinity would follow the pod.
	anchors map[anchor]capacity.Member
	// devices is nil for a pod that wants none.
	devices *deviceUse
}

// deviceUse finds the devices that a pod would take. An ordinary cycle checks many nodes at once.
type deviceUse struct {
	mu     sync.Mutex
	ledger *devices.Ledger
	demand *devices.Demand
}

// of is how many of a resource's devices the pod would take on a node, and how many are free. counted is false if the
// node does not have the resource from DRA.
func (u *deviceUse) of(node *v1.Node, name v1.ResourceName) (taken, free int64, counted bool) {
	if u == nil {
		return 0, 0, false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if free, counted = u.ledger.Free(node, name); counted {
		allocation, _ := u.ledger.Fit(u.demand, node)
		taken = u.ledger.Takes(allocation, node, name)
	}
	return taken, free, counted
}

type anchor struct{ gang, key string }

// Exclusion works out where a pod may not go in its own cycle.
func (p *Planner) Exclusion(ctx context.Context, pod *v1.Pod, reserved capacity.Reservations) (_ Exclusion, err error) {
	if len(reserved) == 0 {
		return Exclusion{}, nil
	}
	inventory := p.devices[pod.Spec.SchedulerName].NewInventory()
	var ledger *devices.Ledger
	demand := inventory.Demands([]*v1.Pod{pod})[pod.UID]
	if demand != nil {
		ledger, err = inventory.NewLedger(ctx)
	}
	return newExclusion(pod, reserved, ledger, demand), err
}

func newExclusion(pod *v1.Pod, reserved capacity.Reservations, ledger *devices.Ledger, demand *devices.Demand) Exclusion {
	if len(reserved) == 0 {
		return Exclusion{}
	}
	e := Exclusion{reserved: reserved, requests: capacity.Requests(pod), nodes: map[string]string{}, domains: map[string]map[string]string{}, anchors: map[anchor]capacity.Member{}}
	if demand != nil && ledger != nil {
		e.devices = &deviceUse{ledger: ledger, demand: demand}
	}
	ports, own := fwk.HostPortInfo{}, repulsions(pod)
	for _, port := range schedutil.GetHostPorts(pod) {
		ports.Add(port.HostIP, string(port.Protocol), port.HostPort)
	}
	for _, node := range slices.Sorted(maps.Keys(reserved)) {
		for _, member := range reserved[node].Members {
			if slices.ContainsFunc(schedutil.GetHostPorts(member.Pod), func(port v1.ContainerPort) bool {
				return ports.CheckConflict(port.HostIP, string(port.Protocol), port.HostPort)
			}) {
				e.nodes[node] = member.Of
			}
			e.repel(own, member.Pod, member)
			e.repel(append(repulsions(member.Pod), spreadTerms(member.Pod)...), pod, member)
			terms, _ := fwk.GetAffinityTerms(member.Pod, fwk.GetPodAffinityTerms(member.Pod.Spec.Affinity))
			for _, term := range terms {
				// A member that matches its own term may go anywhere only while no other pod does.
				a := anchor{member.Of, term.TopologyKey}
				if first, found := e.anchors[a]; (!found || member.Step < first.Step) && member.NodeLabels != nil && mayMatch(term, pod) && mayMatch(term, member.Pod) {
					e.anchors[a] = member
				}
			}
		}
	}
	return e
}

// repulsions is a pod's required anti-affinity. A term that does not parse fails the pod's own PreFilter.
func repulsions(pod *v1.Pod) []fwk.AffinityTerm {
	terms, _ := fwk.GetAffinityTerms(pod, fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity))
	return terms
}

// spreadTerms says of a pod's spread constraints whom they count, and where.
func spreadTerms(pod *v1.Pod) []fwk.AffinityTerm {
	var like []v1.PodAffinityTerm
	for _, c := range hardSpread(pod) {
		like = append(like, v1.PodAffinityTerm{TopologyKey: c.TopologyKey, LabelSelector: c.LabelSelector})
	}
	terms, _ := fwk.GetAffinityTerms(pod, like)
	return terms
}

// mayMatch takes a namespace selector to select every namespace, since their labels are not at hand.
func mayMatch(term fwk.AffinityTerm, pod *v1.Pod) bool {
	_, selectsNamespaces := term.NamespaceSelector.Requirements()
	return (selectsNamespaces || term.Namespaces.Has(pod.Namespace)) && term.Selector.Matches(labels.Set(pod.Labels))
}

func (e *Exclusion) repel(terms []fwk.AffinityTerm, other *v1.Pod, member capacity.Member) {
	for _, term := range terms {
		if value, labelled := member.NodeLabels[term.TopologyKey]; labelled && mayMatch(term, other) {
			if e.domains[term.TopologyKey] == nil {
				e.domains[term.TopologyKey] = map[string]string{}
			}
			e.domains[term.TopologyKey][value] = member.Of
		}
	}
}

// Check refuses a node on which the pod would keep a gang out.
func (e *Exclusion) Check(node fwk.NodeInfo) *fwk.Status {
	gang, reserved := e.nodes[node.Node().Name], e.reserved[node.Node().Name]
	for key, values := range e.domains {
		if value, labelled := node.Node().Labels[key]; labelled {
			gang = max(gang, values[value])
		}
	}
	for a, first := range e.anchors {
		if node.Node().Labels[a.key] != first.NodeLabels[a.key] {
			gang = max(gang, a.gang)
		}
	}
	for name, amount := range reserved.Resources {
		taken, free, counted := e.devices.of(node.Node(), name)
		if !counted {
			taken, free = e.requests[name], freeOf(node, name)
		}
		if taken > 0 && taken > free-amount {
			gang = reserved.For
		}
	}
	if gang == "" {
		return nil
	}
	return fwk.NewStatus(fwk.Unschedulable, reason.ReservedFor(gang)).WithPlugin(reservedPlugin)
}
