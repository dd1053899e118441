package harness

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
)

// evictions checks P6: a pod is preempted only for something that would fit if every pod below it went, or in a
// reclaim every pod of the other teams too, and a gang that loses its quorum that way goes whole.
type evictions struct {
	*world
	// able holds when each gang or pod last waited and could have fitted so.
	able map[preemptor]ability
	// ableNow holds the priorities of those that could in a version of the world.
	ableNow map[preemptor]int32
	ableIn  int
	// disturbed holds when each gang last lost a member otherwise, which the scheduler may have still counted.
	disturbed map[*gang]time.Time
	// marked holds when each victim was last told so. It counts for its gang until it is deleted, which a crash can prevent.
	marked map[types.UID]time.Time
	// remnants holds since when each member has been alive in a gang that preemption left without its quorum.
	remnants map[types.UID]time.Time
	// unjustified holds the preemptions that nothing could use, as far as the stream has shown.
	unjustified []Event
}

// preemptor is a gang or a pod, as a victim's message names it.
type preemptor struct {
	name     string
	reclaims bool
}

type ability struct {
	at       time.Time
	priority int32
}

func newEvictions(w *world) *evictions {
	return &evictions{
		world: w, able: map[preemptor]ability{}, disturbed: map[*gang]time.Time{},
		marked: map[types.UID]time.Time{}, remnants: map[types.UID]time.Time{},
	}
}

func preempted(pod *v1.Pod) bool {
	return pod != nil && Condition(pod, v1.DisruptionTarget).Reason == v1.PodReasonPreemptionByScheduler
}

var preemptorName = regexp.MustCompile(`room for ((?:gang|pod) \S+),`)

func toldTo(victim *v1.Pod) string { return Condition(victim, v1.DisruptionTarget).Message }

// isMark reports whether an event tells a pod of a new preemptor.
func isMark(e Event) bool {
	return preempted(e.New) && (!preempted(e.Old) || toldTo(e.New) != toldTo(e.Old))
}

// preemptorIn is the one that a victim's message names, if any.
func preemptorIn(message string) string {
	if named := preemptorName.FindStringSubmatch(message); named != nil {
		return named[1]
	}
	return ""
}

func asPreemptor(pod *v1.Pod) string { return "pod " + pod.Namespace + "/" + pod.Name }

func (v *evictions) pod(e Event) {
	v.noteAble(e.At)
	pod, g := e.Pod(), v.gangOf(e.Pod())
	if isMark(e) {
		if v.marked[pod.UID] = e.At; !v.justified(e) {
			v.unjustified = append(v.unjustified, e)
		}
	}
	if g == nil {
		return
	}
	switch deleted := e.New == nil || pod.DeletionTimestamp != nil; {
	case !isLive(e.Old) || isLive(e.New):
	case deleted && preempted(pod):
		if !g.recreated && v.marked[pod.UID].Sub(v.disturbed[g]) > v.Lag {
			v.noteRemnants(g, e.At)
		}
	case !v.earns(e):
		v.disturbed[g] = e.At
	}
	if !isAlive(e.New) {
		delete(v.remnants, pod.UID)
	}
	if e.IsBinding() {
		// A spare may preempt once its gang's quorum has nodes, and so before their bindings show. Its own can come first.
		spares := g.waiters()
		if len(spares)+len(g.alive)+g.succeeded > g.minMember {
			spares = append(spares, pod)
			v.able[preemptor{name: asPreemptor(pod)}] = ability{e.At, corehelpers.PodPriority(pod)}
		}
		v.unjustified = slices.DeleteFunc(v.unjustified, func(early Event) bool {
			named := preemptorIn(toldTo(early.New))
			forSpare := slices.ContainsFunc(spares, func(spare *v1.Pod) bool { return named == asPreemptor(spare) })
			return forSpare && e.At.Sub(early.At) <= max(inFlight, v.Lag) && v.justified(early)
		})
	}
	if e.IsBinding() && len(g.alive)+g.succeeded >= g.minMember {
		maps.DeleteFunc(v.remnants, func(uid types.UID, _ time.Time) bool { return g.alive[uid] != nil })
	}
}

func (v *evictions) noteAble(at time.Time) {
	if v.ableIn != v.version {
		v.ableNow, v.ableIn = v.findAble(), v.version
	}
	for name, priority := range v.ableNow {
		v.able[name] = ability{at, priority}
	}
}

func (v *evictions) findAble() map[preemptor]int32 {
	able := map[preemptor]int32{}
	note := func(name string, need int, pods ...*v1.Pod) {
		priority := corehelpers.PodPriority(pods[0])
		stays := func(pod *v1.Pod) bool { return corehelpers.PodPriority(pod) >= priority }
		preempts := priority > 0 && v.fits(need, pods, stays)
		if preempts {
			able[preemptor{name: name}] = priority
		}
		if v.quotas.isTeam(pods[0].Namespace) && (preempts || v.fits(need, pods, func(pod *v1.Pod) bool { return stays(pod) && !v.quotas.mayReclaim(pods[0], pod) })) {
			able[preemptor{name, true}] = priority
		}
	}
	for _, g := range v.gangs {
		if need := max(1, g.minMember-g.succeeded-len(g.alive)); len(g.waiting) >= need {
			note("gang "+g.key.String(), need, g.waiters()...)
		}
	}
	for _, pod := range v.pods {
		if g := v.gangOf(pod); waits(pod) && (g == nil || len(g.alive) > 0) {
			note(asPreemptor(pod), 1, pod)
		}
	}
	return able
}

// justified looks for the preemptor. kube-scheduler's own message names none, and then any will do. Whether the quotas
// allow a reclaim is for P10 to say.
func (v *evictions) justified(e Event) bool {
	named := preemptorIn(toldTo(e.New))
	for p, able := range v.able {
		entitled := p.reclaims == reclaimed(e.New) && (p.reclaims || able.priority > corehelpers.PodPriority(e.New))
		if (named == "" || named == p.name) && entitled && e.At.Sub(able.at) <= v.Lag {
			return true
		}
	}
	return false
}

func (v *evictions) noteRemnants(g *gang, at time.Time) {
	if len(g.alive)+g.succeeded < g.minMember {
		for uid := range g.alive {
			v.remnants[uid] = cmp.Or(v.remnants[uid], at)
		}
	}
}

func (v *evictions) violations(now time.Time) []string {
	var found []string
	for _, e := range v.unjustified {
		found = append(found, fmt.Sprintf("P6: %s was preempted for nothing that could fit: %s", e.New.Name, toldTo(e.New)))
	}
	for uid, since := range v.remnants {
		if now.Sub(since) > skew {
			found = append(found, fmt.Sprintf("P6: %s still runs, though preemption took its gang's quorum", v.pods[uid].Name))
		}
	}
	return found
}
