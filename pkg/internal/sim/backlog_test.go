package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
)

// backlog is full nodes in two racks, and gangs of two whole nodes that have long waited for them, oldest first.
type backlog struct {
	*world
	running [][]types.UID
	waiting [][]types.UID
}

// backlogKinds give the ith gang its name and its traits. They all differ by their CPU, but for those that are alike.
var backlogKinds = map[string]func(w *world, i int) []types.UID{
	"unlike": func(w *world, i int) []types.UID { return w.gang(fmt.Sprint("g", i), 2, gpus(8), milliCPUs(i+1)) },
	"alike":  func(w *world, i int) []types.UID { return w.gang(fmt.Sprint("g", i), 2, gpus(8)) },
	"in a rack": func(w *world, i int) []types.UID {
		return w.gang(fmt.Sprint("g", i), 2, gpus(8), milliCPUs(i+1), requires(rack))
	},
	"with a launcher": func(w *world, i int) []types.UID {
		name := fmt.Sprint("g", i)
		w.group(name, 3)
		w.members(name, 1, gpus(0), milliCPUs(i+1))
		return w.members(name, 2, gpus(8))
	},
	"with minResources": func(w *world, i int) []types.UID {
		name := fmt.Sprint("g", i)
		w.SetGang(w.key(name), podgroup.Spec{MinMember: 2, MinResources: v1.ResourceList{gpu: resource.MustParse("16")}})
		return w.members(name, 2, gpus(8), milliCPUs(i+1))
	},
	"a team each": func(w *world, i int) []types.UID {
		w.quota(fmt.Sprint("t", i), "{max: {gpu: 16}}")
		return w.gang(fmt.Sprint("t", i, "-g"), 2, gpus(8))
	},
}

func milliCPUs(n int) option {
	return func(pod *v1.Pod) {
		pod.Spec.Containers[0].Resources.Requests[v1.ResourceCPU] = *resource.NewMilliQuantity(int64(n), resource.DecimalSI)
	}
}

func onlyOn(node string) option {
	return func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{host: node} }
}

func newBacklog(t *testing.T, args string, gangs int, submit func(*world, int) []types.UID) *backlog {
	b := &backlog{world: newRacks(t, args, "88 88")}
	for _, rack := range []string{"a0 a1", "b0 b1"} {
		b.running = append(b.running, b.occupy(rack, gpus(8)))
	}
	for i := range gangs {
		b.waiting = append(b.waiting, submit(b.world, i))
		b.wait(time.Second)
	}
	b.wait(10 * time.Minute)
	return b
}

// cost counts the scheduling cycles that follow an event within a time.
func (w *world) cost(within time.Duration, event func()) int {
	before := w.Cycles
	event()
	w.wait(within)
	return w.Cycles - before
}

func TestStartOfAGangCostsTheSameHoweverManyWait(t *testing.T) {
	for kind, submit := range backlogKinds {
		for _, args := range []string{"reserveAfterSeconds: 60", "reserveAfterSeconds: 0"} {
			t.Run(kind+", "+args, func(t *testing.T) {
				t.Parallel()
				var cycles [2]int
				for i, gangs := range []int{15, 45} {
					b := newBacklog(t, args, gangs, submit)
					ending := b.running[0]
					for _, next := range b.waiting[:3] {
						cycles[i] += b.cost(2*time.Second, func() { b.end(ending...) })
						b.bound(2, next...)
						ending = next
					}
				}
				if cycles[1] > cycles[0] {
					t.Errorf("three starts cost %d cycles with 15 gangs waiting, and %d with 45", cycles[0], cycles[1])
				}
			})
		}
	}
}

func TestGangsThatMaxHoldsStartAtTheSameCostHoweverManyWait(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 2}}")
	var gangs [][]types.UID
	for i := range 30 {
		gangs = append(gangs, w.gang(fmt.Sprint("a-g", i), 2, milliCPUs(i+1)))
		w.wait(time.Second)
	}
	if cycles := w.cost(time.Minute, func() { w.end(gangs[0]...) }); cycles != 2 {
		t.Errorf("a start cost %d cycles, want only its members'", cycles)
	}
	w.bound(2, gangs[1]...)
	w.held(gangs[2]...)
}

func TestMessagesOfManyClassesAreRefreshedSlowlyAndInTheEnd(t *testing.T) {
	b := newBacklog(t, "reserveAfterSeconds: 0", 40, backlogKinds["unlike"])
	if cycles := b.cost(3*time.Second, func() { b.end(b.running[0][0]) }); cycles > 13 {
		t.Errorf("a free node that lets no gang start cost %d cycles in 3 seconds", cycles)
	}
	b.wait(time.Minute)
	for _, gang := range b.waiting {
		b.says(gang[0], "1 of 2 fit")
	}
}

