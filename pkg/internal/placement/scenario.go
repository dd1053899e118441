package placement

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// resident is a pod that is on a node in the snapshot.
type resident struct {
	fwk.PodInfo
	node int
	gone bool
}

func (r *resident) pod() *v1.Pod { return r.GetPod() }

// requests is capacity.Requests, from what kube-scheduler has worked out already.
func (r *resident) requests() capacity.Resources {
	requested := r.CalculateResource().Resource
	requests := capacity.Resources{
		v1.ResourcePods: 1, v1.ResourceCPU: requested.GetMilliCPU(), v1.ResourceMemory: requested.GetMemory(), v1.ResourceEphemeralStorage: requested.GetEphemeralStorage(),
	}
	maps.Copy(requests, requested.GetScalarResources())
	maps.DeleteFunc(requests, func(_ v1.ResourceName, amount int64) bool { return amount <= 0 })
	return requests
}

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

// pack returns a method for solve that places a quorum on as few nodes as it can, the largest pods first. prefer orders
// nodes that take equally many.
func (t *trial) pack(prefer func(a, b int) int) func() []step {
	return func() []step {
		t.largestFirst()
		used := sets.New[int]()
		return t.inRounds(nil, func(p *probe, placed []step) []step {
			for before := -1; len(placed) > before && t.wanted(p, placed) > 0; {
				before, placed = len(placed), append(placed, t.packRound(p, t.wanted(p, placed), used, prefer)...)
			}
			return placed
		})
	}
}

// largestFirst puts last the shapes that the topology lets go anywhere.
func (t *trial) largestFirst() {
	slices.SortStableFunc(t.shapes, func(a, b *probe) int {
		return cmp.Or(compareBool(b.cover.Any(), a.cover.Any()), cmp.Compare(b.requests.Weight(), a.requests.Weight()), cmp.Compare(b.slices.size(), a.slices.size()))
	})
}

// solveInAll is solve for a trial in which pods were taken away, with minResources. It returns nil if it finds no way.
func (t *trial) solveInAll(prefer func(a, b int) int, price func([]step) int) []step {
	if t.lackOfMinResources(t.all) != nil {
		return nil
	}
	solve := t.solve
	if t.topology != nil {
		solve = t.solveInOneDomain
	}
	if placed, outcome := solve(t.pack(prefer), price); outcome == plan.Fits {
		return placed
	}
	return nil
}

// packRound fills nodes in order of how many they take, until the last is left to choose among fewer.
func (t *trial) packRound(p *probe, left int, used sets.Set[int], prefer func(a, b int) int) []step {
	takes := map[int]int{}
	for _, node := range p.scope {
		if n := t.copies(p, node, left); n > 0 {
			takes[node] = n
		}
	}
	isNew := func(node int) bool { return !used.Has(node) }
	open := slices.SortedFunc(maps.Keys(takes), func(a, b int) int {
		return cmp.Or(compareBool(isNew(a), isNew(b)), cmp.Compare(takes[b], takes[a]), prefer(a, b), cmp.Compare(a, b))
	})
	// A node that lacks only a sibling elsewhere stays open for the next pass, and so do those in the same domains.
	var placed []step
	for before := -1; len(placed) > before; {
		var later []int
		before = len(placed)
		refused := sets.New[int]()
		for _, node := range open {
			if takes[node] > left-len(placed) {
				return placed
			}
			if refused.Has(node) {
				later = append(later, node)
				continue
			}
			if steps := t.fill(p, node, left-len(placed)); len(steps) > 0 {
				placed, used = append(placed, steps...), used.Insert(node)
			}
			if len(placed) < left && p.awaitsSibling(node) {
				later, refused = append(later, node), refused.Insert(t.inSameDomains(node)...)
			}
		}
		open = later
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
