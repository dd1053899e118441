package podgroup

import (
	"time"

	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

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
	size, done := max(g.spec.MinMember, 1), g.credit.total()
	coming := g.waiting() + g.counts[binding] + g.counts[schedulingGated]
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

// passing reports whether a new gang is on its way through the queue, which is over too soon to be worth a write.
func (g *queuedPodGroup) passing() bool {
	if g.admittedAt.IsZero() {
		return g.failure.count == 0 && (g.state == Queued || g.state == Placing)
	}
	return !g.whole && g.counts[binding] > 0 && !g.lostNode
}

// ours reports whether the gang has, or has had, pods that name one of our profiles.
func (g *queuedPodGroup) ours() bool { return len(g.members) > 0 || !g.timestamp.IsZero() }
