package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// countCapacity counts how many pods of each shape each node in its scope takes, with nothing placed and whatever a sibling could
// satisfy relaxed. Once a shape has far more than it needs, a node that takes one is taken to take all.
func (t *trial) countCapacity() {
	for _, p := range t.shapes {
		restore, total := p.relax(), 0
		p.capacity = make([]int, len(t.nodes))
		for _, node := range p.scope {
			if total <= 4*len(t.pods)+len(t.nodes) || t.ordered {
				p.capacity[node] = t.copies(p, node, len(p.pods))
			} else if t.fits(p, node) {
				p.capacity[node] = len(p.pods)
			}
			total += p.capacity[node]
		}
		restore()
	}
}

// countSteps is countCapacity for a shape that was placed until no node took it.
func (p *probe) countSteps(steps []step, nodes int) {
	p.capacity = make([]int, nodes)
	for _, st := range steps {
		p.capacity[st.node]++
	}
}

func (p *probe) capacityOf(nodes []int) (total int) {
	for _, node := range nodes {
		total += p.capacity[node]
	}
	return total
}

// mayFit is false if arithmetic shows that the shapes cannot do their part of a quorum on the nodes, even if all the
// pods of the other shapes are placed.
func (t *trial) mayFit(shapes []*probe, nodes []int) bool {
	share := t.minimums()
	for _, p := range t.shapes {
		if !slices.Contains(shapes, p) {
			share.take(p.set, len(p.pods))
		}
	}
	atBest := slices.Clone(share)
	for _, p := range shapes {
		atBest.take(p.set, min(len(p.pods), p.capacityOf(nodes)))
	}
	return atBest.met() && (len(shapes) == 1 || !slices.ContainsFunc(t.scarce(), func(name v1.ResourceName) bool {
		return t.exceeds(name, shapes, nodes, slices.Clone(share))
	}))
}

// exceeds reports whether the smallest pods that make up a share need more of a resource than the nodes have: in
// total, or in pieces, since a node with f free takes at most f/q of the pods that ask for q or more.
func (t *trial) exceeds(name v1.ResourceName, shapes []*probe, nodes []int, share deficit) bool {
	shapes = slices.SortedStableFunc(slices.Values(shapes), func(a, b *probe) int { return cmp.Compare(a.requests[name], b.requests[name]) })
	var needed float64
	for i, p := range shapes {
		if size := p.requests[name]; size > 0 && (i == 0 || size > shapes[i-1].requests[name]) {
			if pieces, _ := t.supply(name, shapes[i:], nodes, size); float64(share.total()) > pieces {
				return true
			}
		}
		n := min(len(p.pods), share.of(p.set))
		share.take(p.set, n)
		needed += float64(n) * float64(p.requests[name])
	}
	_, total := t.supply(name, shapes, nodes, 1)
	return needed > total
}

// supply sums up what is free on the nodes that take any of the shapes. Floats, since a sum can exceed an int64.
func (t *trial) supply(name v1.ResourceName, shapes []*probe, nodes []int, size int64) (pieces, total float64) {
	for _, node := range nodes {
		if slices.ContainsFunc(shapes, func(p *probe) bool { return p.capacity[node] > 0 }) {
			free := t.free(node, name)
			pieces, total = pieces+float64(free/size), total+float64(free)
		}
	}
	return pieces, total
}

// free is what the gang may take of a resource on a node.
func (t *trial) free(node int, name v1.ResourceName) int64 {
	return max(0, t.unrequested(node, name)-t.reservedAgainstAll()[t.name(node)].Resources[name])
}

// unrequested is what no pod has taken of a resource on a node, be it the node's own or a DRA driver's.
func (t *trial) unrequested(node int, name v1.ResourceName) int64 {
	if free, counted := t.devices.Free(t.nodes[node].Node(), name); counted {
		return free
	}
	return freeOf(t.view(node), name)
}
