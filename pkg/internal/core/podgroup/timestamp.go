package podgroup

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Order is a place in the scheduling queue. It is a value: a pod keeps the one it entered the queue with.
type Order struct {
	Priority int32
	// Timestamp is in Unix microseconds, the precision that is stored.
	Timestamp int64
	// Gang is empty for a plain pod.
	Gang Key
}

// Compare is negative when a goes first: by priority, then timestamp, then key. A gang goes before a plain pod of
// its timestamp.
func (a Order) Compare(b Order) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.Timestamp != b.Timestamp:
		return cmp.Compare(a.Timestamp, b.Timestamp)
	case a.Gang.Name == "" || b.Gang.Name == "":
		return cmp.Compare(b.Gang.Name, a.Gang.Name)
	default:
		return cmp.Or(cmp.Compare(a.Gang.Namespace, b.Gang.Namespace), cmp.Compare(a.Gang.Name, b.Gang.Name))
	}
}

func (g *queuedPodGroup) order() Order {
	return Order{Priority: g.priority(), Timestamp: g.timestamp.UnixMicro(), Gang: g.key}
}

// OrderOf is the place that a gang has now.
func (m *Manager) OrderOf(key Key) Order {
	if g := m.gangs[key]; g != nil {
		return g.order()
	}
	return Order{Gang: key}
}

// followEarliest keeps the timestamp at the earliest member's creation, until it is renewed.
func (g *queuedPodGroup) followEarliest(pod *v1.Pod) {
	if created := pod.CreationTimestamp.Time; !g.fixed && (g.timestamp.IsZero() || created.Before(g.timestamp)) {
		g.timestamp = created
	}
}

// startOver gives a gang that has finished a first timestamp again, when a pod comes that owes nothing to it.
// A PodGroup that is used every night would otherwise be the oldest for ever.
func (g *queuedPodGroup) startOver(mem *member) {
	if g.spec != nil && g.waiting() == 1 && g.placed() == 0 && !g.admittedAt.IsZero() &&
		g.credit.total() >= g.spec.MinMember && g.creditOf(mem.owner) == 0 {
		g.timestamp, g.fixed, g.admittedAt = mem.pod.CreationTimestamp.Time, true, time.Time{}
		g.requeue = requeue{}
	}
}

// failure is the gang's run of failed attempts since it last started.
type failure struct {
	count   int32
	retryAt time.Time
	cause   Failure
	// inVain counts the latest attempts that failed for lack of room while nothing in the cluster changed.
	repeats int
	// parked counts the attempts that left the gang waiting for a change.
	parked int32
}

// failAsUnit renews the gang's timestamp to now plus the backoff.
func (m *Manager) failAsUnit(g *queuedPodGroup, cause Failure, now time.Time) {
	m.totals.Failed++
	g.failure.count = max(g.failure.count, g.failure.count+1) // stays at the largest int32
	g.failure.retryAt = now.Add(m.config.Backoff.Delay(g.failure.count))
	g.failure.cause = Failure{Message: reason.Clip(cause.Message), NoRoom: cause.NoRoom}
	g.renewTimestamp(g.failure.retryAt)
	m.changed(g, true)
}

// renewTimestamp is for a gang that has failed as a unit: its attempt was rolled back, or it did not get ready.
func (g *queuedPodGroup) renewTimestamp(endOfBackoff time.Time) {
	g.timestamp, g.fixed = endOfBackoff, true
}
