package limit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Overtaken reports whether a gang waits for slots that it could have, if single pods did not take each as it frees.
func (l *Ledger) Overtaken(key types.NamespacedName) bool {
	return l.gangs[key] != nil && l.gangs[key].overtaken
}

// attainable reports whether a waiter would have its slots once running work has ended.
func (w *waiter) attainable() bool {
	return !slices.ContainsFunc(w.needs(), func(n need) bool {
		b := n.Limit.buckets[n.Group]
		return n.slots > n.Limit.max || b != nil && n.slots > n.Limit.max-b.permanent
	})
}

func (l *Ledger) usePermanently(b *bucket, delta int) {
	b.permanent += delta
	l.dirtyGangs.Insert(b.reservedFor...)
	for _, w := range b.queue {
		if w.gang != nil {
			l.dirtyGangs.Insert(w.gang)
		}
	}
}

// reserve brings what is kept for a gang in line with what it waits for. Run slots need no keeping: it takes one.
func (l *Ledger) reserve(g *gang) {
	var wanted []need
	if g.need.Reserve && g.waiter != nil && g.waiter.attainable() {
		wanted, g.order = slices.DeleteFunc(g.waiter.needs(), func(n need) bool { return n.Limit.PerRun }), g.waiter.order
	}
	if slices.Equal(wanted, g.reserved) {
		return
	}
	for _, n := range g.reserved {
		b := l.bucket(n.BucketKey)
		b.reservedFor = slices.DeleteFunc(b.reservedFor, func(other *gang) bool { return other == g })
		l.review(b)
	}
	for _, n := range wanted {
		b := l.bucket(n.BucketKey)
		b.reservedFor = append(b.reservedFor, g)
		l.review(b)
	}
	if g.reserved = wanted; len(wanted) > 0 {
		l.recall(g)
	}
}

// recall takes back the slots of single pods behind a gang that have not used them yet, and have preempted nobody.
func (l *Ledger) recall(g *gang) {
	l.withdrawGrants(func(e *entry) bool {
		return e.gang == nil && e.pod.Status.NominatedNodeName == "" && g.order.compare(e.Order) < 0 &&
			slices.ContainsFunc(g.reserved, func(n need) bool { return slices.Contains(e.Buckets, n.BucketKey) })
	})
}

// reservedFrom is how many of a bucket's slots a waiter may not take, and the first gang that they are for. A further
// member of a gang that runs may take any, since that gang may need it in order to end.
func (b *bucket) reservedFrom(w *waiter) (slots int, first *gang) {
	if w.gang == nil && w.pods[0].gang != nil {
		return 0, nil
	}
	for _, g := range b.reservedFor {
		if g != w.gang && g.order.compare(w.order) < 0 {
			slots, first = slots+g.reserved[slices.IndexFunc(g.reserved, func(n need) bool { return n.BucketKey == b.BucketKey })].slots, cmp.Or(first, g)
		}
	}
	return slots, first
}

func (b *bucket) freeFor(w *waiter) int {
	reserved, _ := b.reservedFrom(w)
	return b.free() - reserved
}
