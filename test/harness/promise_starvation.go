package harness

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
)

// replan is how long the scheduler may take to see that work which outranked a gang is out of its way.
const replan = 3 * time.Second

// starvation checks P5. Once the first gang in the queue is overdue, and would fit beside the work that outranks it,
// room is held for it, so that newer work cannot come to be in its way, unless it started before that. It counts the
// seconds in which Muster bound such work.
type starvation struct {
	*world
	started *started
	first   *gang
	// outranked is when other work last kept first from having room held, and held since when it must have some.
	outranked, held time.Time
	// newcomers holds the pods that have passed it since.
	newcomers sets.Set[types.UID]
	seconds   map[*gang]sets.Set[int64]
}

func newStarvation(w *world, started *started) *starvation {
	return &starvation{world: w, started: started, seconds: map[*gang]sets.Set[int64]{}}
}

func nobody(*v1.Pod) bool { return false }

// head is the first in the queue of the gangs that would fit an empty cluster, or nil.
func (s *starvation) head() *gang {
	need := func(g *gang) int { return max(1, g.minMember-g.succeeded) }
	var gangs []*gang
	for _, g := range s.gangs {
		if len(g.alive) == 0 && len(g.waiting) >= need(g) {
			gangs = append(gangs, g)
		}
	}
	slices.SortFunc(gangs, func(a, b *gang) int {
		return cmp.Or(cmp.Compare(corehelpers.PodPriority(b.sample()), corehelpers.PodPriority(a.sample())),
			a.timestamp.Compare(b.timestamp), cmp.Compare(a.key.String(), b.key.String()))
	})
	for _, g := range gangs {
		if s.fits(need(g), g.waiters(), nobody) {
			return g
		}
	}
	return nil
}

func (s *starvation) pod(e Event) {
	began := s.started.pod(e)
	g := s.head()
	if g != s.first {
		s.first, s.held, s.newcomers = g, time.Time{}, sets.New[types.UID]()
	}
	if g == nil {
		return
	}
	member, need := g.sample(), g.minMember-g.succeeded
	outranks := func(pod *v1.Pod) bool { return corehelpers.PodPriority(pod) > corehelpers.PodPriority(member) }
	if !s.fits(need, g.waiters(), outranks) {
		s.outranked = e.At
	}
	if Condition(member, v1.PodScheduled).Reason != v1.PodReasonUnschedulable {
		s.held = time.Time{}
	} else if s.held.IsZero() && e.At.After(g.timestamp.Add(s.ReserveAfter)) && e.At.Sub(s.outranked) > replan {
		s.held = e.At
	}
	if s.held.IsZero() || !e.IsBinding() || !isMusters(e.New) || began.Before(s.held) || outranks(e.New) || !s.timestampOf(e.New).After(g.timestamp) {
		return
	}
	s.newcomers.Insert(e.New.UID)
	if !s.fits(need, g.waiters(), func(pod *v1.Pod) bool { return s.newcomers.Has(pod.UID) }) {
		s.seconds[g] = sets.New(e.At.Unix()).Union(s.seconds[g])
	}
}

// timestampOf is a pod's place in the queue, which for a member is its gang's.
func (s *starvation) timestampOf(pod *v1.Pod) time.Time {
	if g := s.gangOf(pod); g != nil {
		return g.timestamp
	}
	return pod.CreationTimestamp.Time
}

func (s *starvation) violations(time.Time) []string {
	var found []string
	for g, seconds := range s.seconds {
		if len(seconds) > s.Overtaking {
			found = append(found, fmt.Sprintf("P5: newer pods took the room of gang %s in %d seconds after it was due to be held", g.key, len(seconds)))
		}
	}
	return found
}
