package podgroup

import (
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/why"
)

// Why says what a parked member waits for. It is empty for any other pod.
func (m *Manager) Why(uid types.UID) why.Wait {
	if mem := m.members[uid]; mem != nil && mem.stage.waits() && mem.gang.state < Queued {
		return mem.gang.why()
	}
	return why.Wait{}
}

// Parked lists the members that wait with a parked gang, and why.
func (m *Manager) Parked(key Key) ([]*v1.Pod, why.Wait) {
	if g := m.gangs[key]; g != nil && g.state < Queued {
		return g.waitingPods(), g.why()
	}
	return nil, why.Wait{}
}

func (g *queuedPodGroup) why() why.Wait {
	name := g.key.Name
	switch g.state {
	case Missing:
		if kind, object, implied := strings.Cut(name, "/"); implied {
			return why.Waitf(v1alpha1.ReasonPodGroupNotFound, "%s %q, which gives the size of the gang, is not found in namespace %s", kind, object, g.key.Namespace)
		}
		return why.Waitf(v1alpha1.ReasonPodGroupNotFound, "PodGroup %q does not exist in namespace %s", name, g.key.Namespace)
	case Invalid:
		return why.Waitf(v1alpha1.ReasonInvalidPodGroup, "gang %s cannot be scheduled: %s", name, g.spec.Problem)
	case Paused:
		return g.whyPaused()
	case Requeueing:
		return why.Waitf(v1alpha1.ReasonPodsReadyTimeout, "gang %s is backing off until %s, for requeue %d: %s",
			name, g.requeue.at.UTC().Format(time.RFC3339), g.requeue.count, g.requeue.cause.Message)
	case Incomplete:
		return why.Waitf(v1alpha1.ReasonWaitingForMembers, "gang %s waits for members: %s", name, g.headcount())
	case BackingOff:
		reason := v1alpha1.ReasonAttemptFailed
		if g.failure.cause.NoRoom {
			reason = v1alpha1.ReasonUnschedulable
		}
		return why.Waitf(reason, "gang %s failed attempt %d and tries again at %s: %s",
			name, g.failure.count, g.failure.retryAt.UTC().Format(time.RFC3339), g.failure.cause.Message)
	case Limited:
		return g.limited
	case Short:
		return why.Waitf(v1alpha1.ReasonUnschedulable, "gang %s waits for room: %s%s", name, g.place.message, g.whyHeld())
	case Admitted:
		if g.line != nil && g.counts[idle] > 0 {
			return why.Waitf(v1alpha1.ReasonUnschedulable, "gang %s lacks %d of %d members: %s",
				name, g.missing(), g.spec.MinMember, g.place.message)
		}
		return why.Wait{}
	default:
		return why.Waitf(v1alpha1.ReasonQueued, "gang %s waits for its turn", name)
	}
}

func (g *queuedPodGroup) headcount() string {
	text := fmt.Sprintf("%d of %d members exist", g.waiting(), g.quorum())
	if n := g.counts[gated]; n > 0 {
		text += fmt.Sprintf(", not counting %d with scheduling gates", n)
	}
	if n := g.spec.MinMember - g.quorum(); n > 0 {
		text += fmt.Sprintf(" (minMember %d, less %d that succeeded or still run)", g.spec.MinMember, n)
	}
	return text
}

// Summary is a gang's members in the terms of the PodGroup's status.
type Summary struct {
	Phase                      pgv1alpha1.PodGroupPhase
	Running, Succeeded, Failed int32
	// Started is when the gang joined the queue.
	Started time.Time
}

func (m *Manager) find(id Identity) *queuedPodGroup {
	if g := m.gangs[id.Key]; g != nil && g.spec != nil && g.spec.Subject == id.Subject {
		return g
	}
	return nil
}

// Summary sums a gang up. It reports false if the PodGroup is gone, or is another scheduler's.
func (m *Manager) Summary(id Identity) (Summary, bool) {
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
	size, done := max(g.spec.MinMember, 1), g.credit.total()
	coming := g.waiting() + g.counts[binding] + g.counts[gated]
	switch {
	case g.counts[running] > 0 && g.counts[running]+done >= size:
		return pgv1alpha1.PodGroupRunning
	case max(done, g.spec.Done) >= max(size, g.spec.Total) && g.alive()+coming == 0:
		return pgv1alpha1.PodGroupFinished
	case g.counts[failed] > 0 && g.alive()+coming+done < size && !g.admittedAt.IsZero():
		return pgv1alpha1.PodGroupFailed
	case g.alive() > 0:
		return pgv1alpha1.PodGroupScheduling
	default:
		return pgv1alpha1.PodGroupPending
	}
}

// Describe fills in the status of a gang's RunRecord. It reports whether the gang has pods of ours, and so is ours
// to keep a record of.
func (m *Manager) Describe(id Identity, status *v1alpha1.RunRecordStatus, now time.Time) bool {
	g := m.find(id)
	if g == nil {
		if status.Phase != v1alpha1.PhaseFinished {
			why.Finish(status, v1alpha1.ReasonDeleted, id.Subject.Kind+" was deleted", now)
		}
		return false
	}
	g.store(status)
	g.describeRequeue(status, now)
	if g.waiting() > 0 {
		status.Priority = g.priority()
	}
	switch phase := g.phase(); {
	case phase == pgv1alpha1.PodGroupFinished:
		why.Finish(status, v1alpha1.ReasonSucceeded, fmt.Sprintf("%d members succeeded", g.credit.total()), now)
	case phase == pgv1alpha1.PodGroupFailed && g.alive()+g.waiting() == 0:
		why.Finish(status, v1alpha1.ReasonFailed, fmt.Sprintf("%d of %d members failed", g.counts[failed], g.spec.MinMember), now)
	case len(g.members) == 0 && status.Phase == v1alpha1.PhaseFinished:
	case g.state == Paused:
		why.Report(status, v1alpha1.PhaseParked, g.why())
	case phase == pgv1alpha1.PodGroupRunning:
		why.Report(status, v1alpha1.PhaseRunning, why.Wait{})
	case g.state == Admitted:
		why.Report(status, v1alpha1.PhaseScheduled, g.why())
	default:
		why.Report(status, v1alpha1.PhaseWaiting, g.why())
	}
	return g.ours() && !g.passing()
}

// passing reports whether a new gang is on its way through the queue, which is over too soon to be worth a write.
func (g *queuedPodGroup) passing() bool {
	if g.admittedAt.IsZero() {
		return g.failure.count == 0 && (g.state == Queued || g.state == Placing)
	}
	return !g.whole && g.counts[binding] > 0 && g.holds.id == 0
}

// PayerOf is the gang that a member's usage is charged to, if it has one.
func (m *Manager) PayerOf(uid types.UID) (v1alpha1.Subject, bool) {
	if mem := m.members[uid]; mem != nil && mem.gang.spec != nil && !mem.former {
		return mem.gang.spec.Subject, true
	}
	return v1alpha1.Subject{}, false
}

// LastEnd is when the last of a gang's members finished, or zero.
func (m *Manager) LastEnd(id Identity) time.Time {
	if g := m.find(id); g != nil {
		return g.lastEnd
	}
	return time.Time{}
}

// ours reports whether the gang has, or has had, pods that name one of our profiles.
func (g *queuedPodGroup) ours() bool { return len(g.members) > 0 || !g.timestamp.IsZero() }
