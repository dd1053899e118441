package limit

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// dispatch gives slots to every waiter that can have all of its own, in order. A waiter that cannot is passed over.
func (l *Ledger) dispatch(now time.Time) {
	if l.checkRecounted(); len(l.dirtyGangs) > 0 {
		for _, g := range slices.SortedFunc(maps.Keys(l.dirtyGangs), func(a, b *gang) int { return cmp.Compare(a.key.String(), b.key.String()) }) {
			l.syncGang(g, now)
		}
		clear(l.dirtyGangs)
	}
	if len(l.fresh)+len(l.dirty) == 0 {
		return
	}
	var stopped queue
	var touched []*bucket
	for w := l.next(&touched); w != nil; w = l.next(&touched) {
		heap.Remove(w.in, w.index)
		b := l.obstacle(w)
		if b == nil {
			l.grant(w, now)
			continue
		}
		heap.Push(&stopped, w)
		touched = append(touched, b)
		if w.stoppedBy != b {
			l.stop(w, b)
			l.announce(w)
		}
	}
	for len(stopped) > 0 {
		w := heap.Pop(&stopped).(*waiter)
		heap.Push(&w.stoppedBy.queue, w)
	}
	for _, b := range slices.AppendSeq(touched, maps.Keys(l.dirty)) {
		b.kept = 0
		if b.empty() && b.Limit.buckets[b.Group] == b {
			delete(b.Limit.buckets, b.Group)
			l.buckets--
		}
	}
	clear(l.dirty)
}

// next is the foremost waiter that is new, or first in the queue of a bucket with a free slot. A bucket that has
// nothing more to give moves from dirty to done.
func (l *Ledger) next(done *[]*bucket) *waiter {
	var first *waiter
	if len(l.fresh) > 0 {
		first = l.fresh[0]
	}
	for b := range l.dirty {
		if len(b.queue) == 0 || b.free() <= 0 {
			l.dirty.Delete(b)
			*done = append(*done, b)
		} else if first == nil || b.queue[0].before(first) {
			first = b.queue[0]
		}
	}
	return first
}

// need is how many slots a waiter needs of one bucket.
type need struct {
	BucketKey
	slots int
}

// needs lists run slots first. A run that holds one waits for no other, or two runs could wait for each other. It may wait
// for its Last, whose holders wait for none.
func (w *waiter) needs() []need {
	var list []need
	for i, e := range w.pods {
		for _, key := range e.Buckets {
			if key.Limit.PerRun && (len(e.Run.slots) > 0 && !key.Limit.Last || slices.Contains(e.Run.slots, key) || slices.ContainsFunc(w.pods[:i], func(o *entry) bool {
				return o.Run == e.Run && slices.Contains(o.Buckets, key)
			})) {
				continue
			}
			if at := slices.IndexFunc(list, func(d need) bool { return d.BucketKey == key }); at >= 0 {
				list[at].slots++
			} else if key.Limit.PerRun {
				list = slices.Insert(list, 0, need{key, 1})
			} else {
				list = append(list, need{key, 1})
			}
		}
	}
	return list
}

// obstacle is a bucket that stops the waiter, or nil.
func (l *Ledger) obstacle(w *waiter) *bucket {
	needs := w.needs()
	var full *bucket
	for _, d := range needs {
		switch b := l.bucket(d.BucketKey); {
		case d.slots > d.Limit.max:
			return b
		case b.freeFor(w) < d.slots && (full == nil || b == w.stoppedBy):
			full = b
		}
	}
	run := w.pods[0].Run
	if full != nil || w.gang != nil || run == nil || run.Graph == nil {
		return full
	}
	ahead := run.Graph.Ahead(w.order.Remaining)
	for _, d := range needs {
		if b := l.bucket(d.BucketKey); !d.Limit.PerRun && b.free() <= ahead {
			b.kept += b.free()
			run.keeping = sets.New(b).Union(run.keeping)
			return b
		}
	}
	return nil
}

func (l *Ledger) grant(w *waiter, now time.Time) {
	l.dropWaiter(w)
	for _, e := range w.pods {
		l.setStage(e, granted)
		l.effects.Activate = append(l.effects.Activate, e.pod)
		if w.gang == nil {
			l.grants.Set(e, now.Add(grantTimeout))
		}
	}
	if w.gang != nil {
		w.gang.waiter, w.gang.choice = nil, nil
		l.timeGrant(w.gang, now)
		l.reserve(w.gang)
		l.tellGang(w.gang, reason.Wait{})
	}
}

func (l *Ledger) announce(w *waiter) {
	if w.gang != nil {
		if overtaken := !w.stoppedBy.Limit.PerRun && w.attainable(); overtaken != w.gang.overtaken {
			w.gang.overtaken, l.effects.Gangs = overtaken, append(l.effects.Gangs, w.gang.key)
		}
		l.tellGang(w.gang, w.why())
	} else {
		l.effects.Explain = append(l.effects.Explain, w.pods[0].pod)
	}
}
