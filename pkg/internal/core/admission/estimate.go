package admission

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// estimateSlack is how far an estimate may be off before it is changed. A pod starts a moment after it was let in, so
// each that ends just in time would otherwise put the gang off a little, and make room for the next.
const estimateSlack = 10 * time.Second

// lateness is for how long a pod whose end has passed is taken to be about to leave. Many go a moment after their grace.
const lateness = time.Minute

// Ends says when pods will have left their nodes.
type Ends struct {
	// Late holds those that are about to leave, and until when that is believed.
	Known, Late map[types.UID]time.Time
	// Overrun lists those that have outlived their expected-seconds.
	Overrun []*v1.Pod
}

// Estimate is when a gang will fit.
type Estimate struct {
	// StartsAt is zero if the known ends do not tell, and NextEnd is when the passing of time alone can change that.
	StartsAt, NextEnd time.Time
	// Pods counts those on all nodes, and Timed is true if any has a known end.
	Pods  int
	Timed bool
	// Overrun lists the pods that have outlived their expected-seconds on the nodes reserved now, or until now.
	Overrun []*v1.Pod
}

// estimate takes the plan with which the gang fits first within a window, if the pods' ends tell that.
func (d *Decision) estimate(ctx context.Context, problem plan.Problem, occupants []*v1.Pod, ends Ends, window time.Duration) error {
	times, horizon := slices.CompactFunc(slices.SortedFunc(maps.Values(ends.Known), time.Time.Compare), time.Time.Equal), d.Now.Add(window)
	beyond := slices.IndexFunc(times, horizon.Before)
	var nextInWindow time.Time
	if beyond >= 0 {
		times, nextInWindow = times[:beyond], times[beyond].Add(-window)
	}
	if err := cmp.Or(d.bisect(ctx, problem, ends, times), d.awaitLate(ctx, problem, ends, horizon)); err != nil {
		return err
	}
	e, nodes, earlier := &d.Estimate, nodesOf(d.Plan.Assignments), nodesOf(d.Earlier)
	if e.Pods, e.Timed = len(occupants), len(ends.Known)+len(ends.Late) > 0; e.StartsAt.IsZero() {
		e.NextEnd = nextInWindow
	}
	for _, pod := range occupants {
		if nodes.Has(pod.Spec.NodeName) {
			e.NextEnd = alarm.Earliest(e.NextEnd, ends.Known[pod.UID], ends.Late[pod.UID])
		}
	}
	e.Overrun = slices.DeleteFunc(ends.Overrun, func(pod *v1.Pod) bool { return !nodes.Has(pod.Spec.NodeName) && !earlier.Has(pod.Spec.NodeName) })
	return nil
}

// bisect looks for the earliest of some times at which the gang fits. It first tries whether the last estimate stands,
// and keeps its nodes if they do as well as any.
func (d *Decision) bisect(ctx context.Context, problem plan.Problem, ends Ends, times []time.Time) error {
	last, _ := slices.BinarySearchFunc(times, d.StartsAt, time.Time.Compare)
	guesses := []int{len(times) - 1}
	if !d.StartsAt.IsZero() {
		guesses = []int{last, last - 1}
	}
	for low, high := 0, len(times); low < high; {
		i := (low + high) / 2
		if len(guesses) > 0 {
			i, guesses = min(max(guesses[0], low), high-1), guesses[1:]
		}
		result, err := problem.Fit(ctx, plan.Scenario{Ends: ends.Known, AsBefore: true, Without: func(pod *v1.Pod) bool {
			end, known := ends.Known[pod.UID]
			return known && !end.After(times[i])
		}})
		if err != nil {
			return err
		}
		if result.Outcome == plan.Fits {
			high, d.Estimate.StartsAt, d.Plan.Assignments, d.Plan.Headroom = i, times[i], result.Assignments, result.Headroom
		} else {
			low = i + 1
		}
	}
	return nil
}

// awaitLate drops the estimate if the gang would start sooner once the late pods have left, and takes that plan. The
// later start would let in pods that the gang must then wait for.
func (d *Decision) awaitLate(ctx context.Context, problem plan.Problem, ends Ends, horizon time.Time) error {
	if len(ends.Late) == 0 {
		return nil
	}
	before := cmp.Or(d.Estimate.StartsAt, horizon)
	result, err := problem.Fit(ctx, plan.Scenario{Ends: ends.Known, Without: func(pod *v1.Pod) bool {
		end, known := ends.Known[pod.UID]
		return known && end.Before(before) || !ends.Late[pod.UID].IsZero()
	}})
	if result.Outcome == plan.Fits {
		d.Estimate.StartsAt, d.Plan.Assignments, d.Plan.Headroom = time.Time{}, result.Assignments, result.Headroom
	}
	return err
}

