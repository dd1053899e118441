package harness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// replan is how long the scheduler may take to see that work which outranked a gang is out of its way.
const replan = 3 * time.Second

// starvation checks P5. Once the first gang in the queue is overdue, and would fit beside the work that outranks it,
// room is held for it, so that newer work cannot come to be in its way, unless it started before that or is expected to
// end before work that is there does. It counts the seconds in which Muster bound such work.
type starvation struct {
	*world
	started *started
	first   *gang
	// group is the PodGroup that first has. Its hold ends with that.
	group types.UID
	// outranked is when other work last kept first from having room held, and held since when it must have some.
	outranked, held time.Time
	// newcomers holds the pods that have passed it since, as far as they leave it room.
	newcomers sets.Set[types.UID]
	// passers names, for each second, the first of those that was in a gang's way.
	passers map[*gang]map[int64]string
	// ends holds when bound pods are expected to end, and lastEnd is the latest of any that ran while first was.
	ends    map[types.UID]time.Time
	lastEnd time.Time
}

func newStarvation(w *world, started *started) *starvation {
	return &starvation{world: w, started: started, passers: map[*gang]map[int64]string{}, ends: map[types.UID]time.Time{}}
}

func nobody(*v1.Pod) bool { return false }

// head is the first in the queue of the gangs that would fit an empty cluster, or nil. How much their teams borrow does
// not count: it changes with every pod, and a hold that followed it would never have drained its nodes.
func (s *starvation) head() *gang {
	need := func(g *gang) int { return max(1, g.minMember-g.succeeded) }
	var gangs []*gang
	borrows := map[*gang]int{}
	for _, g := range s.gangs {
		if len(g.alive) == 0 && len(g.waiting) >= need(g) {
			gangs, borrows[g] = append(gangs, g), s.borrows(need(g), g.waiters()...)
		}
	}
	slices.SortFunc(gangs, func(a, b *gang) int {
		return cmp.Or(cmp.Compare(borrows[a], borrows[b]), cmp.Compare(corehelpers.PodPriority(b.sample()), corehelpers.PodPriority(a.sample())),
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
	if g != s.first || g != nil && g.uid != s.group {
		s.first, s.held, s.newcomers, s.lastEnd = g, time.Time{}, sets.New[types.UID](), time.Time{}
	}
	inTime := s.followEnds(e)
	if g == nil {
		return
	}
	s.group = g.uid
	member, need := g.sample(), g.minMember-g.succeeded
	outranks := func(pod *v1.Pod) bool { return corehelpers.PodPriority(pod) > corehelpers.PodPriority(member) }
	// A member's condition is written late, so it alone does not tell that the gang has come to be above its max.
	aboveMax := s.aboveMax(need, g.waiters()...)
	if aboveMax || !s.fits(need, g.waiters(), outranks) {
		s.outranked = e.At
	}
	if aboveMax || Condition(member, v1.PodScheduled).Reason != v1.PodReasonUnschedulable {
		s.held = time.Time{}
	} else if s.held.IsZero() && e.At.After(g.timestamp.Add(s.ReserveAfter)) && e.At.Sub(s.outranked) > replan {
		s.held = e.At
	}
	if s.held.IsZero() || !e.IsBinding() || !isMusters(e.New) || began.Before(s.held) || outranks(e.New) || !s.timestampOf(e.New).After(g.timestamp) {
		return
	}
	if s.aheadByQuota(e.New, g) {
		return
	}
	if inTime {
		delete(s.ends, e.New.UID) // or each could let in the next
		return
	}
	s.newcomers.Insert(e.New.UID)
	if !s.fits(need, g.waiters(), func(pod *v1.Pod) bool { return s.newcomers.Has(pod.UID) }) {
		if s.newcomers.Delete(e.New.UID); s.passers[g] == nil {
			s.passers[g] = map[int64]string{}
		}
		s.passers[g][e.At.Unix()] = cmp.Or(s.passers[g][e.At.Unix()], e.New.Name)
	}
}

// aheadByQuota reports whether a pod is within its min where a gang is not.
func (s *starvation) aheadByQuota(pod *v1.Pod, g *gang) bool {
	return s.borrows(1, pod) < s.borrows(g.minMember-g.succeeded, g.waiters()...)
}

// followEnds reports whether an event is the binding of a pod that ends no later than the gang could be estimated to start.
func (s *starvation) followEnds(e Event) (inTime bool) {
	for uid, end := range s.ends {
		if end.After(s.lastEnd) {
			s.lastEnd = end
		}
		if s.pods[uid] == nil {
			delete(s.ends, uid)
		}
	}
	pod := e.Pod()
	if pod.DeletionTimestamp != nil && pod.Spec.NodeName != "" {
		s.ends[pod.UID] = pod.DeletionTimestamp.Time
	}
	seconds, err := strconv.ParseInt(pod.Annotations[v1alpha1.AnnotationExpectedSeconds], 10, 64)
	if err != nil || !e.IsBinding() {
		return false
	}
	s.ends[pod.UID] = e.At.Add(time.Duration(seconds+ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) * time.Second)
	return !s.ends[pod.UID].After(s.lastEnd.Add(inFlight))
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
	for g, passers := range s.passers {
		if len(passers) > s.Overtaking {
			found = append(found, fmt.Sprintf("P5: newer pods took the room of gang %s in %d seconds after it was due to be held: %v", g.key, len(passers), slices.Sorted(maps.Values(passers))))
		}
	}
	return found
}
