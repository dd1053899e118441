package placement

import "slices"

// deficit says, for each PodSet, how many more of its pods must be placed. An entry below 0 is a surplus.
type deficit []int

func (p *problem) minimums() deficit {
	d := make(deficit, len(p.PodSets))
	for i, set := range p.PodSets {
		d[i] = set.Min
	}
	return d
}

func (p *problem) deficitAfter(placed []step) deficit {
	d := p.minimums()
	for _, st := range placed {
		d[st.probe.set]--
	}
	return d
}

func (d deficit) met() bool { return slices.Max(d) <= 0 }

// total is how many pods are lacking in all.
func (d deficit) total() (pods int) {
	for _, n := range d {
		pods += max(0, n)
	}
	return pods
}

// enough reports whether the placed pods are a quorum.
func (p *problem) enough(placed []step) bool { return p.deficitAfter(placed).met() }

// wanted is how many pods of a shape would still bring a quorum closer.
func (p *problem) wanted(s *probe, placed []step) int {
	return min(len(s.pods)-s.placed, p.deficitAfter(placed)[s.set])
}
