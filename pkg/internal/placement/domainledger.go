package placement

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// domainLedger counts a trial's pods by domain, and so keeps each group in one. It does not ask which pod is which: a
// placement is valid if its pods can be dealt out to no more groups than there are. A nil ledger allows everything.
type domainLedger struct {
	*topology.Tree
	probes map[*shape]*probe
	groups groupSets
	// placed counts the pods of each shape by the index of their domains, and begun the groups that those take.
	placed map[*shape][]int
	begun  map[*groupSet]int
	// sliceDepth is that of the slices, or 0.
	sliceDepth topology.Depth
	mode       ledgerMode
}

type ledgerMode int

const (
	// exact refuses only what would split a group.
	exact ledgerMode = iota
	// byLabels disregards the pods that are placed, so that room can be counted.
	byLabels
	// wholeSlices begins no slice in a domain that is unlikely to take all of it, so that a greedy method succeeds.
	wholeSlices
)

func newDomainLedger(p *problem, probes []*probe) *domainLedger {
	if p.tree == nil {
		return nil
	}
	l := &domainLedger{
		Tree: p.tree, mode: exact, groups: p.groupSets, sliceDepth: p.Topology.Slice.Depth,
		probes: map[*shape]*probe{}, placed: map[*shape][]int{}, begun: map[*groupSet]int{},
	}
	for _, probe := range probes {
		l.probes[probe.shape], l.placed[probe.shape], probe.home = probe, make([]int, p.tree.Size), p.tree.Root
	}
	return l
}

// in sets the mode until the returned function is called.
func (l *domainLedger) in(mode ledgerMode) (restore func()) {
	before := l.mode
	l.mode = mode
	return func() { l.mode = before }
}

// inWholeSlices has a method begin only slices that it can finish.
func (l *domainLedger) inWholeSlices(method func() []step) func() []step {
	if l == nil {
		return method
	}
	return func() []step {
		defer l.in(wholeSlices)()
		return method()
	}
}

// begunIn is how many of a set's groups the pods in a domain take.
func (l *domainLedger) begunIn(g *groupSet, d *topology.Domain) (groups int) {
	for s, each := range g.each {
		groups = max(groups, (l.placed[s][d.Index]+each-1)/each)
	}
	return groups
}

func (l *domainLedger) count(st step, delta int) {
	if l == nil {
		return
	}
	host := l.Host(st.node)
	tally := func(sign int) {
		for _, g := range st.probe.groups {
			l.begun[g] += sign * l.begunIn(g, host.Up(g.depth))
		}
	}
	tally(-1)
	for d := host; d != nil; d = d.Parent {
		l.placed[st.probe.shape][d.Index] += delta
	}
	tally(+1)
}

// has reports whether a pod that the topology covers is placed in a domain.
func (l *domainLedger) has(d *topology.Domain) bool {
	for s, placed := range l.placed {
		if placed[d.Index] > 0 && s.cover.Any() {
			return true
		}
	}
	return false
}

// allows reports whether one more pod of a shape may go on a node.
func (l *domainLedger) allows(p *probe, node int) bool {
	for _, g := range p.groups {
		switch d := l.Host(node).Up(g.depth); {
		case !g.admits(d):
			return false
		case l.mode == byLabels, l.placed[p.shape][d.Index] < l.begunIn(g, d)*g.each[p.shape]:
		case l.begun[g] >= g.count, l.mode == wholeSlices && g == p.slices && !l.hasRoomFor(g, d):
			return false
		}
	}
	return true
}

// elsewhere reports whether the pods that are placed keep a shape's later pods from a node.
func (l *domainLedger) elsewhere(p *probe, node int) bool {
	return slices.ContainsFunc(p.groups, func(g *groupSet) bool {
		d := l.Host(node).Up(g.depth)
		return !g.sliced && l.begun[g] > 0 && (d == nil || l.begunIn(g, d) == 0)
	})
}

// hasRoomFor reports whether a domain is likely to take one more slice, beside those that are begun there.
func (l *domainLedger) hasRoomFor(g *groupSet, d *topology.Domain) bool {
	const rounding = 1e-9
	total := l.share(g, d)
	for _, other := range l.groups {
		if begun := l.begunIn(other, d); begun > 0 && other.sliced {
			total += float64(begun) * l.share(other, d)
		}
	}
	return total <= 1+rounding
}

// share is the part of a domain's room that a slice takes, in whole pods of its scarcest shape. So a small leader takes none.
func (l *domainLedger) share(g *groupSet, d *topology.Domain) float64 {
	scarcest, pods := math.MaxInt, 0
	for s := range g.each {
		scarcest = min(scarcest, l.probes[s].room.pods[d.Index])
	}
	if scarcest == 0 {
		return math.Inf(1)
	}
	for s, each := range g.each {
		pods += each * scarcest / l.probes[s].room.pods[d.Index]
	}
	return float64(pods) / float64(scarcest)
}

// inScope reports whether a node is in the domain that a shape is confined to.
func (l *domainLedger) inScope(p *probe, node int) bool {
	return l == nil || l.Host(node).Up(p.home.Depth) == p.home
}

// traitsOf tells apart the nodes that are in different slices' domains. A node's own pods tell hosts apart.
func (l *domainLedger) traitsOf(node int) string {
	if l == nil || l.sliceDepth == l.Levels.Host() {
		return ""
	}
	return " " + strconv.Itoa(cmp.Or(l.Host(node).Up(l.sliceDepth), l.Root).Index)
}

// byPosition deals the pods out to the steps in the order of the tree, so that neighbours in rank are near one another.
func (l *domainLedger) byPosition(placed []step) []*v1.Pod {
	type slicesIn struct {
		set    *groupSet
		domain *topology.Domain
	}
	type podsIn struct {
		shape  *shape
		domain *topology.Domain
	}
	order := make([]int, len(placed))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(l.Host(placed[a].node).Index, l.Host(placed[b].node).Index) })
	pods, dealt, first, next := make([]*v1.Pod, len(placed)), map[*groupSet]int{}, map[slicesIn]int{}, map[podsIn]int{}
	for _, i := range order {
		s, skipped := placed[i].probe.shape, 0
		in := podsIn{shape: s}
		if g := s.slices; g != nil {
			in.domain = l.Host(placed[i].node).Up(g.depth)
			key := slicesIn{g, in.domain}
			if _, found := first[key]; !found {
				first[key], dealt[g] = dealt[g], dealt[g]+l.begunIn(g, in.domain)
			}
			skipped = first[key] * g.each[s]
		}
		pods[i] = s.pods[skipped+next[in]]
		next[in]++
	}
	return pods
}
