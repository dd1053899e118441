package placement

import "slices"

// deficit says how many more pods must be placed: of each PodSet, and in its last entry of all. One below 0 is a surplus.
type deficit []int

func (p *problem) minimums() deficit {
	d := make(deficit, 0, len(p.PodSets)+1)
	for _, set := range p.PodSets {
		d = append(d, set.Min)
	}
	return append(d, p.Min())
}

func (p *problem) deficitAfter(placed []step) deficit {
	d := p.minimums()
	for _, st := range placed {
		d.take(st.probe.set, 1)
	}
	return d
}

// take counts some pods of a set as placed.
func (d deficit) take(set, pods int) {
	d[set] -= pods
	d[len(d)-1] -= pods
}

func (d deficit) met() bool { return slices.Max(d) <= 0 }

// ofSets is how many pods the sets' own minimums lack.
func (d deficit) ofSets() (pods int) {
	for _, n := range d[:len(d)-1] {
		pods += max(0, n)
	}
	return pods
}

// total is how many pods are lacking in all.
func (d deficit) total() int { return max(d.ofSets(), d[len(d)-1]) }

// of is how many pods of a set would still bring a quorum closer.
func (d deficit) of(set int) int { return max(0, d[set]) + d.total() - d.ofSets() }

// enough reports whether the placed pods are a quorum.
func (p *problem) enough(placed []step) bool { return p.deficitAfter(placed).met() }

// wanted is how many pods of a shape would still bring a quorum closer.
func (p *problem) wanted(s *probe, placed []step) int {
	return min(s.left(), p.deficitAfter(placed).of(s.set))
}

// left counts the pods that have no node yet.
func (p *probe) left() int { return len(p.pods) - p.placed }

// withSurplus places as many pods as add can. If the surplus of one set then crowds out the minimum of another, it starts
// again with the quorum. prepare comes before each start.
func (t *trial) withSurplus(prepare func(), add func(p *probe, most int) []step) []step {
	all := func(p *probe, placed []step) []step { return append(placed, add(p, p.left())...) }
	prepare()
	placed := t.inRounds(nil, all)
	if len(t.PodSets) == 1 || t.enough(placed) {
		return placed
	}
	t.undo(placed...)
	prepare()
	placed = t.inRounds(nil, func(p *probe, placed []step) []step { return append(placed, add(p, t.wanted(p, placed))...) })
	if !t.enough(placed) {
		return placed
	}
	return t.inRounds(placed, all)
}
