package harness

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
)

const (
	// reclaims ends the message of a victim whose priority does not matter.
	reclaims = "which is within its quota's min, and reclaims what this namespace has borrowed"
	// systemPriority is the least of the system priority classes.
	systemPriority = 2_000_000_000
)

func reclaimed(pod *v1.Pod) bool {
	return strings.HasSuffix(Condition(pod, v1.DisruptionTarget).Message, reclaims)
}

// shared checks P10. Only work within its min reclaims, and only from a team that is above its min just before each
// victim. Priority takes no other team below its min, the system classes aside.
//
// The streams do not show when a preemption was decided, or what the scheduler had heard by then. It is after the victim
// and the preemptor came, so a preemption passes if it was right at any moment since.
type shared struct {
	*world
	takings []*taking
}

// taking is what one preemptor has taken of a gang in one of its attempts, or a plain pod.
type taking struct {
	message string
	victims []*v1.Pod
	first   moment
	last    time.Time
	gang    *gang
	attempt int
	// whole is true for a gang that has not just lost spares.
	whole bool
	// need is how many pods the preemptor had to have nodes for, with those that had one.
	need int
}

func (s *shared) pod(e Event) {
	pod, g := e.Pod(), s.gangOf(e.Pod())
	if g != nil && g.isLeftover(pod) {
		g = nil
	}
	if isMark(e) {
		t := s.takingOf(e, g)
		t.victims, t.last = append(t.victims, pod), e.At
		t.whole = t.whole || g != nil && len(standing(g))+g.succeeded < g.minMember
	}
	for _, t := range s.takings {
		if g != nil && t.gang == g && e.At.Sub(t.last) < inFlight && len(slices.DeleteFunc(standing(g), g.isLeftover)) == 0 {
			t.whole = true
		}
		if t.whole && t.gang == g {
			for _, victim := range t.victims {
				s.stays.byUID[victim.UID].withGang = true
			}
		}
	}
}

func (g *gang) isLeftover(pod *v1.Pod) bool { return slices.Contains(g.leftovers, pod.UID) }

// standing lists the members that are alive and not preempted.
func standing(g *gang) []*v1.Pod {
	return slices.DeleteFunc(slices.Collect(maps.Values(g.alive)), preempted)
}

func (s *shared) takingOf(e Event, g *gang) *taking {
	t := &taking{message: Condition(e.New, v1.DisruptionTarget).Message, first: moment{e.At, revisionOf(e.New)}, gang: g, need: 1}
	if t.gang != nil {
		t.attempt = t.gang.starts
		if i := slices.IndexFunc(s.takings, func(o *taking) bool { return o.gang == t.gang && o.attempt == t.attempt && o.message == t.message }); i >= 0 {
			return s.takings[i]
		}
	}
	if kind, namespace, name := t.preemptor(); kind == "gang" {
		g := s.gang(namespace, name)
		t.need = g.minMember - g.succeeded
	}
	s.takings = append(s.takings, t)
	return t
}

// preemptor is empty for kube-scheduler's own message.
func (t *taking) preemptor() (kind, namespace, name string) {
	kind, name, _ = strings.Cut(preemptorIn(t.message), " ")
	namespace, name, _ = strings.Cut(name, "/")
	return kind, namespace, name
}

// units lists the victims that go in one step each.
func (t *taking) units() [][]*v1.Pod {
	if t.whole {
		return [][]*v1.Pod{t.victims}
	}
	return slices.Collect(slices.Chunk(t.victims, 1))
}

func (s *shared) violations(time.Time) (found []string) {
	for i, t := range s.takings {
		victim := t.victims[0]
		if !s.quotas.isTeam(victim.Namespace) && !reclaimed(victim) || strings.HasPrefix(t.message, v1.DefaultSchedulerName+":") {
			continue
		}
		if wrong := s.newInquiry(t, s.takings[:i+1]).wrong(); wrong != "" {
			found = append(found, fmt.Sprintf("P10: %s %s: %s", victim.Name, wrong, t.message))
		}
	}
	return found
}

// inquiry judges one taking.
type inquiry struct {
	*world
	*taking
	decision
	namespace string
	// since is the earliest moment of the pods' stream that it may have been decided from.
	since time.Time
	// preemptors holds the pods that it may have been for, and together what else they took of the namespace until then.
	preemptors []*stay
	together   []*taking
}

