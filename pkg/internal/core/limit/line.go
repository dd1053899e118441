package limit

import (
	"cmp"
	"slices"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// numbered is how many runs of a line have a position, and so how many records a departure can rewrite.
const numbered = 20

// line is the order of the runs that wait for a bucket's run slots.
type line struct {
	// places has an item for each run and priority, and waiters counts those that share one.
	places  *btree.BTree[*place]
	waiters map[place]int
	first   []*Run
}

type place struct {
	priority  int32
	promotion int64
	since     Arrival
	run       *Run
}

func (p *place) before(other *place) bool {
	return cmp.Or(cmp.Compare(other.priority, p.priority), cmp.Compare(other.promotion, p.promotion), p.since.Compare(other.since), p.run.Compare(other.run)) < 0
}

// stop notes which bucket, if any, stops a waiter.
func (l *Ledger) stop(w *waiter, b *bucket) {
	l.countInLine(w, -1)
	w.stoppedBy, w.run = b, w.pods[0].Run
	l.countInLine(w, +1)
}

func (l *Ledger) countInLine(w *waiter, delta int) {
	b, p := w.stoppedBy, place{w.order.Priority, w.order.Promotion, w.order.Since, w.run}
	if b == nil || !b.Limit.PerRun || p.run == nil {
		return
	}
	if b.places == nil {
		const degree = 16
		b.places, b.waiters = btree.New(degree, (*place).before), map[place]int{}
	}
	switch b.waiters[p] += delta; b.waiters[p] {
	case 0:
		delete(b.waiters, p)
		b.places.Delete(&p)
		l.reordered.Insert(b)
	case delta:
		b.places.ReplaceOrInsert(&p)
		l.reordered.Insert(b)
	}
}

// renumber reports the runs whose position has changed.
func (l *Ledger) renumber() {
	for b := range l.reordered {
		var first []*Run
		b.places.Ascend(func(p *place) bool {
			if !slices.Contains(first, p.run) {
				first = append(first, p.run)
			}
			return len(first) < numbered
		})
		for _, run := range slices.Concat(first, b.first) {
			if slices.Index(first, run) != slices.Index(b.first, run) {
				l.effects.Moved.Insert(run)
			}
		}
		b.first = first
	}
	clear(l.reordered)
}

// Position is the run's place, from 1, in the line that stops it, or 0. priority is that of its foremost waiting pod.
func (r *Run) Position() (position int, priority int32) {
	w := r.foremost()
	if w == nil {
		return 0, 0
	}
	return slices.Index(w.stoppedBy.first, r) + 1, w.order.Priority
}
