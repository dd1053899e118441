package admission

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Single pods look for victims again no sooner than retryPause, or pausePerPlan for each of them, since each costs a plan.
const retryPause, pausePerPlan = time.Second, 20 * time.Millisecond

// moreVictims is for a pod that may now be preempted or reclaimed.
func (s *State) moreVictims(now time.Time) {
	change := capacity.Change{Cause: capacity.MoreVictims}
	if s.cycle.hasSnapshot {
		s.cycle.missed = append(s.cycle.missed, change)
	}
	s.waitlist.Observe(change, now)
	s.retrySoon(now)
}

// retrySoon has the hopeful pods look for victims again.
func (s *State) retrySoon(now time.Time) {
	s.retryAll = len(s.hopeful) > 0
	s.setRetry(now)
}

func (s *State) setRetry(now time.Time) {
	if len(s.hopeful) > 0 && s.retryAt.IsZero() {
		s.retryAt = now.Add(max(retryPause, time.Duration(len(s.hopeful))*pausePerPlan))
	}
}

// followGated takes a change that may let a pod that max holds fit, once it has preempted. kube-scheduler wakes the others.
func (s *State) followGated(change capacity.Change, now time.Time) {
	if len(s.teams.gated) > 0 && change.Cause != capacity.NeighboursChanged {
		s.setRetry(now)
	}
}

func (s *State) tickQuotas(now time.Time) {
	for _, namespace := range s.teams.grantEnds.Due(now) {
		s.teams.endGrant(namespace)
	}
	if !s.unshieldAt.IsZero() && !now.Before(s.unshieldAt) {
		s.unshieldAt, s.retryAt = time.Time{}, now
		s.moreVictims(now)
	}
	if !s.retryAt.IsZero() && !now.Before(s.retryAt) {
		s.retryAt = time.Time{}
		due := map[types.UID]*v1.Pod{}
		for _, uid := range slices.Sorted(maps.Keys(s.hopeful)) {
			pod := s.hopeful[uid]
			if s.teams.gated[uid] != nil {
				s.teams.due.Insert(pod.Namespace)
			} else if !s.retryAll {
				continue
			}
			if key, member := s.gangOf(pod); member {
				s.waitlist.Consider(key, capacity.Likely, now)
			}
			due[uid] = pod
			delete(s.hopeful, uid)
		}
		s.retryAll = false
		s.activate(due)
	}
}
