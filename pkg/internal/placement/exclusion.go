package placement

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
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
}

type anchor struct{ gang, key string }

// NewExclusion works out where a pod may not go.
func NewExclusion(pod *v1.Pod, reserved capacity.Reservations) Exclusion {
	if len(reserved) == 0 {
		return Exclusion{}
	}
	e := Exclusion{reserved: reserved, requests: capacity.Requests(pod), nodes: map[string]string{}, domains: map[string]map[string]string{}, anchors: map[anchor]capacity.Member{}}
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
		if e.requests[name] > 0 && e.requests[name] > freeOf(node, name)-amount {
			gang = reserved.For
		}
	}
	if gang == "" {
		return nil
	}
	return fwk.NewStatus(fwk.Unschedulable, reason.ReservedFor(gang)).WithPlugin(reservedPlugin)
}
