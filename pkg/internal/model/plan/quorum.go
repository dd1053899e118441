package plan

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// SmallestQuorum splits the pods into the smallest that make up its quorum, and the surplus, the smallest first.
func (r Request) SmallestQuorum() (quorum, surplus []*v1.Pod) {
	pods := r.Pods()
	if len(pods) <= r.Min() {
		return pods, nil
	}
	weights := make(map[*v1.Pod]float64, len(pods))
	for _, pod := range pods {
		weights[pod] = capacity.Requests(pod).Weight()
	}
	smaller := func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(weights[a], weights[b]), topology.PositionOf(a).Compare(topology.PositionOf(b)))
	}
	for _, set := range r.PodSets {
		sorted, least := slices.SortedStableFunc(slices.Values(set.Pods), smaller), min(set.Min, len(set.Pods))
		quorum, surplus = append(quorum, sorted[:least]...), append(surplus, sorted[least:]...)
	}
	slices.SortStableFunc(surplus, smaller)
	more := max(0, r.Min()-len(quorum))
	return append(quorum, surplus[:more]...), surplus[more:]
}

// Without is the request less some of its pods.
func (r Request) Without(pods []*v1.Pod) Request {
	out := sets.New(pods...)
	r.PodSets = slices.Clone(r.PodSets)
	for i, set := range r.PodSets {
		r.PodSets[i].Pods = slices.DeleteFunc(slices.Clone(set.Pods), out.Has)
	}
	return r
}
