package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// replicas are pods of which each is recreated once its deletion begins.
func (w *world) replicas(prefix string, graces []int, options ...option) {
	w.Watch(func(old, pod *v1.Pod) {
		if pod != nil && pod.DeletionTimestamp != nil && old.DeletionTimestamp == nil && strings.HasPrefix(pod.Name, prefix) {
			w.After(0, func() { w.plain(prefix, 1, append(options, grace(int(*pod.Spec.TerminationGracePeriodSeconds)))...) })
		}
	})
	for _, seconds := range graces {
		w.bound(1, w.plain(prefix, 1, append(options, grace(seconds))...)...)
	}
}

func TestRecreatedVictimDoesNotTakeThePortBack(t *testing.T) {
	w := newWorld(t, "{}", 8, 8)
	victims := w.victims()
	w.replicas("low", []int{15, 0}, hostPort)
	gang := w.gang("g", 2, priority(1), hostPort)
	w.wait(15 * time.Second)
	w.bound(2, gang...)
	w.evicted(victims, 2)
}

func TestFreedCapacityIsNominatedWhileVictimsExit(t *testing.T) {
	w := newWorld(t, "{}", 1, 1)
	w.replicas("low", []int{5, 10})
	gang := w.gang("g", 2, priority(1))
	nominated := func(want ...string) {
		t.Helper()
		w.run()
		if got := []string{w.Pod(gang[0]).Status.NominatedNodeName, w.Pod(gang[1]).Status.NominatedNodeName}; !sets.New(got...).Equal(sets.New(want...)) {
			t.Fatalf("the members are nominated to %q, want %q", got, want)
		}
	}
	nominated("n0", "n1")
	w.DeleteNode("n1")
	nominated("")
}

func TestPreemptionThatDoesNotStartItsGangBacksOff(t *testing.T) {
	w := newWorld(t, "{}", 1, 1)
	victims := w.victims()
	w.replicas("low", []int{1, 3}, foreign)
	gang := w.gang("g", 2, priority(1))
	w.wait(9 * time.Second)
	w.evicted(victims, 2)
	w.says(gang[0], "preemption 1 did not start it")
	w.Restart()
	w.wait(40 * time.Second)
	w.evicted(victims, 4)
	w.wait(2 * time.Second)
	w.evicted(victims, 6)
}

func TestGangPreemptsOneThatWasOnItsWayThroughPermit(t *testing.T) {
	for _, cycles := range []int{1, 3, 4} {
		w := newWorld(t, "{}", 4)
		low := w.gang("low", 4)
		w.cycles(cycles)
		high := w.gang("high", 4, priority(1))
		w.cycles(1)
		w.wait(time.Second)
		w.bound(4, high...)
		w.bound(0, low...)
	}
}

func TestOnePodWithASlotEvictsOneGang(t *testing.T) {
	w := newWorld(t, "{}", 1, 1, 1, 1)
	victims := w.victims()
	w.limit(1)
	for i := range 4 {
		w.gang(fmt.Sprint("low", i), 1, grace(5))
	}
	w.run()
	var high []types.UID
	for i := range 4 {
		high = append(high, w.plain("high", 1, priority(1), limited, func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{host: fmt.Sprint("n", i)} })...)
	}
	w.Skip(10 * time.Minute)
	w.wait(time.Minute)
	w.bound(1, high...)
	w.evicted(victims, 1)
}

func TestVictimsGoThoughTheirRecordCannotBeWritten(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.Refuse = func(work Work) bool { return work.Kind == Write }
	w.bound(2, w.gang("low", 2)...)
	high := w.gang("high", 2, priority(1))
	w.wait(5 * time.Second)
	w.bound(2, high...)
}

func TestGangTurnsFromAVictimThatCannotBeDeleted(t *testing.T) {
	w := newWorld(t, "{}", 1, 1)
	protected, other := w.plain("protected", 1), w.plain("other", 1, priority(1))
	w.Refuse = func(work Work) bool { return work.Kind == Evict && work.Pod == protected[0] }
	w.run()
	high := w.gang("high", 1, priority(2))
	w.wait(11 * time.Second)
	w.bound(2, slices.Concat(protected, high)...)
	w.bound(0, other...)
}

func TestVictimWhoseDeletionWasRefusedIsTriedAgain(t *testing.T) {
	w := newWorld(t, "{}", 1)
	w.bound(1, w.plain("low", 1)...)
	w.Refuse = func(work Work) bool { return work.Kind == Evict && w.Now().Equal(Epoch) }
	high := w.gang("high", 1, priority(1))
	w.wait(9 * time.Minute)
	w.bound(0, high...)
	w.wait(2 * time.Minute)
	w.bound(1, high...)
}
