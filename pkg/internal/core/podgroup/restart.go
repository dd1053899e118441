package podgroup

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// collectedWithin is how long the workers of an earlier leader are expected to go. Any that are left then were
// orphaned, and the new leader gets no others.
const collectedWithin = time.Minute

// restarts tells which members their workload has superseded. It creates the first new pods while the garbage
// collector has yet to delete the old ones, which must neither admit those nor make up their quorum.
type restarts struct {
	// attempts counts the live members of each restart attempt of a JobSet.
	attempts map[workload.Restart]int
	// leader is the latest of a LeaderWorkerSet's group, and leaderCreated when it came.
	leader        types.UID
	leaderCreated time.Time
	// workers holds the owners of its workers, and earlierWorkers those of its predecessors', until collectedBy.
	workers, earlierWorkers sets.Set[types.UID]
	collectedBy             time.Time
}

func newRestarts() restarts {
	return restarts{attempts: map[workload.Restart]int{}, workers: sets.New[types.UID](), earlierWorkers: sets.New[types.UID]()}
}

func isLive(pod *v1.Pod) bool { return pod.DeletionTimestamp == nil && !podstate.Finished(pod) }

func ownerOrSelf(pod *v1.Pod) types.UID { return cmp.Or(podstate.Owner(pod), pod.UID) }

// countAttempt enters a member under a restart attempt, or with the zero value under none. It reports whether that may
// change which others are superseded.
func (r *restarts) countAttempt(mem *member, restart workload.Restart) bool {
	if restart == mem.restart {
		return false
	}
	before := len(r.attempts)
	if mem.restart != (workload.Restart{}) {
		adjust(r.attempts, mem.restart, -1)
	}
	if mem.restart = restart; restart != (workload.Restart{}) {
		adjust(r.attempts, restart, +1)
	}
	return len(r.attempts) != before && max(len(r.attempts), before) > 1
}

// note takes a version of a member's pod, and reports whether that may change which others are superseded.
func (r *restarts) note(mem *member, pod *v1.Pod, now time.Time) bool {
	if !isLive(pod) {
		return r.countAttempt(mem, workload.Restart{})
	}
	switch role := workload.RoleOf(pod); {
	case role == workload.Worker:
		r.workers.Insert(ownerOrSelf(pod))
	case role == workload.Leader && pod.UID != r.leader:
		if r.leader != "" {
			r.earlierWorkers, r.workers = r.workers, sets.New[types.UID]()
		}
		r.leader, r.leaderCreated, r.collectedBy = pod.UID, pod.CreationTimestamp.Time, time.Time{}
		if by := r.leaderCreated.Add(collectedWithin); now.Before(by) {
			r.collectedBy = by
		}
		return true
	}
	return r.countAttempt(mem, workload.RestartOf(pod))
}

// supersedes judges a live pod. A process that has not seen the earlier leader knows its workers by their bindings.
func (r *restarts) supersedes(pod *v1.Pod) bool {
	if !r.collectedBy.IsZero() && workload.RoleOf(pod) == workload.Worker {
		if pod.Spec.NodeName != "" && podstate.BoundAt(pod).Before(r.leaderCreated) {
			r.earlierWorkers.Insert(ownerOrSelf(pod))
		}
		return r.earlierWorkers.Has(ownerOrSelf(pod))
	}
	if len(r.attempts) < 2 {
		return false
	}
	own := workload.RestartOf(pod)
	for other := range r.attempts {
		if other.JobSet == own.JobSet && other.Attempt > own.Attempt {
			return true
		}
	}
	return false
}

// reviewRestarts judges a gang's live members anew, but for one that the caller is about to.
func (m *Manager) reviewRestarts(g *queuedPodGroup, except *member, now time.Time) {
	for _, mem := range g.at(func(stage) bool { return true }) {
		if mem != except && isLive(mem.pod) && g.restarts.supersedes(mem.pod) != mem.superseded {
			m.update(mem, mem.pod, false, now)
		}
	}
}

func (m *Manager) expireRestart(g *queuedPodGroup, now time.Time) {
	if r := &g.restarts; !r.collectedBy.IsZero() && !now.Before(r.collectedBy) {
		r.collectedBy = time.Time{}
		m.reviewRestarts(g, nil, now)
	}
}
