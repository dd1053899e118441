package placement

import (
	"cmp"
	"container/heap"

	"k8s.io/apimachinery/pkg/util/sets"
)

// market keeps the nodes' offers for one shape in order of price. It renews those of a node that has changed at once. A
// victim elsewhere only makes an offer dearer, by what it uses up of a budget, a surplus or an allowance, so for that an
// offer is renewed only when it would be the cheapest.
type market struct {
	pr    *preemptor
	probe *probe
	// byNode holds the nodes of the shape's scope. Each is in open, outdated or passed, or has no offer.
	byNode           map[int]*nodeOffers
	open             []*nodeOffers
	outdated, passed []*nodeOffers
	// left is how many pods are wanted, and most the largest number that any offer has been for.
	left, most int
	// shrunk holds the gangs that have lost members of their surplus, which makes it cheaper to break them.
	shrunk sets.Set[*victimGang]
}

type nodeOffers struct {
	// rank is the node's place in the scope, which breaks ties, and index that in the heap, or -1.
	node, rank, index int
	offers            []offer
	best              *offer
	// revision is the node's, and spent the preemptor's, when the offers were made.
	revision, spent int
	passed          bool
}

func newMarket(pr *preemptor, p *probe) *market {
	m := &market{pr: pr, probe: p, byNode: make(map[int]*nodeOffers, len(p.scope)), shrunk: sets.New[*victimGang]()}
	for rank, node := range p.scope {
		m.byNode[node] = &nodeOffers{node: node, rank: rank, index: -1, revision: -1}
		m.outdated = append(m.outdated, m.byNode[node])
	}
	return m
}

func (m *market) Len() int { return len(m.open) }

func (m *market) Less(i, j int) bool {
	a, b := m.open[i], m.open[j]
	return cmp.Or(a.best.compare(b.best, m.left), cmp.Compare(a.rank, b.rank)) < 0
}

func (m *market) Swap(i, j int) {
	m.open[i], m.open[j] = m.open[j], m.open[i]
	m.open[i].index, m.open[j].index = i, j
}

func (m *market) Push(x any) {
	n := x.(*nodeOffers)
	n.index, m.open = len(m.open), append(m.open, n)
}

func (m *market) Pop() any {
	n := m.open[len(m.open)-1]
	n.index, m.open = -1, m.open[:len(m.open)-1]
	return n
}

// cheapest returns the best offer towards so many pods, or nil.
func (m *market) cheapest(left int) *offer {
	// Room for more pods than are wanted is worth no more.
	if before := m.left; left != before {
		if m.left = left; left < m.most {
			for _, n := range m.open {
				n.choose(left)
			}
			heap.Init(m)
		}
	}
	for m.renew(); len(m.open) > 0; m.renew() {
		switch top := m.open[0]; {
		case top.spent != m.pr.spent:
			top.revision = -1
			m.outdate(top.node)
		case top.best.breaksGang && len(m.shrunk) > 0:
			m.outdateShrunk()
		default:
			return top.best
		}
	}
	return nil
}

func (n *nodeOffers) choose(left int) {
	n.best = nil
	for i := range n.offers {
		if o := &n.offers[i]; n.best == nil || o.compare(n.best, left) < 0 {
			n.best = o
		}
	}
}

func (m *market) renew() {
	for _, n := range m.outdated {
		if n.passed || n.index >= 0 {
			continue
		}
		if n.revision != m.pr.revisions[n.node] {
			n.offers = m.pr.offers(m.probe, n.node, m.left)
			n.revision, n.spent = m.pr.revisions[n.node], m.pr.spent
		}
		if n.choose(m.left); n.best != nil {
			m.most = max(m.most, n.offers[len(n.offers)-1].copies)
			heap.Push(m, n)
		}
	}
	m.outdated = m.outdated[:0]
}

// outdate is for a node that may have changed.
func (m *market) outdate(node int) {
	if n := m.byNode[node]; n != nil {
		m.close(n)
		m.outdated = append(m.outdated, n)
	}
}

func (m *market) close(n *nodeOffers) {
	if n.index >= 0 {
		heap.Remove(m, n.index)
	}
}

func (m *market) outdateShrunk() {
	nodes := sets.New[int]()
	for gang := range m.shrunk {
		for _, v := range gang.members {
			if n := m.byNode[v.node]; n != nil && !v.gone {
				n.revision = -1
				nodes.Insert(v.node)
			}
		}
	}
	for _, node := range sets.List(nodes) {
		m.outdate(node)
	}
	clear(m.shrunk)
}

// pass leaves a node out until reopen.
func (m *market) pass(node int) {
	if n := m.byNode[node]; n != nil && !n.passed {
		m.close(n)
		n.passed, m.passed = true, append(m.passed, n)
	}
}

func (m *market) reopen() {
	for _, n := range m.passed {
		n.passed = false
	}
	m.outdated, m.passed = append(m.outdated, m.passed...), nil
}
