package limit

import (
	"cmp"
	"container/heap"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// waiter is a pod, or a gang's quorum, that waits for all its slots at once.
type waiter struct {
	pods  []*entry
	gang  *gang
	order Order
	// stoppedBy is the bucket that last stopped it.
	stoppedBy *bucket
	// run is the one for which it stands in that bucket's line.
	run *Run
	// in is the queue that it is in, and index its place there.
	in    *queue
	index int
}

func (w *waiter) compare(other *waiter) int {
	return cmp.Or(w.order.compare(other.order), byPod(w.pods[0], other.pods[0]))
}

func (w *waiter) before(other *waiter) bool { return w.compare(other) < 0 }

// firstOrder is the place of pods that wait together.
func firstOrder(pods []*entry) Order {
	order := slices.MinFunc(pods, func(a, b *entry) int { return a.Order.compare(b.Order) }).Order
	if g := pods[0].gang; g != nil {
		order.Promotion = max(order.Promotion, g.need.Promotion)
	}
	return order
}

// queue is a heap of waiters.
type queue []*waiter

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].before(q[j]) }
func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *queue) Push(x any) {
	w := x.(*waiter)
	w.in, w.index = q, len(*q)
	*q = append(*q, w)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	w := (*q)[last]
	(*q)[last], w.in = nil, nil
	*q = (*q)[:last]
	return w
}

func (l *Ledger) addWaiter(w *waiter) {
	for _, e := range w.pods {
		if e.Run != nil {
			if e.Run.waiters == nil {
				e.Run.waiters = sets.New[*waiter]()
			}
			e.Run.waiters.Insert(w)
		}
	}
	l.refresh(w)
}

func (l *Ledger) dropWaiter(w *waiter) {
	l.unqueue(w)
	l.stop(w, nil)
	for _, e := range w.pods {
		if e.Run != nil {
			e.Run.waiters.Delete(w)
		}
	}
}

func (l *Ledger) unqueue(w *waiter) {
	if w.in == nil {
		return
	}
	if b := w.stoppedBy; b != nil && w.in == &b.queue {
		l.dirty.Insert(b)
	}
	heap.Remove(w.in, w.index)
}

// refresh has a waiter looked at in the next dispatch, after any that are ahead of it in its buckets.
func (l *Ledger) refresh(w *waiter) {
	l.unqueue(w)
	heap.Push(&l.fresh, w)
	for _, e := range w.pods {
		for _, key := range e.Buckets {
			l.dirty.Insert(l.bucket(key))
		}
	}
}
