package placement

import (
	"cmp"
	"container/heap"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
)

// scoredNode is a node that took a shape when it was last filtered, at the given revision.
type scoredNode struct {
	node, revision int
	// rank is the order of discovery, which breaks ties.
	rank  int
	score int64
	raw   []fwk.PluginScore
	// preference is the part of the score that is for the devices which the node gives.
	preference int64
}

type scoredNodes []*scoredNode

func (c scoredNodes) Len() int      { return len(c) }
func (c scoredNodes) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c scoredNodes) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(c[j].score, c[i].score), cmp.Compare(c[i].rank, c[j].rank)) < 0
}
func (c *scoredNodes) Push(x any) { *c = append(*c, x.(*scoredNode)) }
func (c *scoredNodes) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}

// greedy places as many pods as it can, each on its best node, the hardest shapes first.
func (t *trial) greedy() []step { return t.withSurplus(t.hardestFirst, t.placeByScore) }

func (t *trial) hardestFirst() {
	for _, p := range t.shapes {
		p.forgetScan()
		t.scan(p)
	}
	slices.SortStableFunc(t.shapes, func(a, b *probe) int {
		return cmp.Or(cmp.Compare(a.choices(), b.choices()), cmp.Compare(b.requests.Weight(), a.requests.Weight()))
	})
}

func (p *probe) forgetScan() { p.scanned, p.feasible, p.later, p.full = 0, nil, nil, nil }

func (t *trial) placeByScore(p *probe, most int) (placed []step) {
	p.feasible, p.later = append(p.feasible, p.later...), nil
	heap.Init(&p.feasible)
	for len(placed) < most {
		node, ok := t.best(p)
		if !ok {
			break
		}
		placed = append(placed, t.place(p, node))
	}
	return placed
}

// inRounds has each shape add what it can to the placement. Where that can open a node to another, it does so again.
func (t *trial) inRounds(placed []step, add func(p *probe, placed []step) []step) []step {
	for before := -1; len(placed) > before && (before < 0 || t.ordered) && t.err == nil; {
		before = len(placed)
		for _, p := range t.shapes {
			placed = add(p, placed)
		}
	}
	return placed
}

// choices is how many nodes take the shape, as far as that is known.
func (p *probe) choices() int {
	if p.scanned < len(p.scope) {
		return len(p.scope)
	}
	return len(p.feasible)
}

// best finds the shape's best node. Only a node that a placement has changed is filtered and scored again.
func (t *trial) best(p *probe) (int, bool) {
	for t.err == nil {
		if len(p.feasible) == 0 {
			if p.scanned == len(p.scope) {
				t.rejectFull(p)
				break
			}
			t.scan(p)
			continue
		}
		top := p.feasible[0]
		changed := top.revision != t.revisions[top.node]
		switch {
		case (changed || t.tracking) && !t.fits(p, top.node):
			if heap.Pop(&p.feasible); p.awaitsSibling(top.node) {
				p.later = append(p.later, top)
			}
		case changed:
			t.rescore(p, top)
			heap.Fix(&p.feasible, 0)
		default:
			return top.node, true
		}
	}
	return 0, false
}

// scan filters further nodes until it has as many as kube-scheduler would score, and scores those. Once a node has lacked
// a resource, it passes over the others that do: packing leaves many full.
func (t *trial) scan(p *probe) {
	want := max(t.nodesToScore(p), len(p.pods))
	var infos []fwk.NodeInfo
	var short []request
	restore := p.relax()
	for ; p.scanned < len(p.scope) && len(infos) < want; p.scanned++ {
		switch node := p.scope[(t.planner.offset+p.scanned)%len(p.scope)]; {
		case slices.ContainsFunc(short, func(r request) bool { return t.surelyLacks(node, r) }):
			p.full = append(p.full, node)
		case t.fits(p, node):
			infos = append(infos, t.view(node))
			p.feasible = append(p.feasible, &scoredNode{node: node, revision: t.revisions[node], rank: p.scanned})
		case short == nil && p.devices == nil && p.rejections[node] != nil:
			for _, name := range lacking(p.rejections[node]) {
				short = append(short, request{name, p.requests[name]})
			}
		}
	}
	restore()
	if len(infos) == 0 || !t.succeeded(p.framework.RunPreScorePlugins(t.ctx, p.state, p.pod, infos)) {
		return
	}
	scores, status := p.framework.RunScorePlugins(t.ctx, p.state, p.pod, infos)
	if !t.succeeded(status) {
		return
	}
	for i, c := range p.feasible {
		c.score, c.raw = scores[i].TotalScore, scores[i].RawScores
		t.scorePreference(p, c)
	}
	heap.Init(&p.feasible)
}

// surelyLacks leaves out the pods that are nominated to a node which the trial has not looked at, since they only take more.
func (t *trial) surelyLacks(node int, r request) bool {
	if t.views[node] == nil && t.devices == nil {
		return freeOf(t.nodes[node], r.name) < r.amount
	}
	return t.unrequested(node, r.name) < r.amount
}

// rejectFull notes why the nodes that a scan has passed over are refused.
func (t *trial) rejectFull(p *probe) {
	for _, node := range p.full {
		t.fits(p, node)
	}
	p.full = nil
}

// nodesToScore follows kube-scheduler's documented rule: a share that shrinks from 50% to 5% as the cluster
// grows, unless one is configured, and at least 100. Only a configured share goes beyond 250, so that a plan costs no
// more in a larger cluster.
func (t *trial) nodesToScore(p *probe) int {
	percentage := int(t.planner.percentage)
	if own := p.framework.PercentageOfNodesToScore(); own != nil {
		percentage = int(*own)
	}
	if percentage == 0 {
		return min(250, max(100, len(t.nodes)*max(5, 50-len(t.nodes)/125)/100))
	}
	return max(100, len(t.nodes)*percentage/100)
}

// rescore moves a node's score by what the placements on it changed. Scored alone, a node gets a constant from
// each plugin that ranks nodes against one another, so only the others count in the difference.
func (t *trial) rescore(p *probe, c *scoredNode) {
	c.revision = t.revisions[c.node]
	raw, status := p.framework.RunRawScorePlugins(t.ctx, p.state, p.pod, t.view(c.node))
	if t.succeeded(status) {
		c.score += t.scoreAlone(p, c.node, raw) - t.scoreAlone(p, c.node, c.raw)
		c.raw = raw
	}
	t.scorePreference(p, c)
}

// scorePreference stands in for DynamicResources, which prefers the nodes that have a claim's first alternatives.
func (t *trial) scorePreference(p *probe, c *scoredNode) {
	allocation, _ := t.devices.Fit(p.devices, t.nodes[c.node].Node())
	before := c.preference
	c.preference = allocation.Preference() * fwk.MaxScore
	c.score += c.preference - before
}

func (t *trial) scoreAlone(p *probe, node int, raw []fwk.PluginScore) int64 {
	scores := []fwk.NodePluginScores{{Name: t.name(node), RawScores: raw}}
	t.succeeded(p.framework.NormalizeScores(t.ctx, p.state, p.pod, scores))
	return scores[0].TotalScore
}
