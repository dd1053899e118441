package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// victims lists, by name and as they come, the pods that are marked for eviction.
func (w *world) victims() *[]string {
	var names []string
	w.Watch(func(old, pod *v1.Pod) {
		if pod != nil && podstate.Condition(pod, v1.DisruptionTarget) != nil && podstate.Condition(old, v1.DisruptionTarget) == nil {
			names = append(names, pod.Name)
		}
	})
	return &names
}

func (w *world) evicted(victims *[]string, n int) {
	w.t.Helper()
	if w.run(); len(*victims) != n {
		w.t.Fatalf("the victims are %v, want %d:\n%s", *victims, n, w.describe())
	}
}

// launcherAndWorkers is a gang, g, whose members each take most of a node of 8 GPUs.
func (w *world) launcherAndWorkers(workers int, options ...option) []types.UID {
	w.group("g", workers+1)
	options = append(options, gpus(6))
	return slices.Concat(w.members("g", 1, append(options, cpus(2))...), w.members("g", workers, append(options, cpus(1))...))
}

func TestLauncherAndWorkersOneNodeShortTakeOneVictim(t *testing.T) {
	for _, size := range []int{16, 200} {
		w := newWorld(t, "{}", slices.Repeat([]int{8}, size)...)
		victims := w.victims()
		w.bound(1, w.plain("low", 1, gpus(8))...)
		w.bound(size, w.launcherAndWorkers(size-1, priority(1))...)
		w.evicted(victims, 1)
	}
}

func TestLauncherAndWorkersOneNodeShortGetAReservation(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 1}", slices.Repeat([]int{8}, 16)...)
	running := w.plain("running", 1, gpus(8))
	w.run()
	gang := w.launcherAndWorkers(15)
	w.wait(time.Second)
	w.bound(0, w.plain("newer", 1, gpus(3))...)
	w.end(running...)
	w.bound(16, gang...)
}

func TestGangStartsInTheOneRackThatHoldsIt(t *testing.T) {
	w := newWorld(t, "{}")
	w.domain(rack, "large nodes", 10, 10)
	w.domain(rack, "many nodes", 8, 8, 8, 8)
	w.bound(4, w.gang("g", 4, gpus(8), role("g"), near("g", rack))...)
}

func TestGangPreemptsOnlyInTheRackThatHoldsIt(t *testing.T) {
	w := newWorld(t, "{}")
	small, large := w.domain(rack, "small", 8, 8), w.domain(rack, "large", 8, 8, 8)
	victims, low := w.victims(), map[string][]types.UID{}
	for i, node := range slices.Concat(small, large) {
		low[w.nodes[node].Labels[rack]] = append(low[w.nodes[node].Labels[rack]], w.plain("low", 1, gpus(8), on(node), grace(i))...)
	}
	gang := w.gang("g", 3, gpus(8), priority(1), role("g"), near("g", rack))
	w.wait(5 * time.Second)
	w.bound(3, gang...)
	w.bound(2, low["small"]...)
	w.evicted(victims, 3)
}

func TestGangPreemptsToKeepItsSpread(t *testing.T) {
	for _, zones := range []int{2, 4} {
		w := newWorld(t, "{}")
		for i := range zones {
			w.domain(zone, fmt.Sprint(i), 8)
		}
		victims := w.victims()
		// The constraint counts the victim until its deletion begins.
		w.plain("low", 1, gpus(8), on(fmt.Sprint("n", zones-1)), role("g"), grace(30))
		gang := w.gang("g", 3*zones, priority(1), role("g"), spread("g", zone))
		w.wait(30 * time.Second)
		w.bound(3*zones, gang...)
		w.evicted(victims, 1)
	}
}

func TestGangThatOneOfManyZonesKeepsFromItsSpreadMakesNoAttempt(t *testing.T) {
	w := newWorld(t, "{}")
	for i, n := range append(slices.Repeat([]int{8}, 19), 0) {
		w.domain(zone, fmt.Sprint(i), n)
	}
	gang := w.gang("g", 20, role("g"), spread("g", zone))
	w.wait(time.Minute)
	if w.says(gang[0], "19 of 20 fit"); w.status("g").Gang.FailedAttempts > 0 {
		t.Fatalf("the gang has %+v", w.status("g").Gang)
	}
}

// undecided is a gang, g, that does not fit beside the returned pods, which no sum shows and the search cannot prove:
// no two nodes are alike, and each takes two members, though together they have enough for more.
func (w *world) undecided(options ...option) (running, gang []types.UID) {
	const nodes = 12
	for i := range nodes {
		node := nodeOf(fmt.Sprint("n", i), 8)
		node.Status.Allocatable[v1.ResourceCPU] = *resource.NewQuantity(int64(1000+i), resource.DecimalSI)
		w.SetNode(node)
	}
	running = w.plain("running", 1, gpus(0), cpus(1000), on("n0"))
	// Three of the small would fit on a node, but there are only two, and they do not fit with a large one.
	w.group("g", 2*nodes-1)
	gang = w.members("g", 2, append(options, cpus(300))...)
	for i := range 2*nodes - 3 {
		gang = append(gang, w.members("g", 1, append(options, cpus(420+i))...)...)
	}
	return running, gang
}

func TestGangWhoseFitIsUndecidedPreemptsAndReserves(t *testing.T) {
	for _, rank := range []int{0, 1} {
		var w *world
		ctx, log := logged(t.Context(), 3, &w)
		w = newWorldIn(ctx, t, soon)
		running, gang := w.undecided(priority(rank))
		if w.wait(time.Minute); !strings.Contains(log.String(), "scheduling cycles are to find its nodes") {
			t.Fatalf("the planner decided it:\n%s", log)
		}
		if rank == 0 {
			w.says(gang[0], "is held for it")
			w.end(running...)
		}
		w.bound(len(gang), gang...)
	}
}

func TestGangPreemptsAndReservesBesideThePodThatItMustBeNear(t *testing.T) {
	for _, rank := range []int{0, 1} {
		w := newWorld(t, soon)
		w.domain(rack, "a", 1, 1)
		cache, running := w.plain("cache", 1, gpus(0), role("cache"), on("n0")), w.plain("running", 1, on("n0"))
		gang := w.gang("g", 2, priority(rank), near("cache", rack))
		if w.wait(time.Second); rank == 0 {
			w.bound(0, w.plain("newer", 1)...)
			w.end(running...)
		}
		w.bound(3, slices.Concat(cache, gang)...)
	}
}

func TestGangWaitsForAVictimThatRepelsItFromAnotherNode(t *testing.T) {
	w := newWorld(t, "{}")
	w.domain(rack, "a", 0, 1)
	repelling := []option{gpus(0), awayFrom("g", rack), grace(20)}
	w.plain("victim", 1, append(repelling, on("n0"))...)
	gang := w.gang("g", 1, role("g"), priority(1))
	w.run()
	again := w.plain("again", 1, repelling...)
	// The end of its backoff prompts a plan while the victim exits.
	w.wait(20 * time.Second)
	w.bound(1, gang...)
	w.bound(0, again...)
}
