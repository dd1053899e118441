package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

var gangNames = []string{"a", "b", "c"}

func pick[T *v1.Pod | Work](t *rapid.T, from []T) T {
	if len(from) == 0 {
		t.Skip()
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "which")]
}

func drawOptions(t *rapid.T, own string) []option {
	options := append(drawTraits(t, own, gangNames, true), priority(rapid.IntRange(0, 2).Draw(t, "priority")), grace(rapid.IntRange(0, 1).Draw(t, "grace")*20))
	if rapid.Bool().Draw(t, "limited") {
		options = append(options, limited)
	}
	if seconds := 60 * rapid.IntRange(0, 3).Draw(t, "expected minutes"); seconds > 0 {
		options = append(options, expected(fmt.Sprint(seconds)))
	}
	return options
}

// drawRules gives a gang's members a topology and roles. Their ranks come round again, as those of replacements do.
func drawRules(t *rapid.T, w *world) []option {
	options := drawTopology(t)
	if _, prefers := template(options...).Annotations[v1alpha1.AnnotationTopologyPreferred]; prefers && sometimes(t, "waits", 2) {
		options = append(options, annotated("topology-wait-seconds", "100"))
	}
	if options != nil && !sometimes(t, "unranked", 4) {
		options = append(options, func(pod *v1.Pod) { ranked(w.serial % 4)(pod) })
	}
	if sometimes(t, "roles", 3) {
		options = append(options, minPerRole("odd=1"), func(pod *v1.Pod) { as([]string{"even", "odd"}[w.serial%2])(pod) })
	}
	return options
}

// anyEvent is everything that can happen, in any order. The members of a gang differ in size, and in whether they need a slot.
func anyEvent(t *rapid.T, w *world) map[string]func(*rapid.T) {
	gang, options := rapid.SampledFrom(gangNames), map[string][]option{}
	for _, name := range gangNames {
		options[name] = slices.Concat(drawOptions(t, name), drawSharing(t, w, name), drawRules(t, w))
	}
	work := func(t *rapid.T) {
		for n := rapid.IntRange(1, 8).Draw(t, "steps"); n > 0 && len(w.Pending()) > 0; n-- {
			w.do(pick(t, w.Pending()))
		}
	}
	return map[string]func(*rapid.T){
		"group":   func(t *rapid.T) { w.group(gang.Draw(t, "gang"), rapid.IntRange(1, 4).Draw(t, "minMember")) },
		"ungroup": func(t *rapid.T) { w.DeleteGang(w.key(gang.Draw(t, "gang"))) },
		"members": func(t *rapid.T) {
			name := gang.Draw(t, "gang")
			w.members(name, rapid.IntRange(1, 4).Draw(t, "pods"), append(slices.Clone(options[name]), cpus(rapid.IntRange(1, 2).Draw(t, "cpus")))...)
		},
		"unlimited member": func(t *rapid.T) {
			name := gang.Draw(t, "gang")
			w.members(name, 1, append(slices.Clone(options[name]), func(pod *v1.Pod) { delete(pod.Labels, "limited") })...)
		},
		"plain":   func(t *rapid.T) { w.plain("plain", 1, drawOptions(t, "other")...) },
		"foreign": func(t *rapid.T) { w.plain("foreign", 1, foreign) },
		"gated": func(t *rapid.T) {
			name := gang.Draw(t, "gang")
			w.members(name, 1, append(slices.Clone(options[name]), gated)...)
		},
		"ungate": func(t *rapid.T) {
			pod := pick(t, w.where("", func(pod *v1.Pod) bool { return len(pod.Spec.SchedulingGates) > 0 }))
			w.Edit(pod.UID, func(pod *v1.Pod) { pod.Spec.SchedulingGates = nil })
		},
		"taint": func(t *rapid.T) {
			node := w.nodes[rapid.SampledFrom(slices.Sorted(maps.Keys(w.nodes))).Draw(t, "node")].DeepCopy()
			if node.Spec.Taints = nil; rapid.Bool().Draw(t, "tainted") {
				taint(node)
			}
			w.SetNode(node)
		},
		"delete": func(t *rapid.T) { w.Delete(pick(t, w.Pods()).UID) },
		"exit": func(t *rapid.T) {
			w.Exit(pick(t, w.where("", occupies)).UID, rapid.SampledFrom([]v1.PodPhase{v1.PodSucceeded, v1.PodFailed}).Draw(t, "phase"))
		},
		"goes in a plan": w.goesInAPlan,
		"limit":          func(t *rapid.T) { w.limit(rapid.IntRange(1, 4).Draw(t, "max")) },
		"quota":          func(t *rapid.T) { w.SetQuota(w.namespace, drawQuota(t)) },
		"promote":        func(t *rapid.T) { w.promote(gang.Draw(t, "gang")) },
		"pause":          func(t *rapid.T) { w.edit(gang.Draw(t, "gang"), pausing(rapid.Bool().Draw(t, "evict"))) },
		"resume":         func(t *rapid.T) { w.edit(gang.Draw(t, "gang"), resuming) },
		"work":           work, "more work": work,
		"all work":      func(*rapid.T) { w.run() },
		"binding fails": func(t *rapid.T) { w.FailBinding(pick(t, w.pending(Bind))) },
		"stall":         func(t *rapid.T) { w.Skip(time.Duration(rapid.IntRange(1, 70).Draw(t, "seconds")) * time.Second) },
		"crash":         func(*rapid.T) { w.Restart() },
	}
}

// goesInAPlan has a pod deleted between the snapshot of one of the next plans and its decision.
func (w *world) goesInAPlan(t *rapid.T) {
	uid, plans := pick(t, w.Pods()).UID, w.Plans+rapid.IntRange(1, 3).Draw(t, "plans")
	w.DuringPlan = func() {
		if w.Plans == plans && uid != w.inFlight {
			w.Remove(uid)
		}
	}
}