func nodesOf(assignments capacity.Assignments) sets.Set[string] {
	nodes := sets.New[string]()
	for _, assignment := range assignments {
		nodes.Insert(assignment.Node)
	}
	return nodes
}

// estimated is the latest estimate for a gang that has a reservation against starvation.
type estimated struct {
	// at is when it was made, and due when it is to be made again, or zero.
	at, due time.Time
	pods    int
	timed   bool
}

// commitEstimate follows the reservation. old is the start that was estimated before.
func (s *State) commitEstimate(now time.Time, d Decision, g podgroup.Gang, old time.Time) {
	if s.config.Policy.BackfillWindow == 0 {
		return
	}
	r := s.reservations.Get(d.Gang)
	s.estimates[d.Gang] = &estimated{at: now, due: d.Estimate.NextEnd, pods: d.Estimate.Pods, timed: d.Estimate.Timed}
	s.estimateDue.Set(d.Gang, d.Estimate.NextEnd)
	if s.cycle.endChanged {
		s.reviseEstimate(r, "", now)
	}
	if !r.StartsAt.Equal(old) {
		s.effects.Records = append(s.effects.Records, subject.Change{ID: g.ID})
	}
	if r.StartsAt.After(old) {
		s.letIn(r, now)
	}
	slices.SortFunc(d.Estimate.Overrun, podstate.Compare)
	for _, pod := range d.Estimate.Overrun {
		if !s.overrun.Has(pod.UID) {
			s.overrun.Insert(pod.UID)
			s.effects.Warnings = append(s.effects.Warnings, pipeline.Warning{Pod: pod, Wait: reason.Waitf(v1alpha1.ReasonOverrun,
				"this pod has run for longer than its %s, in room that is held for gang %s; it is not evicted", v1alpha1.AnnotationExpectedSeconds, d.Gang)})
		}
	}
}

// syncEstimate drops the estimate of a gang that has lost its reservation, or that has no plans while it waits for slots.
func (s *State) syncEstimate(g podgroup.Gang) {
	key := g.Order.Gang
	if s.estimates[key] == nil || g.State.AwaitsPlan() && s.reservations.Get(key).Kind == reservation.AgainstStarvation {
		return
	}
	delete(s.estimates, key)
	s.estimateDue.Set(key, time.Time{})
	s.reservations.StopLending(key)
	if g.ID.Subject.UID != "" {
		s.effects.Records = append(s.effects.Records, subject.Change{ID: g.ID})
	}
}

// reviseEstimate has a gang planned again for a change on a node, which is empty if it is not known. An estimate costs
// in proportion to the cluster's pods, and so does the pause, unless the change is on the gang's own nodes.
func (s *State) reviseEstimate(r *reservation.Reservation, node string, now time.Time) {
	e := s.estimates[r.Order.Gang]
	if e == nil {
		return
	}
	pause := time.Second
	if !r.Covers(node) {
		pause += time.Duration(e.pods) * time.Millisecond
	}
	if due := e.at.Add(pause); e.due.IsZero() || due.Before(e.due) {
		e.due = due
		s.estimateDue.Set(r.Order.Gang, slices.MaxFunc([]time.Time{due, now}, time.Time.Compare))
	}
}

// followEnds takes a change of capacity, which can move a start only where some pod has a known end.
func (s *State) followEnds(change capacity.Change, now time.Time) {
	for _, r := range s.reservations.All() {
		switch e := s.estimates[r.Order.Gang]; {
		case e == nil:
		case change.Cause == capacity.PodBound:
			if e.timed = e.timed || !s.endOf(change.Pod, now).At.IsZero(); e.timed && r.MayBeHinderedBy(change.Pod) {
				s.reviseEstimate(r, change.Pod.Spec.NodeName, now)
			}
		case e.timed && (change.Cause == capacity.PodLeft || change.Cause == capacity.NodeChanged):
			s.reviseEstimate(r, change.Node, now)
		}
	}
}

// endChanged is called when the end of a pod on a node has moved, or with no node those of any pods, bound or not.
func (s *State) endChanged(node string, now time.Time) {
	s.cycle.endChanged = true
	for _, r := range s.reservations.All() {
		s.reviseEstimate(r, node, now)
	}
	if node == "" {
		s.recheckEnds(now)
	}
}

// describeEstimate leaves a recorded start that is near enough.
func (s *State) describeEstimate(id subject.ID, status *v1alpha1.RunRecordStatus) {
	key, _ := id.Gang()
	switch startsAt, old := s.reservations.Get(key).StartsAt, status.EstimatedStartTime; {
	case startsAt.IsZero() || s.gangs.Get(key).ID != id:
		status.EstimatedStartTime = nil
	case old == nil || startsAt.Sub(old.Time).Abs() > estimateSlack:
		status.EstimatedStartTime = &metav1.Time{Time: startsAt.Add(time.Second - 1).Truncate(time.Second)}
	}
}