func (s *shared) newInquiry(t *taking, sofar []*taking) *inquiry {
	q := &inquiry{world: s.world, taking: t, namespace: t.victims[0].Namespace}
	q.together = slices.DeleteFunc(slices.Clone(sofar), func(o *taking) bool { return o.message != t.message || o.victims[0].Namespace != q.namespace })
	q.heardOf, q.written = t.first.at.Add(-inFlight-s.Lag), t.first.revision
	kind, namespace, name := t.preemptor()
	for _, p := range s.stays.byUID {
		named := p.pod.Namespace == namespace && (kind == "pod" && p.pod.Name == name || kind == "gang" && groupOf(p.pod) == name)
		if by(p.created.at, t.first.at) && !by(p.ended, q.heardOf) && (named || kind == "" && isMusters(p.pod) && !by(p.bound.at, q.heardOf)) {
			q.preemptors = append(q.preemptors, p)
		}
	}
	var victims []*stay
	for _, victim := range t.victims {
		victims = append(victims, s.stays.byUID[victim.UID])
	}
	for _, side := range [][]*stay{victims, q.preemptors} {
		if len(side) == 0 {
			continue
		}
		if came := slices.MinFunc(side, func(a, b *stay) int { return a.created.at.Compare(b.created.at) }).created; came.at.After(q.since) {
			q.after.revision, q.since = came.revision, came.at
		}
	}
	q.since = later(q.since, q.heardOf)
	return q
}

// wrong is empty if the taking keeps the promise.
func (q *inquiry) wrong() string {
	_, claimant, _ := q.preemptor()
	outranks := func(p *stay) bool { return corehelpers.PodPriority(p.pod) > corehelpers.PodPriority(q.victims[0]) }
	exempt := func(p *stay) bool {
		return outranks(p) && (p.pod.Namespace == q.namespace || corehelpers.PodPriority(p.pod) >= systemPriority)
	}
	switch isReclaim := reclaimed(q.victims[0]); {
	case isReclaim && !q.claimantWasWithinMin(claimant):
		return "was reclaimed for work that is not within its min"
	case slices.ContainsFunc(q.preemptors, exempt):
		return ""
	case (!isReclaim || slices.ContainsFunc(q.preemptors, outranks)) && q.atSomeMoment(q.keepsMin):
		return ""
	case !isReclaim:
		return "was preempted, which took its team below its min"
	case claimant == q.namespace || !isMusters(q.victims[0]) || !q.atSomeMoment(q.borrowed):
		return "was reclaimed, though it had borrowed nothing"
	default:
		return ""
	}
}

func (q *inquiry) claimantWasWithinMin(namespace string) bool {
	for _, at := range q.stays.moments(namespace, q.since, q.first.at, func(s *stay) time.Time { return later(s.ended, s.created.at) }) {
		var waiting []*v1.Pod
		need := q.need
		for _, p := range q.preemptors {
			if p.inUse(at) {
				need--
			} else if !by(p.ended, at) {
				waiting = append(waiting, p.pod)
			}
		}
		inUse := q.stays.pods(namespace, func(s *stay) bool { return s.inUse(at) })
		if slices.ContainsFunc(q.quotas.possible(namespace, q.decision), func(v *quotaVersion) bool { return q.quotas.withinMin(v, inUse, waiting, need) }) {
			return true
		}
	}
	return false
}

// atSomeMoment tries a test on each quota that the victims' namespace may have had, with the pods that it was left, and
// with the victims that had not gone before. A pod is left to it from when it has a place, which is before its binding.
func (q *inquiry) atSomeMoment(test func(quota *quotaVersion, left []*v1.Pod, taken [][]*v1.Pod) bool) bool {
	landed := q.first.at.Add(inFlight)
	for _, at := range q.stays.moments(q.namespace, q.since, q.first.at, func(s *stay) time.Time { return s.created.at }) {
		var taken [][]*v1.Pod
		for _, t := range q.together {
			if !t.last.Before(at) {
				taken = append(taken, t.units()...)
			}
		}
		victims := slices.Concat(taken...)
		left := q.stays.pods(q.namespace, func(s *stay) bool {
			placed := by(s.bound.at, landed) || slices.ContainsFunc(s.failed, func(failed time.Time) bool { return failed.After(at.Add(-inFlight)) && by(failed, landed) })
			return placed && by(s.created.at, at) && !q.stays.leaving(s, at, q.taking) && !slices.ContainsFunc(victims, func(victim *v1.Pod) bool { return victim.UID == s.pod.UID })
		})
		if slices.ContainsFunc(q.quotas.possible(q.namespace, q.decision), func(v *quotaVersion) bool { return test(v, left, taken) }) {
			return true
		}
	}
	return false
}

func (q *inquiry) keepsMin(quota *quotaVersion, left []*v1.Pod, _ [][]*v1.Pod) bool {
	for name := range quota.Min {
		if least, named := quota.guarantee(name); named && !q.quotas.use(name, q.victims...).IsZero() && q.quotas.use(name, left...).Cmp(least) < 0 {
			return false
		}
	}
	return true
}

// borrowed reports whether some victim can have been the last, with its team above min just before. Victims are
// told in any order. A resource that only max names has a min of 0.
func (q *inquiry) borrowed(quota *quotaVersion, left []*v1.Pod, taken [][]*v1.Pod) bool {
	for _, named := range []v1.ResourceList{quota.Min, quota.Max} {
		for name := range named {
			if !q.quotas.use(name, q.victims...).IsZero() && slices.ContainsFunc(taken, func(last []*v1.Pod) bool {
				return q.quotas.use(name, slices.Concat(left, last)...).Cmp(quota.Min[name]) > 0
			}) {
				return true
			}
		}
	}
	return false
}