func TestMessagesNameTheGangThatNowHasTheReservation(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 60}", 8, 1)
	running := w.plain("running", 1, gpus(7))
	var gangs [][]types.UID
	for i := range 30 {
		gangs = append(gangs, w.gang(fmt.Sprint("g", i), 8, milliCPUs(i+1)))
		w.wait(time.Second)
	}
	w.wait(5 * time.Minute)
	w.end(running...)
	w.bound(8, gangs[0]...)
	w.wait(time.Minute)
	for _, gang := range gangs[2:] {
		if message := w.Admitter().Why(gang[0]).Message; strings.Contains(message, "/g0") {
			t.Fatalf("%s still says %q", gang[0], message)
		}
	}
}

func TestPlansOnAMereChanceAreFewAndReachEveryGang(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 0}", 8, 1, 1)
	w.plain("low", 1, gpus(4), on("n0"))
	peers := w.plain("peer", 2, gpus(2), on("n0"), priority(1))
	for i := range 40 {
		w.gang(fmt.Sprint("g", i), 1, gpus(8), milliCPUs(i+1), priority(1))
	}
	w.wait(time.Second)
	last := w.gang("last", 1, gpus(6), priority(1))
	w.wait(time.Minute)
	if cycles := w.cost(time.Second/2, func() { w.end(peers[0]) }); cycles > 15 {
		t.Errorf("a chance to preempt cost %d cycles in half a second", cycles)
	}
	w.wait(time.Minute)
	w.bound(1, last...)
}

func TestOpenClassesKeepTheirPlacesAheadOfNewerWork(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 0}", 20)
	running := w.plain("running", 1, gpus(20))
	var waiting []types.UID
	for i := range 20 {
		w.wait(time.Second)
		waiting = append(waiting, w.gang(fmt.Sprint("g", i), 1, milliCPUs(i+1))...)
	}
	w.wait(time.Second)
	newer := append(w.plain("newer", 1), w.gang("newer", 1, cpus(1))...)
	w.end(running...)
	w.bound(20, waiting...)
	w.bound(0, newer...)
}

func TestGangThatMayUseAReservationLeavesItsClass(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 60}", 4)
	running := w.plain("running", 4, annotated("expected-seconds", "3600"))
	w.wait(time.Second)
	first := w.gang("first", 4)
	w.wait(time.Second)
	w.gang("second", 3)
	w.wait(time.Second)
	long := w.gang("long", 1)
	w.wait(time.Second)
	short := w.gang("short", 1, annotated("expected-seconds", "60"))
	w.wait(2 * time.Minute)
	w.Delete(first[0])
	w.wait(time.Minute)
	w.end(running[0])
	w.bound(1, short...)
	w.bound(0, long...)
}

func TestGangWakesForItsOwnClaimThoughAnOlderOneAsksForTheSame(t *testing.T) {
	c := newWorld(t, "{}", 2).withClaims()
	for _, name := range []string{"older", "newer"} {
		c.SetObject(volumeClaim(name, "local", v1.ReadWriteOnce))
	}
	c.members("older", 1, mounts("older"))
	c.wait(time.Minute)
	newer := c.gang("newer", 1, mounts("newer"))
	c.wait(time.Minute)
	c.group("older", 1)
	c.wait(time.Minute)
	c.provision("newer", "", "")
	bound := c.volumeClaim("newer").DeepCopy()
	bound.Spec.VolumeName, bound.Annotations = "pv-newer", map[string]string{volume.AnnBindCompleted: "yes"}
	c.SetObject(bound)
	c.wait(5 * time.Second)
	c.bound(1, newer...)
}

func TestEndOfAReservationGivesAGangItsMinResources(t *testing.T) {
	wants := func(w *world, gpus string, annotations map[string]string) {
		w.SetGang(w.key("g"), podgroup.Spec{MinMember: 1, MinResources: v1.ResourceList{gpu: resource.MustParse(gpus)}, Annotations: annotations})
	}
	bothWays(t, "{reserveAfterSeconds: 60}", []int{2, 2}, func(_ *testing.T, c *controllers) {
		c.plain("running", 1)
		c.run()
		holder := c.gang("holder", 4)
		c.wait(2 * time.Minute)
		wants(c.world, "3", nil)
		driver := c.members("g", 1)
		c.bound(0, driver...)
		c.Delete(holder[0])
		c.wait(5 * time.Second)
		c.bound(1, driver...)
	})
	t.Run("on a node of its rack that takes no member", func(t *testing.T) {
		w := newRacks(t, "reserveAfterSeconds: 60", "04 4")
		w.occupy("a1", cpus(64))
		w.occupy("b0", gpus(0), cpus(64))
		holder := w.gang("holder", 1, gpus(4), onlyOn("a1"))
		w.wait(2 * time.Minute)
		wants(w, "3", map[string]string{v1alpha1.AnnotationTopologyRequired: rack})
		driver := w.members("g", 1, gpus(0), cpus(1))
		w.says(driver[0], "minResources")
		w.Delete(holder[0])
		w.wait(5 * time.Second)
		w.bound(1, driver...)
	})
}