func (w *world) isMember(pod *v1.Pod) bool { return w.Admitter().IsMember(pod.UID) }

// checkAtRest fails if a pod waits without a word, or though it fits: as things are, or with the pods below it gone.
func (w *world) checkAtRest() {
	if len(w.InPermit()) > 0 {
		w.t.Fatalf("P3: %v hold nodes at rest", w.InPermit())
	}
	needsSlot := func(pod *v1.Pod) bool { return pod.Labels["limited"] != "" }
	asking := w.asking(needsSlot)
	if len(asking) > max(0, w.maximum()-w.slotsInUse()) {
		w.t.Fatalf("%d pods ask for a node, with %d of %d slots in use:\n%s", len(asking), w.slotsInUse(), w.maximum(), w.describe())
	}
	bound := w.where("", occupies)
	for _, pod := range w.where("", func(pod *v1.Pod) bool { return podstate.Waiting(pod) && pod.Spec.SchedulerName == SchedulerName }) {
		if w.Admitter().Why(pod.UID).Message+podstate.Told(pod).Message == "" {
			w.t.Fatalf("P9: %s waits without a word:\n%s", pod.Name, w.describe())
		}
		pods, need, gang := []*v1.Pod{pod}, 1, gangOf(pod)
		if spec := w.gangs[w.key(gang)]; gang != "" {
			// Members that need no slot go first, so a gang that has some is sure to start only if those are enough.
			if pods = w.where(gang, podstate.Waiting); slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return !needsSlot(pod) }) {
				pods = slices.DeleteFunc(pods, needsSlot)
			}
			if spec == nil || len(pods) < spec.MinMember || pod != pods[0] {
				continue
			}
			need = spec.MinMember
		}
		if pods = w.underMax(pods); len(pods) == 0 {
			continue
		}
		// The oracle does not know how unranked members are cut.
		if pod.Annotations[v1alpha1.AnnotationTopologySlice] != "" && pod.Labels[rankLabel] == "" {
			continue
		}
		// The ledger picks the members that get the slots, so only a limit that has room for all of them is out of the way.
		if needsSlot(pod) && w.slotsInUse()+len(pods) > w.maximum() {
			continue
		}
		// It picks them by size and role and not by slice, so the manual promises nothing for a sliced gang with spares.
		if needsSlot(pod) && pod.Annotations[v1alpha1.AnnotationTopologySlice] != "" && len(pods) > need-w.succeeded[gang] {
			continue
		}
		peers := slices.DeleteFunc(slices.Clone(bound), func(other *v1.Pod) bool { return corehelpers.PodPriority(other) < corehelpers.PodPriority(pod) })
		if w.fits(pods, need, bound) || w.fits(pods, need, peers) {
			w.t.Fatalf("P4: %s waits, and %d like it fit:\n%s", pod.Name, need, w.describe())
		}
	}
}

func TestAnyOrderOfEventsKeepsThePromisesAndLeaksNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reserving := rapid.Bool().Draw(t, "reserving")
		args := map[bool]string{false: "reserveAfterSeconds: 0", true: "reserveAfterSeconds: 30, reserveForSeconds: 100"}[reserving]
		w := newWorld(t, "{"+args+", "+levels+"}")
		drawNodes(t, w)
		drawClaims(t, w)
		t.Repeat(anyEvent(t, w))
		w.run()
		for _, name := range gangNames {
			if record := w.Record(w.key(name)); record != nil && record.Spec.Evict && !record.IsActive() && slices.ContainsFunc(w.where(name, isAlive), w.isMember) {
				t.Fatalf("gang %s keeps its room while it is paused:\n%s", name, w.describe())
			}
			w.edit(name, resuming)
		}
		w.wait(30 * time.Minute)
		// A reservation may keep a pod that fits waiting, but only until the running work has ended.
		for reserving && len(w.where("", isAlive)) > 0 {
			w.Exit(w.where("", isAlive)[0].UID, v1.PodFailed)
			w.wait(2 * time.Minute)
		}
		w.checkAtRest()
		w.checkEmpty()
	})
}

func TestEveryFeasibleGangStartsUnderAStreamOfSmallOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const longestRun, reserveAfter = 5, 3
		slots := rapid.IntRange(2, 5).Draw(t, "slots")
		w := newWorld(t, fmt.Sprintf("{reserveAfterSeconds: %d, reserveForSeconds: 60}", reserveAfter), slots)
		random, started := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), sets.New[string]()
		w.Watch(func(old, pod *v1.Pod) {
			if occupies(pod) && !occupies(old) {
				started.Insert(gangOf(pod))
				w.After(time.Duration(1+random.IntN(longestRun))*time.Second, func() { w.Remove(pod.UID) })
			}
		})
		sizes := rapid.SliceOfN(rapid.IntRange(2, slots+1), 1, 3).Draw(t, "sizes")
		for second := range 3 + reserveAfter + (len(sizes)+2)*(longestRun+1) {
			for len(w.where("", func(pod *v1.Pod) bool { return podstate.Waiting(pod) && pod.Name[0] == 's' })) < slots {
				w.gang(fmt.Sprint("small", w.serial), 1)
			}
			for i := 0; second == 2 && i < len(sizes); i++ {
				w.gang(fmt.Sprint("big", i), sizes[i])
			}
			if random.IntN(10) == 0 {
				w.Restart()
			}
			w.wait(time.Second)
		}
		for i, size := range sizes {
			if started.Has(fmt.Sprint("big", i)) != (size <= slots) {
				t.Fatalf("P5: gang %d of %v on %d slots: started is %t", i, sizes, slots, size > slots)
			}
		}
	})
}
