package placement

import (
	"math"

	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// room is, by the index of each domain, at least how many pods of a shape it takes.
type room struct {
	tree *topology.Tree
	// usable leaves out what is too little for a slice. A slice has each pods, which is 1 where a part of one may do.
	pods, usable []int
	sliceDepth   topology.Depth
	each         int
	// byAmounts is true if dividing what is free gives the number of pods that a feasible node takes.
	byAmounts bool
}

func (r *room) add(host *topology.Domain, delta int) {
	usable := delta
	for d := host; d != nil; d = d.Parent {
		before := r.pods[d.Index]
		if r.pods[d.Index] += delta; d.Depth == r.sliceDepth {
			usable = (r.pods[d.Index]/r.each - before/r.each) * r.each
		}
		r.usable[d.Index] += usable
	}
}

// countRoom is for a trial with nothing placed. It takes one Filter run for each node if arithmetic gives what the
// Filters do on the roomiest, and else one for each pod.
func (t *trial) countRoom() {
	for _, p := range t.shapes {
		if roomiest := t.countRoomOf(p, p.devices == nil); p.room.byAmounts {
			pods := p.room.pods[t.topology.Host(roomiest).Index]
			if t.tryCopies(p, roomiest, min(pods+1, len(t.pods))) != min(pods, len(t.pods)) {
				t.countRoomOf(p, false)
			}
		}
	}
}

func (t *trial) countRoomOf(p *probe, byAmounts bool) (roomiest int) {
	tree, most := t.topology.Tree, 0
	p.room = &room{tree: tree, pods: make([]int, tree.Size), usable: make([]int, tree.Size), each: 1, byAmounts: byAmounts}
	if g := p.slices; g != nil && t.Min() == len(t.pods) {
		p.room.sliceDepth, p.room.each = g.depth, g.each[p.shape]
	}
	for _, node := range t.reachable(p.shape) {
		pods := t.roomOn(p, node)
		if p.room.add(tree.Host(node), pods); pods > most {
			roomiest, most = node, pods
		}
	}
	return roomiest
}

// tryCopies is copies with whatever a sibling could satisfy relaxed, and wherever the siblings are.
func (t *trial) tryCopies(p *probe, node, most int) int {
	defer t.topology.in(byLabels)()
	defer p.relax()()
	return t.copies(p, node, most)
}

// roomOn is how many more pods of a shape a node takes.
func (t *trial) roomOn(p *probe, node int) int {
	if !p.room.byAmounts {
		return t.tryCopies(p, node, len(t.pods))
	}
	if t.tryCopies(p, node, 1) == 0 {
		return 0
	}
	pods := int64(math.MaxInt16)
	for name, amount := range p.requests {
		// The Filters ignore a resource of which a feasible node has too little.
		if free := t.free(node, name); amount > 0 && free >= amount {
			pods = min(pods, free/amount)
		}
	}
	return int(pods)
}

// roomLeft is a domain's room beside what is placed, in whole slices.
func (t *trial) roomLeft(p *probe, d *topology.Domain) (pods int) {
	switch {
	case d.Depth == t.topology.Levels.Host() && t.topology.has(d):
		pods = t.roomOn(p, d.Nodes[0])
	case d.Depth == t.topology.Levels.Host():
		pods = p.room.pods[d.Index]
	}
	for _, child := range d.Children {
		pods += t.roomLeft(p, child)
	}
	if g := p.slices; g != nil && g.depth == d.Depth {
		// A slice that is begun can be finished.
		each, placed := g.each[p.shape], t.topology.placed[p.shape][d.Index]
		pods = max(0, (placed+pods)/each*each-placed)
	}
	return pods
}
