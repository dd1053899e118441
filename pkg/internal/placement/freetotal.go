package placement

import (
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// freeTotal follows how much of one of minResources is free in a placement's pool, without its pods, as victims come back.
type freeTotal struct {
	name v1.ResourceName
	// free is a float because the sum over all nodes can exceed an int64.
	want, free float64
	byNode     map[int]int64
}

type freeTotals []*freeTotal

func (pr *preemptor) countFreeTotals() (all freeTotals) {
	if len(pr.MinResources) == 0 {
		return nil
	}
	pr.undo(pr.placed...)
	defer pr.redo(pr.placed...)
	for name, want := range capacity.FromList(pr.MinResources) {
		total := &freeTotal{name: name, want: float64(want), byNode: map[int]int64{}}
		for _, node := range pr.poolOf(pr.placed) {
			if !pr.nodes[node].Node().Spec.Unschedulable {
				total.count(pr.trial, node)
			}
		}
		all = append(all, total)
	}
	return all
}

func (f *freeTotal) count(t *trial, node int) {
	free := max(0, t.unrequested(node, f.name)-t.reserved[t.name(node)].Resources[f.name])
	f.free += float64(free - f.byNode[node])
	f.byNode[node] = free
}

// recount is for victims on whose nodes no pod is placed, and reports whether there is enough. Devices that many nodes
// reach count on each.
func (all freeTotals) recount(t *trial, victims []*victim) bool {
	enough := true
	for _, f := range all {
		if t.devices != nil && t.devices.Remote() {
			for node := range f.byNode {
				f.count(t, node)
			}
		}
		for _, v := range victims {
			if _, inPool := f.byNode[v.node]; inPool {
				f.count(t, v.node)
			}
		}
		enough = enough && f.free >= f.want
	}
	return enough
}
