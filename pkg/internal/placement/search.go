package placement

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// searchBudget is how many Filter runs the exhaustive search may spend on one gang.
const searchBudget = 20000

// exhaustiveSearch is asked when the greedy pass fell short, which proves nothing for mixed shapes. It returns a
// placement that is enough, or proof that none is, or neither.
func (t *trial) exhaustiveSearch(greedy []step) (placed []step, proven bool) {
	if len(t.shapes) == 1 {
		t.shapes[0].capacity = countByNode(greedy)
		return nil, true
	}
	t.undo(greedy...)
	atBest := t.minimums()
	for _, p := range t.shapes {
		atBest[p.set] -= min(len(p.pods), t.countAlone(p))
	}
	if !atBest.met() || t.exceedsTotals() {
		return nil, true
	}
	placed = t.easiestFirst()
	if t.enough(placed) {
		return placed, false
	}
	t.undo(placed...)
	s := &search{trial: t, budget: searchBudget, deficit: t.minimums()}
	for _, set := range t.PodSets {
		s.surplus = append(s.surplus, len(set.Pods)-set.Min)
	}
	for _, p := range t.shapes {
		s.options = append(s.options, slices.Sorted(maps.Keys(p.capacity)))
	}
	if s.from(0, 0, 0) {
		return s.placed, false
	}
	return nil, s.budget > 0
}

func countByNode(steps []step) map[int]int {
	counts := map[int]int{}
	for _, st := range steps {
		counts[st.node]++
	}
	return counts
}

// countAlone fills in how many pods of the shape each node takes, and returns their sum.
func (t *trial) countAlone(p *probe) int {
	p.capacity = map[int]int{}
	total := 0
	for node := range t.nodes {
		if n := t.copies(p, node, len(p.pods)); n > 0 {
			p.capacity[node] = n
		}
		total += p.capacity[node]
	}
	return total
}

// exceedsTotals reports whether the smallest quorum asks for more of a resource than its nodes have free together.
func (t *trial) exceedsTotals() bool {
	usable := map[int]int{}
	for _, p := range t.shapes {
		maps.Copy(usable, p.capacity)
	}
	for _, name := range t.scarce() {
		var free float64
		for node := range usable {
			free += float64(max(0, freeOf(t.view(node), name)))
		}
		if t.leastNeeded(name) > free {
			return true
		}
	}
	return false
}

func (t *trial) leastNeeded(name v1.ResourceName) (total float64) {
	left := t.minimums()
	for _, p := range slices.SortedFunc(slices.Values(t.shapes), func(a, b *probe) int { return cmp.Compare(a.requests[name], b.requests[name]) }) {
		n := min(len(p.pods), left[p.set])
		left[p.set] -= n
		total += float64(n) * float64(p.requests[name])
	}
	return total
}

// easiestFirst packs the easy shapes first, for a gang whose quorum was crowded out by its surplus members.
func (t *trial) easiestFirst() []step {
	var placed []step
	for _, p := range slices.Backward(t.shapes) {
		left := len(p.pods)
		for _, node := range slices.Sorted(maps.Keys(p.capacity)) {
			steps := t.fill(p, node, left)
			placed, left = append(placed, steps...), left-len(steps)
		}
	}
	return placed
}

// search tries every placement, depth first. Pods of one shape take nodes in ascending order, since swapping two
// of them changes nothing.
type search struct {
	*trial
	// options lists each shape's possible nodes.
	options [][]int
	placed  []step
	deficit deficit
	// surplus is how many more pods of each PodSet may be left out.
	surplus []int
	budget  int
}

// from places the rest, given that done pods of the shape are placed and the next may use options from first on.
func (s *search) from(shape, done, first int) bool {
	if s.deficit.met() {
		return true
	}
	if shape == len(s.shapes) {
		return false
	}
	p := s.shapes[shape]
	for i := first; done < len(p.pods) && i < len(s.options[shape]) && s.budget > 0; i++ {
		s.budget--
		if !s.fits(p, s.options[shape][i]) {
			continue
		}
		st := s.place(p, s.options[shape][i])
		s.placed = append(s.placed, st)
		s.deficit[p.set]--
		if s.from(shape, done+1, i) {
			return true
		}
		s.placed = s.placed[:len(s.placed)-1]
		s.deficit[p.set]++
		s.undo(st)
	}
	left := len(p.pods) - done
	if left > s.surplus[p.set] {
		return false
	}
	s.surplus[p.set] -= left
	defer func() { s.surplus[p.set] += left }()
	return s.from(shape+1, 0, 0)
}
