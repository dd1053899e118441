package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// headroom finds capacity for what minResources asks beyond the placed pods, for the later pods of a group that starts with
// one. Their shape is unknown, so it takes the resources in proportion, from the nodes that the first pod could use
// and that have most.
func (t *trial) headroom(placed []step) capacity.ByNode {
	if t.Min() != 1 || len(t.MinResources) == 0 {
		return nil
	}
	want := capacity.FromList(t.MinResources)
	for _, st := range placed {
		want.Take(st.probe.requests)
	}
	return t.spread(want)
}

// headroomBeyond is headroom for pods that have their nodes already.
func (t *trial) headroomBeyond(pods []*v1.Pod) capacity.ByNode {
	want := capacity.FromList(t.MinResources)
	for _, pod := range pods {
		want.Take(capacity.Requests(pod))
	}
	return t.spread(want)
}

func (t *trial) spread(want capacity.Resources) capacity.ByNode {
	if len(want) == 0 {
		return nil
	}
	if t.topology != nil {
		defer t.topology.in(byLabels)()
	}
	free, share, barred := map[int]capacity.Resources{}, map[int]float64{}, map[int]bool{}
	for node := range t.nodes {
		if t.nodes[node].Node().Spec.Unschedulable {
			continue
		}
		barred[node] = t.topology.elsewhere(t.shapes[0], node) || !t.fits(t.shapes[0], node) && barsNode(t.shapes[0].rejections[node])
		free[node], share[node] = capacity.Resources{}, 1
		for name, amount := range want {
			free[node][name] = t.free(node, name)
			share[node] = min(share[node], float64(free[node][name])/float64(amount))
		}
	}
	order := slices.SortedFunc(maps.Keys(free), func(a, b int) int {
		return cmp.Or(compareBool(barred[a], barred[b]), cmp.Compare(share[b], share[a]), cmp.Compare(a, b))
	})
	headroom, whole := capacity.ByNode{}, maps.Clone(want)
	for _, proportional := range []bool{true, false} {
		for _, node := range order {
			taken := capacity.Resources{}
			for name, left := range want {
				amount := min(left, free[node][name])
				if proportional {
					amount = min(amount, int64(math.Round(share[node]*float64(whole[name]))))
				}
				if amount > 0 {
					taken[name] = amount
				}
			}
			want.Take(taken)
			free[node].Take(taken)
			headroom.Add(t.name(node), taken)
		}
	}
	return headroom
}
