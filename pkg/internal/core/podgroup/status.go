package podgroup

import (
	"time"

	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Summary is a gang's members in the terms of the PodGroup's status.
type Summary struct {
	Phase                      pgv1alpha1.PodGroupPhase
	Running, Succeeded, Failed int32
	// Started is when the gang joined the queue.
	Started time.Time
}

// Summary sums a gang up. It reports false if the PodGroup is gone, or is another scheduler's.
func (m *Manager) Summary(id subject.ID) (Summary, bool) {
	g := m.find(id)
	if g == nil || !g.ours() || g.passing() {
		return Summary{}, false
	}
	return Summary{
		Phase:     g.phase(),
		Running:   int32(g.counts[running]),
		Succeeded: int32(g.counts[succeeded]),
		Failed:    int32(g.counts[failed]),
		Started:   g.timestamp,
	}, true
}

func (g *queuedPodGroup) phase() pgv1alpha1.PodGroupPhase {
	coming := g.waiting() + g.counts[binding] + g.counts[schedulingGated]
	switch end := g.end().Reason; {
	case g.lacks(g.mustBeReady(), func(h *headcount) int { return h.counts[running] }) == 0 && g.admitted:
		return pgv1alpha1.PodGroupRunning
	case end == v1alpha1.ReasonSucceeded:
		return pgv1alpha1.PodGroupFinished
	case end == v1alpha1.ReasonFailed, len(g.jobs) == 0 && g.counts[failed] > 0 && g.alive()+coming < g.needed() && !g.admittedAt.IsZero():
		return pgv1alpha1.PodGroupFailed
	case g.alive() > 0:
		return pgv1alpha1.PodGroupScheduling
	default:
		return pgv1alpha1.PodGroupPending
	}
}

// end says what has become of a gang that has no live or waiting member. It is empty while more pods are expected: from
// a Job, or after an eviction.
func (g *queuedPodGroup) end() reason.Wait {
	done := g.credit.total()
	switch {
	case g.placed()+g.waiting()+g.counts[schedulingGated] > 0:
		return reason.Wait{}
	case len(g.jobs) > 0:
		return g.jobs.outcome(g.credit.byOwner)
	case done < max(1, g.spec.MinMember) && g.admittedAt.IsZero() && (g.state == Parked || !g.ended && (g.requeue.cause.Reason != "" || g.state != Incomplete)):
		return reason.Wait{}
	case done < g.spec.MinMember && g.anyFailed:
		return reason.Waitf(v1alpha1.ReasonFailed, "a member failed, and %d of %d succeeded", done, g.spec.MinMember)
	case done > 0:
		return reason.Waitf(v1alpha1.ReasonSucceeded, "%d members succeeded", done)
	default:
		return reason.Waitf(v1alpha1.ReasonDeleted, "its pods were deleted")
	}
}

// noteEnd is called when a member or a Job has gone or changed.
func (g *queuedPodGroup) noteEnd() {
	if g.spec != nil && !g.ended {
		end := g.end().Reason
		g.ended = end != "" && end != v1alpha1.ReasonSuspended
	}
}

// passing reports whether a new gang is on its way through the queue, which is over too soon to be worth a write.
func (g *queuedPodGroup) passing() bool {
	if g.admittedAt.IsZero() {
		return g.failure.count == 0 && (g.state == Queued || g.state == Placing) && !g.awaitsClaims()
	}
	return !g.whole && g.counts[binding] > 0 && !g.lostNode
}

// ours reports whether the gang has, or has had, pods that name one of our profiles.
func (g *queuedPodGroup) ours() bool { return len(g.members) > 0 || !g.timestamp.IsZero() }
