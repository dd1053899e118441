package sim

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

const soon = "{reserveAfterSeconds: 1}"

// overdue is a gang, g, with a reservation on both of two nodes, of which the returned pod fills the first.
func overdue(t tester, options ...option) (w *world, running, gang []types.UID) {
	w = newWorld(t, soon)
	w.domain(rack, "a", 8, 8)
	running, gang = w.plain("running", 1, gpus(8), on("n0")), w.gang("g", 2, append(options, gpus(6), role("g"))...)
	w.wait(time.Second)
	w.says(gang[0], "room on 2 nodes is held for it")
	return w, running, gang
}

func TestReservationKeepsOutWhateverWouldKeepTheGangOut(t *testing.T) {
	for name, tc := range map[string]struct{ member, newer option }{
		"a port":                 {hostPort, hostPort},
		"the gang's term":        {awayFrom("newer", host), role("newer")},
		"the gang's term, wider": {awayFrom("newer", rack), role("newer")},
		"the newcomer's term":    {gpus(6), awayFrom("g", host)},
	} {
		t.Run(name, func(t *testing.T) {
			w, running, gang := overdue(t, tc.member)
			w.bound(0, w.plain("newer", 1, gpus(0), tc.newer)...)
			w.bound(1, w.plain("harmless", 1)...)
			w.end(running...)
			w.bound(2, gang...)
		})
	}
}

func TestReservationEndsWithANodeThatTheGangNeeds(t *testing.T) {
	edit := func(change func(*v1.Node)) func(*world) {
		return func(w *world) {
			node := w.nodes["n0"].DeepCopy()
			change(node)
			w.SetNode(node)
		}
	}
	for name, lose := range map[string]func(*world){
		"deleted":  func(w *world) { w.DeleteNode("n0") },
		"tainted":  edit(taint),
		"cordoned": edit(func(node *v1.Node) { node.Spec.Unschedulable = true }),
		"shrunk":   edit(func(node *v1.Node) { node.Status.Allocatable[gpu] = resource.MustParse("4") }),
	} {
		t.Run(name, func(t *testing.T) {
			w, _, _ := overdue(t)
			newer := w.plain("newer", 1, gpus(8))
			w.bound(0, newer...)
			lose(w)
			w.bound(1, newer...)
		})
	}
}

func TestHoldNeverMovesOntoThePodsThatWereLetInBesideIt(t *testing.T) {
	w := newWorld(t, soon, 4, 4)
	running, elsewhere := w.plain("running", 1, on("n0")), w.plain("elsewhere", 2, on("n1"))
	gang := w.gang("g", 1, gpus(4))
	w.wait(2 * time.Second)
	w.end(elsewhere[0])
	w.bound(1, w.plain("beside", 1, gpus(3))...)
	urgent := w.plain("urgent", 3, priority(10))
	w.bound(3, urgent...)
	w.end(append(running, elsewhere[1])...)
	// This prompts a plan, for which the other node has fewer pods to wait for.
	w.relabel("n0", "edited", "true")
	w.wait(time.Minute)
	w.bound(1, w.plain("newer", 2)...)
	w.end(urgent...)
	w.bound(1, gang...)
}

func TestNothingIsReservedBehindWorkThatNeverEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		running []option
		newer   int
	}{
		"a StatefulSet":               {[]option{ownedBy("StatefulSet", "s")}, 1},
		"a Job":                       {[]option{ownedBy("Job", "j")}, 0},
		"Tekton's affinity assistant": {[]option{ownedBy("StatefulSet", "s"), label("app.kubernetes.io/component", "affinity-assistant")}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, soon, 1, 1)
			w.plain("running", 1, append(tc.running, on("n0"))...)
			w.gang("g", 2)
			w.wait(time.Second)
			w.bound(tc.newer, w.plain("newer", 1)...)
		})
	}
}

