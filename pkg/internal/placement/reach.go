package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"

	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

var outOfReach = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, string(volumebinding.ErrReasonNodeConflict)).WithPlugin(names.VolumeBinding)

// findReach looks up the nodes that may reach each shape's bound volumes. Members with local volumes have a shape each,
// and would otherwise each be tried on all nodes.
func (p *problem) findReach() {
	for _, s := range p.shapes {
		for _, affinity := range s.volumes.NodeAffinities() {
			if nodes, known := p.mayMatchTerms(affinity.NodeSelectorTerms); known && (s.reach == nil || len(nodes) < len(s.reach)) {
				s.reach = nodes
			}
		}
	}
}

// mayMatchTerms lists, in order, the nodes that have a label which one of the terms asks for. It reports false if a term
// asks for none.
func (p *problem) mayMatchTerms(terms []v1.NodeSelectorTerm) ([]int, bool) {
	all := []int{}
	for _, term := range terms {
		var fewest []int
		for _, r := range term.MatchExpressions {
			if r.Operator != v1.NodeSelectorOpIn {
				continue
			}
			own := []int{}
			for _, value := range r.Values {
				own = append(own, p.nodesBy(r.Key)[value]...)
			}
			if fewest == nil || len(own) < len(fewest) {
				fewest = own
			}
		}
		if fewest == nil {
			return nil, false
		}
		all = append(all, fewest...)
	}
	slices.Sort(all)
	return slices.Compact(all), true
}

// reaches is false for a node that the shape's volumes are known to rule out.
func (s *shape) reaches(node int) bool {
	_, found := slices.BinarySearch(s.reach, node)
	return found || s.reach == nil
}

// reachable lists the nodes that they do not rule out.
func (t *trial) reachable(s *shape) []int {
	if s.reach == nil {
		return t.all
	}
	return s.reach
}

// addOutOfReach counts the nodes in which one of some shapes is to go, and that its volumes rule out.
func (t *trial) addOutOfReach(r refusals, shapes []*probe) {
	type counts struct {
		shapes   int
		reaching map[int]int
	}
	byHome := map[*topology.Domain]*counts{}
	for _, p := range shapes {
		if p.reach == nil {
			continue
		}
		c := cmp.Or(byHome[p.home], &counts{reaching: map[int]int{}})
		byHome[p.home], c.shapes = c, c.shapes+1
		for _, node := range p.reach {
			c.reaching[node]++
		}
	}
	for home, c := range byHome {
		nodes := t.all
		if home != nil {
			nodes = home.Nodes
		}
		for _, node := range nodes {
			if c.reaching[node] < c.shapes {
				r.add(node, outOfReach)
			}
		}
	}
}
