package placement

import (
	"cmp"
	"container/heap"

	"k8s.io/apimachinery/pkg/util/sets"
)

// market keeps the nodes' offers for one shape in order of price. It renews at once those of a node that has changed, or
// whose victims come in another order. Otherwise a victim elsewhere only makes an offer dearer, by what it uses of a
// budget, a surplus or an allowance, so for that an offer is renewed only when it would be the cheapest.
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
	// spent counts the victims that have used some of a budget, a surplus or an allowance.
	spent       int
	usedBudgets sets.Set[*budget]
	usedSurplus sets.Set[*surplus]
	repellers   repellers
}

type nodeOffers struct {
	// rank is the node's place in the scope, which breaks ties, and index that in the heap, or -1.
	node, rank, index int
	offers            []offer
	best              *offer
	// revision is the node's, and spent the market's, when the offers were made.
	revision, spent int
	passed          bool
}

func newMarket(pr *preemptor, p *probe) *market {
	m := &market{
		pr: pr, probe: p, byNode: make(map[int]*nodeOffers, len(p.scope)), repellers: countRepellers(pr.inPlay),
		shrunk: sets.New[*victimGang](), usedBudgets: sets.New[*budget](), usedSurplus: sets.New[*surplus](),
	}
	all := make([]nodeOffers, len(p.scope))
	m.open, m.outdated = make([]*nodeOffers, 0, len(all)), make([]*nodeOffers, len(all))
	for rank, node := range p.scope {
		all[rank] = nodeOffers{node: node, rank: rank, index: -1, revision: -1}
		m.byNode[node], m.outdated[rank] = &all[rank], &all[rank]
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
		case top.spent != m.spent:
			m.reprice(top.node)
		case top.best.breaksGang && len(m.shrunk) > 0:
			for gang := range m.shrunk {
				m.repriceNodesOf(gang.members)
			}
			clear(m.shrunk)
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
			n.revision, n.spent = m.pr.revisions[n.node], m.spent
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

// accepted takes the consequences of an offer whose victims are gone and whose pods are placed.
func (m *market) accepted(o *offer, taken []*victim) {
	m.outdate(o.node)
	for _, v := range taken {
		m.outdate(v.node)
		for _, node := range m.repellers.remove(v, m.pr.problem) {
			m.reprice(node)
		}
		if v.team != nil || v.gang != nil || len(v.budgets) > 0 {
			m.spent++
		}
		// The next victim of a budget or a surplus that is used up is dearer than others on its node.
		for _, b := range v.budgets {
			if b.allowed > 0 && b.taken >= b.allowed && !m.usedBudgets.Has(b) {
				m.usedBudgets.Insert(b)
				m.repriceNodesOf(b.covers)
			}
		}
		if v.gang == nil || v.gang.broken() {
			continue
		}
		m.shrunk.Insert(v.gang)
		for _, s := range []*surplus{&v.gang.surplus, v.role} {
			if s.usedUp() && !m.usedSurplus.Has(s) {
				m.usedSurplus.Insert(s)
				m.repriceNodesOf(v.gang.members)
			}
		}
	}
}

// reprice is outdate for a node whose pods are the same.
func (m *market) reprice(node int) {
	if n := m.byNode[node]; n != nil && n.revision >= 0 {
		n.revision = -1
		m.outdate(node)
	}
}

func (m *market) repriceNodesOf(victims []*victim) {
	for _, v := range victims {
		if !v.gone {
			m.reprice(v.node)
		}
	}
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
