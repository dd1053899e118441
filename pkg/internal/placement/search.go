package placement

import (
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
	bound := 0
	for _, p := range t.shapes {
		bound += min(len(p.pods), t.countAlone(p))
	}
	if bound < t.Need || t.exceedsTotals() {
		return nil, true
	}
	placed = t.easiestFirst()
	if len(placed) >= t.Need {
		return placed, false
	}
	t.undo(placed...)
	s := &search{trial: t, budget: searchBudget, surplus: len(t.Pods) - t.Need}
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

func (t *trial) leastNeeded(name v1.ResourceName) float64 {
	var amounts []int64
	for _, p := range t.shapes {
		for range p.pods {
			amounts = append(amounts, p.requests[name])
		}
	}
	slices.Sort(amounts)
	var total float64
	for _, amount := range amounts[:t.Need] {
		total += float64(amount)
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
	// surplus is how many more pods may be left out.
	surplus int
	budget  int
}

// from places the rest, given that done pods of the shape are placed and the next may use options from first on.
func (s *search) from(shape, done, first int) bool {
	if len(s.placed) >= s.Need {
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
		if s.from(shape, done+1, i) {
			return true
		}
		s.placed = s.placed[:len(s.placed)-1]
		s.undo(st)
	}
	left := len(p.pods) - done
	if left > s.surplus {
		return false
	}
	s.surplus -= left
	defer func() { s.surplus += left }()
	return s.from(shape+1, 0, 0)
}
