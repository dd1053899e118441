package placement

import (
	"fmt"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// domainShortfall has a shortfall count by domain, so that capacity which is scattered wakes nobody.
type domainShortfall struct {
	tree    *topology.Tree
	request *topology.Request
	// all lists the domains of the level that binds. local is true if each member is confined to those.
	all   []*topology.Domain
	local bool
	// lacks is the least that arithmetic has found, and cause the rest of the message.
	lacks int
	cause reason.Wait
}

// shortfallByDomain has the numbers of the domain that takes most.
func (t *trial) shortfallByDomain() *shortfall {
	t.forgetRejections()
	t.countRoom()
	depth := t.Topology.Binding()
	best := t.candidatesAt(depth)[0]
	// Where no domain takes a pod, the refusals of all nodes say more than those of one.
	if best.takes == 0 && len(t.Topology.Placed) == 0 {
		best.Domain = t.topology.Root
	} else if i := slices.IndexFunc(t.groupSets, func(g *groupSet) bool { return g.depth == depth && len(g.within) > 0 }); i >= 0 {
		best.Domain = t.groupSets[i].within[0]
	}
	t.confine(best.Domain)
	placed := t.topology.inWholeSlices(t.arrange(nil))()
	t.undo(placed...)
	t.rejectBeside(placed)
	local := true
	for _, p := range t.shapes {
		p.capacity = make([]int, len(t.nodes))
		for _, node := range t.reachable(p.shape) {
			p.capacity[node] = p.room.pods[t.topology.Host(node).Index]
		}
		local = local && (p.cover.Required && depth == t.Topology.Required || p.cover.Preferred && t.Topology.Strict)
	}
	s := t.shortfall(placed)
	s.domains = &domainShortfall{tree: t.tree, request: t.Topology, all: domainsOrRoot(t.tree, depth), local: local, lacks: best.lacks, cause: t.explain()}
	s.describe(best.Domain, t.fitting(placed))
	s.lacked = s.lacking()
	if lack := t.lackOfMinResources(t.pool(best.Domain)); lack != nil && t.enough(placed) {
		s.why = lack.why
		s.why.Message += " in " + t.tree.Describe(best.Domain)
		// Any node counts towards minResources, also one that takes no member.
		s.causes, s.rough = s.causes.With(claimCauses...), true
		for _, sup := range s.shapes {
			sup.barred, sup.reach = sup.barred.Clear(), nil
		}
	}
	return s
}

func (s *shortfall) describe(d *topology.Domain, fitting int) {
	var where string
	request, levels := s.domains.request, s.domains.tree.Levels
	switch {
	case d.Depth > 0:
		where = " in " + s.domains.tree.Describe(d)
	case request.Binding() > 0:
		where = " in any " + levels.Noun(request.Binding())
	}
	if slice := request.Slice; slice.Depth > 0 {
		where += fmt.Sprintf(" with each %d in one %s", slice.Size, levels.Noun(slice.Depth))
	}
	s.why = s.domains.cause.Prefixf("%d of %d fit%s, ", fitting, s.minimums.total(), where)
}

// around lists the domains on which a node has a bearing.
func (s *domainShortfall) around(node string) []*topology.Domain {
	if d := s.tree.Named(node).Up(s.request.Binding()); s.local && d != nil {
		return []*topology.Domain{d}
	}
	return s.all
}

// bestOf finds the domain that leaves out the fewest pods, and how many at least.
func (s *shortfall) bestOf(domains []*topology.Domain) (best *topology.Domain, lacks int) {
	lacks = math.MaxInt
	atBest := make(deficit, len(s.minimums))
	for _, d := range domains {
		copy(atBest, s.minimums)
		for _, sup := range s.shapes {
			atBest.take(sup.set, min(sup.count, sup.room.usable[homeOf(s.domains.request, sup.cover, d).Index]))
		}
		if atBest.total() < lacks {
			best, lacks = d, atBest.total()
		}
	}
	return best, lacks
}

// comeCloser takes a domain that has come closer than any before. Arithmetic has its number only for one shape that lacks amounts.
func (s *shortfall) comeCloser(d *topology.Domain, lacks int) capacity.Hint {
	if lacks >= s.domains.lacks || s.rough || len(s.shapes) > 1 {
		return capacity.Unchanged
	}
	s.domains.lacks = lacks
	s.describe(d, s.minimums.total()-lacks)
	return capacity.Restated
}
