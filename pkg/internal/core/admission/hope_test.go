package admission

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// roomGone is a shortfall that any departure ends, and that finds the room taken when it counts again.
type roomGone struct{ capacity.Unproven }

func (roomGone) Recount(capacity.Present) capacity.Hint { return capacity.Unchanged }

func (roomGone) Observe(change capacity.Change) capacity.Hint {
	if change.Cause == capacity.PodLeft {
		return capacity.Likely
	}
	return capacity.Unchanged
}

func TestLowerPodGivesHopeOnlyIfItMayHaveTakenFreedRoom(t *testing.T) {
	peer := &v1.Pod{Spec: v1.PodSpec{Priority: new(int32(1))}}
	for name, c := range map[string]struct {
		before func(capacity.Shortfall)
		want   capacity.Hint
	}{
		"nothing was freed":   {func(capacity.Shortfall) {}, capacity.Unchanged},
		"a pod left":          {func(s capacity.Shortfall) { s.Observe(capacity.Change{Cause: capacity.PodLeft, Pod: peer}) }, capacity.Possible},
		"a reservation ended": {func(s capacity.Shortfall) { s.Recount(capacity.Present{Released: true}) }, capacity.Possible},
	} {
		shortfall := (&hope{below: 1, preempts: true}).beside(roomGone{})
		c.before(shortfall)
		shortfall.Observe(capacity.Change{Cause: capacity.PodBound, Pod: &v1.Pod{}})
		if got := shortfall.Recount(capacity.Present{}); got != c.want {
			t.Errorf("%s: the hint is %v, want %v", name, got, c.want)
		}
	}
}