func TestFirstGangInTheQueueDoesNotWaitForTheChancesOfAllOthers(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 0}", 8, 8)
	w.plain("low", 1, gpus(4), on("n0"))
	peers := w.plain("peer", 2, gpus(2), on("n0"), priority(1))
	w.plain("low", 1, gpus(4), on("n1"))
	high := w.plain("high", 1, gpus(4), on("n1"), priority(2))
	for i := range 100 {
		w.gang(fmt.Sprint("g", i), 1, gpus(8), milliCPUs(i+1), priority(1), onlyOn("n0"))
	}
	first := w.gang("first", 1, gpus(8), priority(2), onlyOn("n1"))
	w.wait(time.Minute)
	w.end(peers[0])
	w.wait(time.Second / 2)
	w.end(high...)
	w.wait(time.Second)
	w.bound(1, first...)
}

func TestOnlyOneGangHoldsTheNodeOfAHigherPodWhoseEndIsKnown(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 60}", 2, 2)
	w.plain("higher", 1, gpus(2), priority(1), annotated("expected-seconds", "3600"))
	w.plain("peer", 1, gpus(2))
	w.run()
	first := w.gang("first", 2)
	w.wait(time.Second)
	w.gang("second", 2, cpus(1))
	w.wait(2 * time.Minute)
	if w.says(first[0], "is held for it"); len(w.status("second").Gang.Reserved) > 0 {
		t.Errorf("the second gang holds %v too", w.status("second").Gang.Reserved)
	}
}

func TestGangsOfALongBacklogKeepTheirNumbersThroughAPlan(t *testing.T) {
	b := newBacklog(t, "reserveAfterSeconds: 0", 50, backlogKinds["unlike"])
	b.end(b.running[0][0])
	b.wait(5 * time.Second)
	b.says(b.waiting[0][0], "1 of 2 fit")
	b.SetNode(nodeOf("new", 8))
	b.wait(time.Second)
	b.bound(2, b.waiting[0]...)
	b.wait(10 * time.Second)
	b.says(b.waiting[1][0], "1 of 2 fit")
	b.wait(2 * time.Minute)
	b.says(b.waiting[1][0], "0 of 2 fit")
}

func TestHoldThatBeginsWhileVictimsExitLeavesTheirRoomToThePreemptor(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 60}", 4)
	w.plain("peer", 1, gpus(2), priority(1))
	low := w.plain("low", 1, gpus(2), grace(30))
	w.run()
	older := w.gang("older", 2, gpus(2), priority(1))
	w.wait(50 * time.Second)
	preemptor := w.gang("preemptor", 1, gpus(2), priority(1))
	w.wait(20 * time.Second)
	w.says(older[0], "is held for it")
	w.Remove(low[0])
	w.bound(1, preemptor...)
}

func TestStartOfAGangCountsNotAllTheNodesThatHaveComeFree(t *testing.T) {
	allocations := func(nodes int) float64 {
		w := newWorld(t, "{reserveAfterSeconds: 0}", 1)
		for i := range 10 {
			w.gang(fmt.Sprint("g", i), 1, gpus(8))
		}
		w.run()
		for i := range nodes {
			w.SetNode(nodeOf(fmt.Sprint("new", i), 8))
		}
		return testing.AllocsPerRun(3, func() { w.Do(Work{Kind: Cycle}) })
	}
	if few, many := allocations(500), allocations(2500); many > 1.5*few {
		t.Errorf("%v allocations with 500 new nodes, and %v with 2,500", few, many)
	}
}

func TestPreemptorKeepsOutOfRoomThatWasHeldBeforeItPreempted(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{reserveAfterSeconds: 60}", 4, 2)
		w.quota("a", "{max: {gpu: 100}}")
		peer := w.plain("a-peer", 1, gpus(2), priority(1), on("n0"))
		low := w.plain("a-low", 1, gpus(2), grace(30), on("n1"))
		older := w.gang("a-older", 1, gpus(4), priority(1))
		w.wait(70 * time.Second)
		w.says(older[0], "is held for it")
		preemptor := submit(w, "a-preemptor", 1, gpus(2), priority(1))
		w.says(preemptor[0], "it has preempted pods")
		// Whatever wakes it while its victim exits finds the held room free.
		w.promote("a-older")
		w.end(w.plain("a-brief", 1, gpus(1), on("n0"))...)
		w.wait(10 * time.Second)
		w.bound(0, preemptor...)
		w.Remove(low[0])
		w.bound(1, preemptor...)
		w.end(peer...)
		w.bound(1, older...)
	})
}
