package limit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// busiestShown is how many groups a limit's status lists.
const busiestShown = 20

// Why says what a pod waits for. It is empty for one that does not wait for a slot on its own.
func (l *Ledger) Why(uid types.UID) reason.Wait {
	switch e := l.entries[uid]; {
	case e == nil:
		return reason.Wait{}
	case e.unfit != nil:
		return l.Withheld(uid)
	case e.stage.holdsSlots():
		return reason.Wait{}
	case e.waiter != nil && e.waiter.stoppedBy != nil:
		return e.waiter.why()
	default:
		return e.Blocked
	}
}

// Why says what the first of a run's pods that wait is waiting for.
func (r *Run) Why() reason.Wait {
	if first := r.foremost(); first != nil {
		return first.why()
	}
	return reason.Wait{}
}

// foremost passes over the pods that lack a node, which are in a queue only to try again.
func (r *Run) foremost() (first *waiter) {
	for w := range r.waiters {
		if w.stoppedBy != nil && (w.gang != nil || w.pods[0].unfit == nil) && (first == nil || w.before(first)) {
			first = w
		}
	}
	return first
}

// lacks is the wait for the slots that a waiter needs of one bucket.
func (w *waiter) lacks(key BucketKey) reason.Wait {
	name, unit, slots := key.Limit.Name, "pods", 1
	name.Key = key.Group
	if key.Limit.PerRun {
		unit = "runs"
	}
	for _, d := range w.needs() {
		if d.BucketKey == key {
			slots = d.slots
		}
	}
	return reason.ForSlots(name, key.Limit.max, unit, w.pods[0].Gang.Name, slots)
}

func (w *waiter) why() reason.Wait {
	b, first := w.stoppedBy, w.pods[0]
	wait := w.lacks(b.BucketKey)
	if _, g := b.reservedFrom(w); g != nil && !wait.Oversized {
		wait = reason.ForReservedSlots(wait.Limit, g.key.String())
	}
	if first.Run != nil && !b.Limit.PerRun && w.gang == nil {
		wait.Message = reason.Clip(wait.Message + first.Run.Note)
	}
	return wait
}

// Waiting counts, by reason, the pods that wait on their own.
func (l *Ledger) Waiting() map[string]int {
	counts := map[string]int{}
	for _, e := range l.entries {
		switch {
		case e.stage == waiting, e.stage == resting && e.gang == nil && e.unfit != nil && !e.unfit.asks:
			counts[v1alpha1.ReasonConcurrencyLimited]++
		case e.stage == resting && (e.gang == nil || e.gang.need.Phase == Admitted):
			counts[e.Blocked.Reason]++
		}
	}
	return counts
}

// InUse counts a limit's slots that are taken.
func (l *Limit) InUse() (used int) {
	for _, b := range l.buckets {
		used += b.used
	}
	return used
}

// Waiting counts a run's pods that wait for a slot.
func (r *Run) Waiting() (pods int) {
	for w := range r.waiters {
		pods += len(w.pods)
	}
	return pods
}

// Status sums up a limit's use.
func (l *Ledger) Status(limit *Limit) v1alpha1.LimitStatus {
	groups := map[string]*v1alpha1.KeyUse{}
	group := func(key string) *v1alpha1.KeyUse {
		if groups[key] == nil {
			groups[key] = &v1alpha1.KeyUse{Key: key}
		}
		return groups[key]
	}
	for key, b := range limit.buckets {
		group(key).InUse = int32(b.used)
	}
	type runGroup struct {
		run   *Run
		group string
	}
	counted := sets.New[runGroup]()
	for e := range limit.entries {
		if withheld := e.unfit != nil && !e.unfit.asks; e.stage != waiting && (e.stage != resting || !withheld && (e.gang == nil || e.gang.waiter == nil)) {
			continue
		}
		for _, key := range e.Buckets {
			once := runGroup{e.Run, key.Group}
			if key.Limit == limit && (!limit.PerRun || !counted.Has(once) && !slices.Contains(e.Run.slots, key)) {
				if limit.PerRun {
					counted.Insert(once)
				}
				group(key.Group).Waiting++
			}
		}
	}
	var status v1alpha1.LimitStatus
	for _, use := range groups {
		status.InUse, status.Waiting, status.Busiest = status.InUse+use.InUse, status.Waiting+use.Waiting, append(status.Busiest, *use)
	}
	slices.SortFunc(status.Busiest, func(a, b v1alpha1.KeyUse) int {
		return cmp.Or(cmp.Compare(b.InUse+b.Waiting, a.InUse+a.Waiting), cmp.Compare(a.Key, b.Key))
	})
	status.Busiest = status.Busiest[:min(len(status.Busiest), busiestShown)]
	return status
}
