package placement

import (
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// Causes implements capacity.Shortfall.
func (s *shortfall) Causes() capacity.Causes {
	if s.devices != nil {
		return s.causes.With(capacity.DevicesChanged) | capacity.OnANode
	}
	return s.causes | capacity.OnANode
}

// Observe implements capacity.Shortfall.
func (s *shortfall) Observe(change capacity.Change) capacity.Hint {
	hint := capacity.Unchanged
	switch {
	case s.devices.Ends(change.Freed):
		hint = capacity.Likely
	case s.causes.Has(change.Cause) && s.interest.includes(change) && (change.Cause != capacity.PodBound || anyMatches(s.selectors, change.Pod)):
		hint = capacity.Possible
	}
	// A node that is new, or has other labels, is in domains that the arithmetic does not know.
	unknown := change.Node != "" && s.domains != nil && (change.Cause == capacity.NodeChanged || s.domains.tree.Named(change.Node) == nil)
	if unknown {
		hint = max(hint, capacity.Possible)
	}
	switch s.beyond = max(s.beyond, hint); {
	case change.Node == "" || unknown:
		return hint
	case s.totals != nil:
		return max(hint, s.totals.observe(change, s.reserved))
	default:
		return max(hint, s.observeNode(change))
	}
}

func (s *shortfall) observeNode(change capacity.Change) capacity.Hint {
	differs, opened := false, false
	for _, sup := range s.shapes {
		if change.Cause == capacity.NodeChanged {
			sup.barred.Delete(change.Node)
		}
		copies := sup.copies(change.Node, change.Free)
		differs, opened = differs || copies != sup.byNode[change.Node], opened || copies > 0
	}
	if !differs && !opened {
		return capacity.Unchanged
	}
	_, before := s.lackingAround(change.Node)
	for _, sup := range s.shapes {
		sup.setCopies(change.Node, sup.copies(change.Node, change.Free))
	}
	best, after := s.lackingAround(change.Node)
	if opened && (after == 0 || after < before) {
		s.hopes.Insert(change.Node)
	}
	switch {
	case before > 0 && after == 0 && !s.rough:
		return capacity.Likely
	case opened && after == 0:
		return capacity.Possible
	case s.domains != nil:
		return s.comeCloser(best, after)
	case after < before:
		return capacity.Closer
	default:
		return capacity.Unchanged
	}
}

// Recount implements capacity.Shortfall.
func (s *shortfall) Recount(now capacity.Present) capacity.Hint {
	// With more than amounts in the way, the plan's counts say nothing of what a reservation has kept from it.
	if s.rough && now.Released {
		s.beyond = max(s.beyond, capacity.Possible)
	}
	var hint capacity.Hint
	if s.totals != nil {
		hint = s.totals.recount(s.reserved, now)
	} else {
		hint = s.recountNodes(now)
	}
	s.reserved = now.Reserved
	if now.Released && len(s.why.ReservedFor()) > 0 {
		s.beyond = max(s.beyond, capacity.Closer)
	}
	return max(hint, s.beyond)
}

// mostHopes is how many nodes are worth counting again for each gang that starts. A plan stops once it has found enough.
const mostHopes = 100

// recountNodes looks first at the nodes that have promised something, and only if those are enough at the others.
func (s *shortfall) recountNodes(now capacity.Present) capacity.Hint {
	if len(s.hopes) > mostHopes && s.lacking() == 0 {
		return capacity.Likely
	}
	for node := range s.reserved {
		s.hopes.Insert(node)
	}
	if now.Released {
		for node := range s.keptOut {
			s.hopes.Insert(node)
		}
		clear(s.keptOut)
	}
	opened := false
	for _, sup := range s.shapes {
		sup.reserved = now.Reserved
		for node := range s.hopes {
			if s.domains == nil || s.domains.tree.Named(node) != nil {
				sup.setCopies(node, sup.copies(node, now.Free(node)))
				opened = opened || sup.byNode[node] > 0
			}
		}
	}
	if opened && s.lacking() == 0 {
		for _, sup := range s.shapes {
			for node, copies := range sup.byNode {
				sup.setCopies(node, min(copies, sup.copies(node, now.Free(node))))
			}
		}
	}
	lacks := s.lacking()
	if opened && lacks == 0 {
		return capacity.Likely
	}
	clear(s.hopes)
	switch {
	case lacks > s.lacked && s.rough:
		return capacity.Possible // it may do as well with nodes that its own members had ruled out
	case lacks != s.lacked:
		return capacity.Closer
	default:
		return capacity.Unchanged
	}
}

// lacking is how many pods at least still find no place.
func (s *shortfall) lacking() int {
	if s.domains != nil {
		_, lacks := s.bestOf(s.domains.all)
		return lacks
	}
	var room [4]int // so that the usual few sets need no allocation
	atBest := append(deficit(room[:0]), s.minimums...)
	for _, sup := range s.shapes {
		atBest.take(sup.set, min(sup.count, sup.total))
	}
	return atBest.total()
}

// lackingAround is the same. With a topology it is that in the best of the domains on which a node has a bearing.
func (s *shortfall) lackingAround(node string) (*topology.Domain, int) {
	if s.domains != nil {
		return s.bestOf(s.domains.around(node))
	}
	return nil, s.lacking()
}
