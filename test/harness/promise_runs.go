package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// runLocks checks P7 for max-concurrent-runs, and that Muster cancels only what a policy allows. A run counts from the
// binding of its first pod that does not clean up, through the gaps between its tasks, until its last pod has stopped.
type runLocks struct {
	runs
	lag time.Duration
}

func newRunLocks(lag time.Duration) *runLocks {
	return &runLocks{runs: runs{byUID: map[string]*runStory{}}, lag: lag}
}

func (l *runLocks) violations(time.Time) []string {
	var found []string
	for _, line := range l.lines() {
		for _, run := range line {
			if others, most := overlapping(run, line); len(others) > 0 {
				found = append(found, fmt.Sprintf("P7: run %s began beside %v, where %d may run at once", run, others, most))
			}
			for _, c := range run.cancellations {
				if fault := l.faultOf(c, run, line); fault != "" {
					found = append(found, fmt.Sprintf("policy: run %s was set to %q, though %s", run, c.status, fault))
				}
			}
		}
	}
	slices.Sort(found)
	return found
}

// overlapping lists the runs that counted when a run began, if they were too many for it or for one of them.
func overlapping(run *runStory, line []*runStory) (others []*runStory, most int) {
	others = matching(line, func(other *runStory) bool {
		return other.began() && other.first < run.first && (len(other.running) > 0 || other.last > run.first)
	})
	most = len(line)
	for _, holder := range append(slices.Clone(others), run) {
		if own, limited := holder.limit(); limited {
			most = min(most, own)
		}
	}
	if len(others) < most {
		return nil, most
	}
	return others, most
}

func matching(line []*runStory, test func(*runStory) bool) []*runStory {
	return slices.DeleteFunc(slices.Clone(line), func(run *runStory) bool { return !test(run) })
}

// faultOf says why a cancellation of Muster's was wrong, or nothing.
func (l *runLocks) faultOf(c cancellation, run *runStory, line []*runStory) string {
	most, _ := run.limit()
	// These are the runs that the scheduler may have had in the line together with this one.
	peers := matching(line, func(other *runStory) bool {
		over := !other.ended.IsZero() && len(other.running) == 0 && run.joined.Sub(other.ended) > l.lag && run.joined.Sub(other.stopped) > l.lag
		return other != run && !other.joined.IsZero() && other.joined.Before(c.at.Add(skew)) && !over
	})
	for _, peer := range peers {
		if own, limited := peer.limit(); limited {
			most = min(most, own)
		}
	}
	switch policy := run.policy(); {
	case c.status != Cancelled && c.status != CancelledRunFinally:
		return "that is no way to cancel"
	case c.status == Cancelled && run.began():
		return "it had begun, and so had to clean up"
	case policy == v1alpha1.PolicySkipNew && run.began():
		return "SkipNew had let it begin"
	case policy == v1alpha1.PolicySkipNew && len(peers) < most:
		return "a slot was free for it"
	case policy == v1alpha1.PolicySkipNew:
		return ""
	case policy != v1alpha1.PolicyKeepLatest && policy != v1alpha1.PolicyCancelRunning:
		return fmt.Sprintf("its policy is %q", policy)
	case !superseded(run, peers, most):
		return "no newer run's policy asks for that"
	default:
		return ""
	}
}

// superseded reports whether a newcomer's policy leaves no place for a run. The newcomer is a newer run, or the run
// itself if its first pod came late. Within one second of creation, the streams cannot tell which run is newer.
func superseded(run *runStory, peers []*runStory, most int) bool {
	newer := matching(peers, func(other *runStory) bool { return !other.created.Before(run.created) })
	newcomers := newer
	if !run.began() {
		newcomers = append(slices.Clone(newer), run)
	}
	return slices.ContainsFunc(newcomers, func(newcomer *runStory) bool {
		return newcomer.policy() == v1alpha1.PolicyKeepLatest && !run.began() && len(newer) > 0 ||
			newcomer.policy() == v1alpha1.PolicyCancelRunning && len(newer) >= most
	})
}
