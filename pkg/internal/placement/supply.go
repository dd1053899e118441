package placement

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// supply is an upper bound on how many pods of one shape fit.
type supply struct {
	set, count int
	// requests holds only the resources that a Filter found lacking: any other may be one that it ignores.
	requests []request
	reserved capacity.Reservations
	byNode   map[string]int
	total    int
	// barred are the nodes that no departure opens, such as tainted ones.
	barred sets.Set[string]
	// reach holds the only nodes that may reach its volumes, or is nil.
	reach sets.Set[string]
	// room follows byNode if there is a topology, which asks cover of the shape.
	room  *room
	cover topology.Cover
}

type request struct {
	name   v1.ResourceName
	amount int64
}

// supplyOf has the capacity that the trial has counted.
func (t *trial) supplyOf(p *probe, scarce []v1.ResourceName) *supply {
	sup := &supply{room: p.room, cover: p.cover, set: p.set, count: len(p.pods), reserved: t.reservedAgainst(p.shape), byNode: map[string]int{}, barred: sets.New[string]()}
	for _, name := range scarce {
		if p.requests[name] > 0 {
			sup.requests = append(sup.requests, request{name, p.requests[name]})
		}
	}
	if p.reach != nil {
		sup.reach = sets.New[string]()
	}
	for _, node := range t.reachable(p.shape) {
		if sup.reach != nil {
			sup.reach.Insert(t.name(node))
		}
		if n := p.capacity[node]; n > 0 {
			sup.byNode[t.name(node)], sup.total = n, sup.total+n
		}
	}
	return sup
}

func (s *supply) bars(node string) bool {
	return s.barred.Has(node) || s.reach != nil && !s.reach.Has(node)
}

// copies is how many of the pods a node takes at most, with so much free.
func (s *supply) copies(node string, free capacity.Resources) int {
	copies, reserved := int64(s.count), s.reserved[node].Resources
	for _, r := range s.requests {
		copies = min(copies, max(0, free[r.name]-reserved[r.name])/r.amount)
	}
	if copies == 0 || s.bars(node) {
		return 0
	}
	return int(copies)
}

func (s *supply) setCopies(node string, copies int) {
	more := copies - s.byNode[node]
	if more == 0 {
		return
	}
	if s.room != nil {
		s.room.add(s.room.tree.Named(node), more)
	}
	s.total += more
	if s.byNode[node] = copies; copies == 0 {
		delete(s.byNode, node)
	}
}