func TestOnlyARunThatBeganBeforeAReservationMayEnterIt(t *testing.T) {
	w := newWorld(t, soon, 1, 1, 1)
	step := func(run string, n int) []types.UID { return w.plain(run, 1, label(v1alpha1.LabelRun, run), gpus(n)) }
	running, first := w.plain("running", 1), step("early", 0)
	w.run()
	gang := w.gang("g", 3)
	w.wait(2 * time.Second)
	w.bound(2, slices.Concat(first, step("late", 0))...)
	w.bound(0, step("late", 1)...)
	second := step("early", 1)
	w.bound(1, second...)
	w.end(slices.Concat(running, second)...)
	w.bound(3, gang...)
}

// stream keeps pods waiting for the given time, each of which runs for a few seconds. It reports whether gang g started.
func (w *world) stream(d time.Duration, options ...option) (started bool) {
	w.Watch(func(old, pod *v1.Pod) {
		if occupies(pod) && !occupies(old) {
			started = started || gangOf(pod) == "g"
			w.After(time.Duration(3+w.version%5)*time.Second, func() { w.Remove(pod.UID) })
		}
	})
	for range d / time.Second {
		for len(w.where("", func(pod *v1.Pod) bool { return podstate.Waiting(pod) && gangOf(pod) == "" })) < 4 {
			w.plain("single", 1, options...)
		}
		w.wait(time.Second)
	}
	return started
}

func TestGangGetsItsSlotsUnderAStreamOfSinglePods(t *testing.T) {
	for name, nodes := range map[string][]int{"slots": {100}, "slots and capacity": {1, 1, 1, 1}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "{reserveAfterSeconds: 10}", nodes...)
			w.limit(4)
			w.After(2*time.Second, func() { w.gang("g", 4, limited) })
			w.After(5*time.Second, func() { w.plain("unlimited", 8) })
			if !w.stream(40*time.Second, limited) {
				t.Fatalf("P5: the gang starves:\n%s", w.describe())
			}
		})
	}
}

func TestNoSlotsAreReservedForAGangThatCannotFit(t *testing.T) {
	w := newWorld(t, soon, 3)
	w.limit(4)
	w.bound(1, w.plain("running", 1, limited)...)
	w.gang("g", 4, limited)
	w.wait(time.Minute)
	w.bound(2, w.plain("newer", 2, limited)...)
}

func TestGangThatItsAffinityKeepsOutRestsBesideAReservation(t *testing.T) {
	w, _, _ := overdue(t)
	w.domain(rack, "b", 1)
	w.domain(rack, "c", 1)
	w.gang("apart", 2, role("apart"), near("apart", rack))
	w.wait(5 * time.Second)
	before := w.version + w.Cycles
	if w.wait(5 * time.Minute); w.version+w.Cycles != before {
		t.Fatalf("%d writes and cycles while nothing changed", w.version+w.Cycles-before)
	}
}

func TestReservationEndsWhenAPermanentPodRepelsTheGangFromAnotherNode(t *testing.T) {
	w, _, _ := overdue(t, awayFrom("db", rack))
	node := w.domain(rack, "a", 1)[0]
	w.wait(5 * time.Second)
	w.plain("db", 1, role("db"), on(node), ownedBy("ReplicaSet", "db"), gpus(0))
	w.wait(5 * time.Second)
	w.bound(1, w.plain("newer", 1, gpus(8))...)
}

func TestSlotsAreReservedOnlyWhileNoPermanentPodHasOneThatIsNeeded(t *testing.T) {
	w := newWorld(t, soon, 100)
	w.limit(4)
	server, running := w.plain("server", 1, limited, ownedBy("ReplicaSet", "r")), w.plain("running", 1, limited)
	w.run()
	w.gang("g", 4, limited)
	w.wait(time.Minute)
	w.bound(2, w.plain("newer", 2, limited)...)
	w.end(slices.Concat(server, running)...)
	w.bound(0, w.plain("newest", 2, limited)...)
}

func TestGangDoesNotWaitForItsOwnMemberToEnd(t *testing.T) {
	w := newWorld(t, soon, 8, 8)
	w.group("g", 3)
	w.members("g", 1, on("n0"))
	w.members("g", 2, gpus(8))
	w.wait(time.Minute)
	w.bound(1, w.plain("newer", 1, gpus(8))...)
}
