package placement

import (
	"math/rand/v2"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// searchBudget is how many Filter runs the exhaustive searches of one plan may spend.
const searchBudget = 20000

// search tries every placement, depth first. Nodes of one kind that hold the same pods are one choice, and a placement
// that was reached in another order, or on other such nodes, is not tried again.
type search struct {
	*trial
	// groups lists the choices, and byHash finds them by their nodes' kind and pods.
	groups []*group
	byHash map[uint64]*group
	// state is a hash of the placement that no swap of like nodes changes.
	state   uint64
	seen    sets.Set[uint64]
	placed  []step
	deficit deficit
}

type group struct {
	hash  uint64
	nodes []int
}

// mix spreads a number over all 64 bits, so that sums of such numbers do not collide.
func mix(n uint64) uint64 { return rand.NewPCG(n, n).Uint64() }

// search leaves a quorum placed, or nothing.
func (t *trial) search() ([]step, plan.Outcome) {
	s := &search{trial: t, byHash: map[uint64]*group{}, seen: sets.New[uint64](), deficit: t.minimums()}
	for node, kind := range t.kinds() {
		if kind > 0 {
			s.join(mix(uint64(kind)), node)
		}
	}
	switch {
	case s.from(0):
		return s.placed, plan.Fits
	case t.budget > 0:
		return nil, plan.NoFit
	default:
		return nil, plan.Unknown
	}
}

func (s *search) join(hash uint64, node int) *group {
	if s.byHash[hash] == nil {
		s.byHash[hash] = &group{hash: hash}
		s.groups = append(s.groups, s.byHash[hash])
	}
	g := s.byHash[hash]
	g.nodes = append(g.nodes, node)
	return g
}

// from places the rest. Where order does not matter, the shapes before the given one get no further pod.
func (s *search) from(first int) bool {
	if s.deficit.met() {
		return true
	}
	for i := first; i < len(s.shapes) && s.canFinish(i); i++ {
		// A surplus pod is of use only if another can follow it.
		if p := s.shapes[i]; p.left() == 0 || s.deficit.of(p.set) == 0 && !s.ordered {
			continue
		}
		for _, g := range slices.Backward(s.groups) {
			if s.budget > 0 && s.err == nil && len(g.nodes) > 0 && s.try(i, g) {
				return true
			}
		}
	}
	return false
}

// canFinish reports whether enough pods are left without the shapes before the given one.
func (s *search) canFinish(first int) bool {
	left := slices.Clone(s.deficit)
	for _, p := range s.shapes[first:] {
		left.take(p.set, p.left())
	}
	return s.ordered || left.met()
}

// try puts a pod on one of a group's nodes, and goes on from there.
func (s *search) try(shape int, g *group) bool {
	p, node, hash := s.shapes[shape], g.nodes[len(g.nodes)-1], g.hash+mix(^uint64(shape))
	before, after := s.state, s.state+mix(hash)-mix(g.hash)
	if p.capacity[node] == 0 || s.seen.Has(after) {
		return false
	}
	if s.budget--; !s.fits(p, node) {
		return false
	}
	s.seen.Insert(after)
	g.nodes, s.state, s.placed = g.nodes[:len(g.nodes)-1], after, append(s.placed, s.place(p, node))
	joined := s.join(hash, node)
	s.deficit.take(p.set, 1)
	if s.ordered {
		shape = 0
	}
	if s.from(shape) {
		return true
	}
	s.deficit.take(p.set, -1)
	s.undo(s.placed[len(s.placed)-1])
	joined.nodes, g.nodes = joined.nodes[:len(joined.nodes)-1], append(g.nodes, node)
	s.state, s.placed = before, s.placed[:len(s.placed)-1]
	return false
}
