package limit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Run is a run's part in the ledger. It takes its slots with its first pod. If that pod gets no node it gives them
// back; once a binding is sent it keeps them until it has ended and no pod of it holds them.
type Run struct {
	Namespace string
	Subject   v1alpha1.Subject
	// Transient is true for a run that is no more than its pods, and so keeps nothing between them.
	Transient bool
	// Graph may be nil.
	Graph Graph
	// Note is added to the messages of the tasks that wait.
	Note string

	slots          []BucketKey
	started, ended bool
	// users counts the run buckets of the pods that hold their slots, and firmUsers those of the firm ones.
	users, firmUsers int
	waiters          sets.Set[*waiter]
	// keeping holds the buckets in which slots are kept for the run's critical tasks.
	keeping sets.Set[*bucket]
}

// Graph is a run's way through its tasks.
type Graph interface {
	// Ahead counts the tasks about to appear that outrank one with the given remaining path.
	Ahead(remaining int) int
}

// Slots lists the run slots that the run holds. The caller must not change it.
func (r *Run) Slots() []BucketKey { return r.slots }

// Holds reports whether the run has slots that it will not give back for want of a node.
func (r *Run) Holds() bool { return len(r.slots) > 0 && (r.started || r.firmUsers > 0) }

// HoldsSlot is Holds for one bucket.
func (r *Run) HoldsSlot(key BucketKey) bool { return r.Holds() && slices.Contains(r.slots, key) }

// SetEnded says whether a run is over. It then keeps its slots only for its pods that have yet to stop.
func (l *Ledger) SetEnded(r *Run, ended bool) {
	r.ended, r.started = ended, r.started && !ended
	l.releaseIfUnused(r)
}

func (r *Run) start() {
	if r != nil && len(r.slots) > 0 && !r.Transient && !r.ended {
		r.started = true
	}
}

func (l *Ledger) acquire(r *Run, key BucketKey) {
	if slices.Contains(r.slots, key) {
		return
	}
	r.slots = append(r.slots, key)
	l.use(key, +1)
	l.effects.Runs.Insert(r)
	for w := range r.waiters {
		l.refresh(w)
	}
}

// Restore gives a run a slot that an earlier process stored.
func (l *Ledger) Restore(r *Run, key BucketKey) {
	l.acquire(r, key)
	r.started = true
}

// Release frees a run's slots of one limit, or for nil of all.
func (l *Ledger) Release(r *Run, limit *Limit) {
	held := r.Holds() || r.ended
	r.slots = slices.DeleteFunc(r.slots, func(key BucketKey) bool {
		if limit != nil && key.Limit != limit {
			return false
		}
		l.use(key, -1)
		if held {
			l.unbalance(l.bucket(key))
		}
		l.effects.Runs.Insert(r)
		return true
	})
	r.started = r.started && len(r.slots) > 0
}

func (l *Ledger) releaseIfUnused(r *Run) {
	if r != nil && r.users == 0 && !r.started {
		l.Release(r, nil)
	}
}

// Reconsider is called when the run's Ahead may have fallen.
func (l *Ledger) Reconsider(r *Run) {
	for b := range r.keeping {
		if b.Limit.buckets[b.Group] == b {
			l.dirty.Insert(b)
		}
	}
	r.keeping = nil
}

// Compare orders runs by name. It is for ties that nothing else breaks.
func (r *Run) Compare(other *Run) int {
	a, b := r.Subject, other.Subject
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID), cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(a.Kind, b.Kind))
}
