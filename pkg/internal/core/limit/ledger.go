// Package limit is the ledger of slots, and the queues that wait for them.
//
// A slot is in use because a pod, by UID, is at a stage that holds it, or because a run holds it; there is no counter
// to drift. Waiters are given their slots in order, all of them or none, before they get a scheduling cycle, so a
// burst of pods costs nothing until each is granted its slots. The Ledger is a state machine, and not safe for concurrent use.
package limit

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// Limit is a maximum that applies to each of its groups.
type Limit struct {
	// ID is unique among limits, and lasts through restarts. Name is for users.
	ID   string
	Name v1alpha1.LimitReference
	// PerRun is true when the limit counts runs.
	PerRun bool
	// Last is true for such a limit that a run waits for even while it holds other run slots. A run has at most one.
	Last bool

	max     int
	buckets map[string]*bucket
	// entries holds the pods that it applies to.
	entries sets.Set[*entry]
}

// BucketKey is one group of one limit.
type BucketKey struct {
	Limit *Limit
	Group string
}

// bucket is the state of one group of a limit. It exists while it has a holder or a waiter.
type bucket struct {
	BucketKey
	used int
	// queue holds the waiters that this bucket stopped. Each waiter is in one queue, so it blocks no other.
	queue queue
	// kept is how many free slots are kept for a critical task, during one dispatch.
	kept int
	// permanent counts the slots of pods that are not expected to end.
	permanent int
	// reservedFor lists the gangs for which slots are kept as they come free.
	reservedFor []*gang
	demand
	line
}

func (b *bucket) empty() bool {
	return b.used+len(b.queue)+len(b.reservedFor)+len(b.unfit)+len(b.grantees) == 0
}

func (b *bucket) free() int { return b.Limit.max - b.used - b.kept }

// Effects is what the caller must do after events.
type Effects struct {
	// Activate lists the pods that have been given their slots.
	Activate []*v1.Pod
	// Explain lists the pods whose reason for waiting has changed.
	Explain []*v1.Pod
	// Verify lists the pods whose binding may or may not have happened. Each needs a live read, and then Unbound.
	Verify []*v1.Pod
	// Gangs lists those for which Blocks has another answer.
	Gangs []types.NamespacedName
	// Limits lists the limits whose use has changed, Runs the runs whose slots have, and Moved those whose Position has.
	Limits      sets.Set[*Limit]
	Runs, Moved sets.Set[*Run]
}

// Ledger holds the pods that some limit applies to.
type Ledger struct {
	entries map[types.UID]*entry
	gangs   map[types.NamespacedName]*gang
	// newGangs lists those that SetGang has yet to describe.
	newGangs []types.NamespacedName

	// fresh holds the waiters that no bucket has stopped yet; dirty, the buckets and gangs to look at again.
	fresh      queue
	dirty      sets.Set[*bucket]
	dirtyGangs sets.Set[*gang]
	buckets    int
	// recounted holds the gangs whose surplus has changed.
	recounted sets.Set[*gang]
	// unbalanced holds the buckets whose demand is to be looked at again, and reordered those whose line is.
	unbalanced, reordered sets.Set[*bucket]
	// asking lists the pods that have begun to ask for a node since the last Drain.
	asking []*entry

	grants     alarm.Set[*entry]
	gangGrants alarm.Set[*gang]
	// patience rings when a pod has asked for a node for long.
	patience alarm.Set[*entry]
	effects  Effects
}

// NewLedger returns an empty Ledger.
func NewLedger() *Ledger {
	l := &Ledger{
		entries: map[types.UID]*entry{}, gangs: map[types.NamespacedName]*gang{},
		dirty: sets.New[*bucket](), dirtyGangs: sets.New[*gang](), recounted: sets.New[*gang](),
		unbalanced: sets.New[*bucket](), reordered: sets.New[*bucket](),
	}
	l.resetEffects()
	return l
}

func (l *Ledger) resetEffects() {
	l.effects = Effects{Limits: sets.New[*Limit](), Runs: sets.New[*Run](), Moved: sets.New[*Run]()}
}

// Drain hands out the free slots, and returns the effects of the events since the last call.
func (l *Ledger) Drain(now time.Time) Effects {
	l.dispatch(now)
	l.balance()
	l.timeAsking(now)
	l.renumber()
	e := l.effects
	if len(e.Activate)+len(e.Explain)+len(e.Verify)+len(e.Gangs)+len(e.Limits)+len(e.Runs)+len(e.Moved) == 0 {
		return Effects{}
	}
	l.resetEffects()
	return e
}

// NextAlarm is when Tick has work to do, or zero.
func (l *Ledger) NextAlarm() time.Time {
	return alarm.Earliest(l.grants.Next(), l.gangGrants.Next(), l.patience.Next())
}

// Tick takes back the grants that were not used in time.
func (l *Ledger) Tick(now time.Time) {
	for _, e := range l.grants.Due(now) {
		l.giveUp(e)
	}
	for _, g := range l.gangGrants.Due(now) {
		g.lapsed = true
		l.dirtyGangs.Insert(g)
	}
	for _, e := range l.patience.Due(now) {
		l.askedInVain(e)
	}
}

// Size counts the entries that the Ledger holds. It returns to zero when every pod is gone and every run released.
func (l *Ledger) Size() int { return len(l.entries) + len(l.gangs) + l.buckets }

// SetMax changes a limit. Lowering it takes no slot from a pod that has a node.
func (l *Ledger) SetMax(limit *Limit, maximum int) {
	if limit.max == maximum {
		return
	}
	limit.max = maximum
	l.effects.Limits.Insert(limit)
	for _, b := range limit.buckets {
		l.review(b)
		l.unbalance(b)
		for _, g := range b.reservedFor {
			l.dirtyGangs.Insert(g)
		}
	}
}

// review has a bucket's waiters looked at again, and told anew why they wait.
func (l *Ledger) review(b *bucket) {
	l.dirty.Insert(b)
	for _, w := range slices.Clone(b.queue) {
		l.refresh(w)
		l.stop(w, nil)
	}
}

func (l *Ledger) bucket(key BucketKey) *bucket {
	b := key.Limit.buckets[key.Group]
	if b == nil {
		if key.Limit.buckets == nil {
			key.Limit.buckets = map[string]*bucket{}
		}
		b = &bucket{BucketKey: key}
		key.Limit.buckets[key.Group] = b
		l.buckets++
		l.dirty.Insert(b)
	}
	return b
}

func (l *Ledger) use(key BucketKey, delta int) {
	b := l.bucket(key)
	b.used += delta
	l.effects.Limits.Insert(key.Limit)
	if delta < 0 {
		l.dirty.Insert(b)
	}
}
