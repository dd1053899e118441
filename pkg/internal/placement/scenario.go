package placement

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// makeExact prepares the trial for pods to be taken away. What it then finds must be true and not only possible, so it
// skips no Filter, and tells each of every change.
func (t *trial) makeExact() {
	for _, probe := range t.shapes {
		if probe.refused == nil {
			skip := probe.state.GetSkipFilterPlugins().Delete(probe.suspended...)
			probe.tracksSiblings = true
			t.entangled = t.entangled || !skip.Has(names.InterPodAffinity) || probe.dependent
		}
	}
	// A shape that follows another comes after it.
	slices.SortStableFunc(t.shapes, func(a, b *probe) int {
		follows := func(p *probe) int { return min(1, len(fwk.GetPodAffinityTerms(p.pod.Spec.Affinity))) }
		return cmp.Or(cmp.Compare(follows(a), follows(b)), cmp.Compare(b.requests.Weight(), a.requests.Weight()))
	})
}

// resident is a pod that is on a node in the snapshot.
type resident struct {
	fwk.PodInfo
	node int
	gone bool
}

func (r *resident) pod() *v1.Pod { return r.GetPod() }

// residents lists, by node, the pods that pass a test.
func (p *problem) residents(test func(*v1.Pod) bool) [][]*resident {
	byNode := make([][]*resident, len(p.nodes))
	for node, info := range p.nodes {
		for _, pod := range info.GetPods() {
			if test(pod.GetPod()) {
				byNode[node] = append(byNode[node], &resident{PodInfo: pod, node: node})
			}
		}
	}
	return byNode
}

// setGone takes pods off their nodes, or puts them back.
func (t *trial) setGone(gone bool, residents ...*resident) {
	for _, r := range residents {
		if r.gone == gone {
			continue
		}
		r.gone = gone
		if gone {
			t.remove(r.PodInfo, r.node)
		} else {
			t.add(r.PodInfo, r.node)
		}
	}
}

// copies counts how many more pods of a shape a node takes, up to most.
func (t *trial) copies(p *probe, node, most int) int {
	steps := t.fill(p, node, most)
	t.undo(steps...)
	return len(steps)
}

func (t *trial) fill(p *probe, node, most int) []step {
	var steps []step
	for len(steps) < most && t.fits(p, node) {
		steps = append(steps, t.place(p, node))
	}
	return steps
}

// pack places a quorum on as few nodes as it can, and returns nil if it finds no way. prefer orders nodes that take
// equally many.
func (t *trial) pack(prefer func(a, b int) int) []step {
	if t.lackOfMinResources() != nil {
		return nil
	}
	var placed []step
	used := sets.New[int]()
	for _, p := range t.shapes {
		left := t.wanted(p, placed)
		for left > 0 && t.err == nil {
			steps := t.packRound(p, left, used, prefer)
			if len(steps) == 0 {
				break
			}
			placed, left = append(placed, steps...), left-len(steps)
		}
	}
	if !t.enough(placed) && len(t.shapes) > 1 {
		placed, _ = t.exhaustiveSearch(placed)
	}
	if !t.enough(placed) {
		return nil
	}
	return placed
}

// packRound fills nodes in order of how many they take, until the last is left to choose among fewer.
func (t *trial) packRound(p *probe, left int, used sets.Set[int], prefer func(a, b int) int) []step {
	takes := map[int]int{}
	for node := range t.nodes {
		if n := t.copies(p, node, left); n > 0 {
			takes[node] = n
		}
	}
	isNew := func(node int) bool { return !used.Has(node) }
	var placed []step
	for _, node := range slices.SortedFunc(maps.Keys(takes), func(a, b int) int {
		return cmp.Or(compareBool(isNew(a), isNew(b)), cmp.Compare(takes[b], takes[a]), prefer(a, b), cmp.Compare(a, b))
	}) {
		if takes[node] > left-len(placed) {
			break
		}
		placed = append(placed, t.fill(p, node, left-len(placed))...)
		used.Insert(node)
	}
	return placed
}

// compareBool puts false first.
func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
