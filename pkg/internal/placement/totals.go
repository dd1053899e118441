package placement

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
)

// totals follows how much of one resource is free in the whole cluster.
type totals struct {
	name   v1.ResourceName
	want   int64
	byNode map[string]int64
	// free is a float because the sum over all nodes can exceed an int64.
	free float64
	// reported is what the message says of that.
	reported float64
}

// lackOfMinResources returns a shortfall if those of some nodes that take pods have less free than minResources, or nil.
// Every such node counts, since members that do not exist yet may have other selectors and tolerations.
func (t *trial) lackOfMinResources(nodes []int) *shortfall {
	want := capacity.FromList(t.MinResources)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		sum := &totals{name: name, want: want[name], byNode: map[string]int64{}}
		for i := 0; i < len(nodes) && !sum.enough(); i++ {
			if node := nodes[i]; !t.nodes[node].Node().Spec.Unschedulable {
				sum.set(t.name(node), t.unrequested(node, name), t.reserved)
			}
		}
		if !sum.enough() {
			sum.reported = sum.free
			asked := t.MinResources[name]
			interest := t.interest()
			causes := interest.causes().With(capacity.NominationEnded)
			var shortage *devices.Shortage
			if t.inventory.Serves(name) {
				// A change does not tell how many devices its node has free.
				shortage = t.devices.Shortage(t.nodes, []v1.ResourceName{name}, int64(float64(sum.want)-sum.free), 1)
				causes = causes.With(claimCauses...)
			}
			return &shortfall{
				totals: sum, reserved: t.reserved, causes: causes, interest: interest, devices: shortage, rough: t.inventory.Serves(name),
				why: reason.Wait{Reason: v1alpha1.ReasonUnschedulable, Facts: reason.Lacking([]v1.ResourceName{name}, nil)}.Prefixf(
					"%s: minResources asks for %s, and %s is free", reason.ShortOf(name), asked.String(), capacity.Format(name, int64(sum.free))),
			}
		}
	}
	return nil
}

func (t *totals) enough() bool { return t.free >= float64(t.want) }

func (t *totals) set(node string, free int64, reserved capacity.Reservations) {
	free = max(0, free-reserved[node].Resources[t.name])
	t.free += float64(free - t.byNode[node])
	if t.byNode[node] = free; free == 0 {
		delete(t.byNode, node)
	}
}

func (t *totals) observe(change capacity.Change, reserved capacity.Reservations) capacity.Hint {
	before := t.free
	t.set(change.Node, change.Free[t.name], reserved)
	switch {
	case t.enough():
		return capacity.Likely
	case t.free > before:
		return capacity.Closer
	default:
		return capacity.Unchanged
	}
}

// recount looks at the nodes of the old reservations, and at the others only if there seems to be more than there was.
func (t *totals) recount(old capacity.Reservations, now capacity.Present) capacity.Hint {
	for node := range old {
		t.set(node, now.Free(node)[t.name], now.Reserved)
	}
	if t.free > t.reported {
		for node := range t.byNode {
			t.set(node, now.Free(node)[t.name], now.Reserved)
		}
	}
	switch {
	case t.enough():
		return capacity.Likely
	case t.free != t.reported:
		return capacity.Closer
	default:
		return capacity.Unchanged
	}
}
