package placement

import (
	"cmp"
	"iter"
	"math"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// solveByDomain is solve for pods with a topology. It tries the preferred level, and then each wider one up to the level
// that binds. Pods that join placed members go near those instead.
func (t *trial) solveByDomain() ([]step, plan.Outcome) {
	t.countRoom()
	arrange := t.arrange(t.distances())
	joins := slices.ContainsFunc(t.Topology.Placed, func(member topology.Member) bool { return t.Topology.Covers(member.Pod).Preferred })
	for depth := t.Topology.Preferred; depth > t.Topology.Binding() && !joins; depth-- {
		if placed, outcome := t.solveAt(depth, arrange, nil); outcome == plan.Fits {
			return placed, outcome
		}
		t.budget = searchBudget
	}
	return t.solveAt(t.Topology.Binding(), arrange, nil)
}

// solveInOneDomain is solve with a topology, for a trial in which pods were taken away. Nobody gives way to a preference.
func (t *trial) solveInOneDomain(method func() []step, price func([]step) int) ([]step, plan.Outcome) {
	t.countRoom()
	return t.solveAt(t.Topology.Binding(), method, price)
}

// solveAt solves in each domain of a depth. It returns no steps unless they fit.
func (t *trial) solveAt(depth topology.Depth, method func() []step, price func([]step) int) (best []step, outcome plan.Outcome) {
	outcome = plan.NoFit
	for range t.confinedTo(t.domainsAt(depth)) {
		switch placed, own := t.solve(t.topology.inWholeSlices(method), price); {
		case own == plan.Fits && price == nil:
			return placed, own
		case own == plan.Fits:
			if t.undo(placed...); outcome != plan.Fits || price(placed) < price(best) {
				best, outcome = placed, own
			}
		case own == plan.Unknown && outcome != plan.Fits:
			outcome = own
		}
	}
	t.redo(best...)
	return best, outcome
}

// homeOf is the domain that a member is confined to while its gang is tried in d.
func homeOf(request *topology.Request, cover topology.Cover, d *topology.Domain) *topology.Domain {
	switch {
	case cover.Preferred && (d.Depth > request.Required || request.Strict):
		return d
	case cover.Required && d.Up(request.Required) != nil:
		return d.Up(request.Required)
	default:
		return d.Up(0)
	}
}

// confine sets the shapes' scopes for a domain.
func (t *trial) confine(d *topology.Domain) {
	for _, p := range t.shapes {
		p.home = homeOf(t.Topology, p.cover, d)
		if p.scope = p.home.Nodes; p.reach != nil {
			p.scope = slices.DeleteFunc(slices.Clone(p.reach), func(node int) bool { return !t.topology.inScope(p, node) })
		}
	}
}

// confinedTo confines the shapes to one domain after another. A nil domain changes nothing.
func (t *trial) confinedTo(domains []*topology.Domain) iter.Seq[*topology.Domain] {
	return func(yield func(*topology.Domain) bool) {
		if t.topology != nil {
			defer t.confine(t.topology.Root)
		}
		for _, d := range domains {
			if d != nil {
				t.confine(d)
				t.forgetRejections()
			}
			if t.err != nil || !yield(d) {
				return
			}
		}
	}
}

func (t *trial) forgetRejections() {
	for _, p := range t.shapes {
		p.rejections, p.hidden = map[int]*fwk.Status{}, 0
	}
}

// pool is the nodes that must have minResources free while the gang is tried in a domain: the widest of the members' homes.
func (t *trial) pool(d *topology.Domain) []int {
	widest := d
	for _, p := range t.shapes {
		if home := homeOf(t.Topology, p.cover, d); home.Depth < widest.Depth {
			widest = home
		}
	}
	return widest.Nodes
}

func (t *trial) poolOf(placed []step) []int {
	if t.topology == nil || len(placed) == 0 {
		return t.all
	}
	return t.pool(cmp.Or(t.topology.Host(placed[0].node).Up(t.Topology.Binding()), t.topology.Root))
}

// candidate is a domain, and what the room that was counted says of it.
type candidate struct {
	*topology.Domain
	// lacks is how many pods of a quorum it at least leaves out, and takes how many it is likely to take.
	lacks, takes int
	// spans is how many domains of the preferred level those would need, and room counts the pods of the bulkiest shape.
	spans, room int
}

// candidatesAt lists the domains of a depth, the best first. Where there is none, the cluster stands in.
func (t *trial) candidatesAt(depth topology.Depth) (all []candidate) {
	weight := func(p *probe) float64 { return float64(len(p.pods)) * p.requests.Weight() }
	bulk := slices.MaxFunc(t.shapes, func(a, b *probe) int {
		return cmp.Or(compareBool(a.cover.Any(), b.cover.Any()), cmp.Compare(weight(a), weight(b)))
	})
	for _, d := range domainsOrRoot(t.topology.Tree, depth) {
		c, atBest := candidate{Domain: d, room: bulk.room.pods[d.Index]}, t.minimums()
		for _, p := range t.shapes {
			pods := min(len(p.pods), p.room.usable[homeOf(t.Topology, p.cover, d).Index])
			atBest.take(p.set, pods)
			c.takes += pods
		}
		c.takes -= t.crowding(d)
		if c.lacks = atBest.total(); c.lacks == 0 && t.Topology.Preferred > depth && depth > 0 {
			c.spans = fewest(bulk, d.Below(t.Topology.Preferred))
		}
		all = append(all, c)
	}
	slices.SortStableFunc(all, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.lacks, b.lacks), cmp.Compare(b.takes, a.takes), cmp.Compare(a.spans, b.spans), cmp.Compare(a.room, b.room))
	})
	return all
}

// crowding estimates by how many pods the shapes that are confined to a domain exceed the room that they share. It counts in
// whole pods of the scarcest, so that a small leader counts for none.
func (t *trial) crowding(d *topology.Domain) int {
	sharers := slices.DeleteFunc(slices.Clone(t.shapes), func(p *probe) bool { return p.room.pods[d.Index] == 0 || homeOf(t.Topology, p.cover, d) != d })
	if len(sharers) < 2 {
		return 0
	}
	scarcest, pods := math.MaxInt, 0
	for _, p := range sharers {
		scarcest = min(scarcest, p.room.pods[d.Index])
	}
	for _, p := range sharers {
		pods += min(len(p.pods), p.room.usable[d.Index]) * scarcest / p.room.pods[d.Index]
	}
	return max(0, pods-scarcest)
}

func domainsOrRoot(tree *topology.Tree, depth topology.Depth) []*topology.Domain {
	if domains := tree.Root.Below(depth); len(domains) > 0 {
		return domains
	}
	return []*topology.Domain{tree.Root}
}

// fewest is how many of some domains a shape's pods need.
func fewest(p *probe, domains []*topology.Domain) (n int) {
	slices.SortFunc(domains, func(a, b *topology.Domain) int { return cmp.Compare(p.room.usable[b.Index], p.room.usable[a.Index]) })
	for left := len(p.pods); left > 0 && n < len(domains); n++ {
		left -= p.room.usable[domains[n].Index]
	}
	return n
}

// domainsAt lists those of a depth in which a quorum may fit, the best first.
func (t *trial) domainsAt(depth topology.Depth) (domains []*topology.Domain) {
	for _, c := range t.candidatesAt(depth) {
		if c.lacks == 0 && (len(t.MinResources) == 0 || t.lackOfMinResources(t.pool(c.Domain)) == nil) {
			domains = append(domains, c.Domain)
		}
	}
	return domains
}
