package podgroup

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

func (g *queuedPodGroup) order() plan.Order {
	return plan.Order{Priority: g.priority(), Promotion: g.promotion, Timestamp: g.timestamp.UnixMicro(), Gang: g.key}
}

// followEarliest keeps the timestamp at the earliest member's creation, until it is renewed.
func (g *queuedPodGroup) followEarliest(pod *v1.Pod) {
	if created := pod.CreationTimestamp.Time; !g.fixed && (g.timestamp.IsZero() || created.Before(g.timestamp)) {
		g.timestamp = created
	}
}

// startOver gives a gang that has ended a first timestamp again, when a pod comes that owes nothing to it. A PodGroup
// that is used every night would otherwise be the oldest for ever. A JobSet that restarts is the same work.
// first is true if no other member waited before it.
func (g *queuedPodGroup) startOver(mem *member, first bool) {
	newOwner := g.ended && mem.owner != g.lastOwner && mem.jobSet == ""
	g.ended, g.lastOwner = false, mem.owner
	if g.spec == nil || !first || g.placed() > 0 || g.continues() {
		return
	}
	switch created := mem.pod.CreationTimestamp.Time; {
	case !g.admittedAt.IsZero() && g.credit.total() >= g.spec.MinMember:
		g.timestamp, g.fixed, g.admittedAt, g.requeue = created, true, time.Time{}, requeue{}
	case newOwner && created.After(g.timestamp):
		g.timestamp, g.fixed, g.admittedAt = created, true, time.Time{}
	}
}

// startOverLate does that for the members that came before the gang's record was read.
func (g *queuedPodGroup) startOverLate() {
	if !g.ended {
		return
	}
	var first *member
	for _, mem := range g.members {
		if mem.stage.waits() && (first == nil || cmp.Or(mem.pod.CreationTimestamp.Compare(first.pod.CreationTimestamp.Time), podstate.Compare(mem.pod, first.pod)) < 0) {
			first = mem
		}
	}
	if first != nil {
		g.startOver(first, true)
	}
}

// failure is the gang's run of failed attempts since it last started.
type failure struct {
	count   int32
	retryAt time.Time
	cause   reason.Wait
	// repeats counts the latest attempts that failed for lack of capacity while nothing in the cluster changed.
	repeats int
	// waitlisted counts the attempts that left the gang waiting for a change.
	waitlisted int32
	// rollbacks counts all that were rolled back, also before any member had a node.
	rollbacks int
}

// failAsUnit renews the gang's timestamp to now plus the backoff.
func (m *Manager) failAsUnit(g *queuedPodGroup, cause reason.Wait, now time.Time) {
	m.totals.Failed++
	g.failure.count = max(g.failure.count, g.failure.count+1) // stays at the largest int32
	g.failure.retryAt = now.Add(m.config.Backoff.Delay(g.failure.count))
	g.failure.cause = cause
	g.failure.cause.Reason = cmp.Or(cause.Reason, v1alpha1.ReasonAttemptFailed)
	g.renewTimestamp(g.failure.retryAt)
	m.changed(g, true)
}

// renewTimestamp is for a gang that has failed as a unit: its attempt was rolled back, or it did not get ready.
func (g *queuedPodGroup) renewTimestamp(endOfBackoff time.Time) {
	g.timestamp, g.fixed = endOfBackoff, true
}
