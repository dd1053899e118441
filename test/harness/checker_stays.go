package harness

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// stays remembers when each pod counted in its namespace's use. The rules on quotas judge from it afterwards, since
// the quotas' stream may be behind the pods'.
type stays struct {
	byUID       map[types.UID]*stay
	byNamespace map[string][]*stay
	// leaderStops lists when a leader was found to have stopped.
	leaderStops []time.Time
}

// stay is one pod's. A zero time has not come.
type stay struct {
	pod     *v1.Pod
	created moment
	// bound is when it got a node, and byMuster is true if that was a binding of Muster's.
	bound    moment
	byMuster bool
	// failed lists when it said that a binding of it had failed. It counts from before that until the outcome is known.
	failed []time.Time
	// marks lists what it was told of being preempted, and withGang is true if its gang goes whole.
	marks    []mark
	withGang bool
	// left is when it began to terminate or ended, and ended when it finished or was gone.
	left, ended time.Time
}

type mark struct {
	at      time.Time
	message string
}

func newStays() *stays {
	return &stays{byUID: map[types.UID]*stay{}, byNamespace: map[string][]*stay{}}
}

func (all *stays) pod(e Event) {
	pod := e.Pod()
	s, now := all.byUID[pod.UID], moment{e.At, revisionOf(pod)}
	if s == nil {
		s = &stay{created: now}
		all.byUID[pod.UID], all.byNamespace[pod.Namespace] = s, append(all.byNamespace[pod.Namespace], s)
	}
	if s.pod = pod; s.bound.at.IsZero() && pod.Spec.NodeName != "" {
		s.bound, s.byMuster = now, e.IsBinding() && isMusters(pod)
	}
	if waits(e.New) && Condition(pod, v1.PodScheduled).Reason == v1.PodReasonSchedulerError {
		s.failed = append(s.failed, e.At)
	}
	if isMark(e) {
		s.marks = append(s.marks, mark{e.At, toldTo(pod)})
	}
	if !isLive(e.New) {
		s.left = cmp.Or(s.left, e.At)
	}
	if e.New == nil || Finished(pod) {
		s.ended = cmp.Or(s.ended, e.At)
	}
}

// by reports whether a time had come by another.
func by(came, at time.Time) bool { return !came.IsZero() && !came.After(at) }

func (s *stay) inUse(at time.Time) bool { return by(s.bound.at, at) && !by(s.ended, at) }

// leaving reports whether a pod was on its way out at some time, to the leader that made a taking. A leader can stop between
// marking a victim and deleting it. The pod then runs on and counts as any other, unless the next resumes the eviction of
// its gang, or takes it again, which for the same preemptor shows only in its deletion.
func (all *stays) leaving(s *stay, at time.Time, t *taking) bool {
	return by(s.left, at) || slices.ContainsFunc(s.marks, func(m mark) bool {
		stopped := slices.ContainsFunc(all.leaderStops, func(stop time.Time) bool { return by(m.at, stop) && by(stop, t.first.at) && !by(s.left, stop) })
		again := m.message == t.message && by(s.left, t.last.Add(inFlight))
		return by(m.at, at) && (!stopped || s.withGang || again)
	})
}

// pods lists those of a namespace whose stay passes a test.
func (all *stays) pods(namespace string, test func(*stay) bool) (pods []*v1.Pod) {
	for _, s := range all.byNamespace[namespace] {
		if test(s) {
			pods = append(pods, s.pod)
		}
	}
	return pods
}

// moments lists the start of a span, and the times within it at which something happened to a namespace's pods.
func (all *stays) moments(namespace string, from, to time.Time, of func(*stay) time.Time) []time.Time {
	times := []time.Time{from}
	for _, s := range all.byNamespace[namespace] {
		if at := of(s); at.After(from) && !at.After(to) {
			times = append(times, at)
		}
	}
	return times
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
