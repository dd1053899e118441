package sim

import (
	"cmp"
	"fmt"
	"reflect"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// cycles runs so many scheduling cycles, and nothing else.
func (w *world) cycles(n int) {
	for range n {
		w.do(Work{Kind: Cycle})
	}
}

func TestTimestampIsRenewedOnlyByFailingAsAUnit(t *testing.T) {
	w := newWorld(t, "{podGroupMaxBackoffSeconds: 4}", 1)
	w.group("g", 2)
	w.members("g", 1)
	w.wait(time.Minute)
	w.members("g", 1)
	w.run()
	if got := w.status("g").QueueTimestamp.Time; !got.Equal(Epoch) {
		t.Fatalf("waiting moved the timestamp to %v", got)
	}

	w.SetNode(nodeOf("n1", 1))
	for _, backoff := range []time.Duration{1, 2, 4, 4} {
		w.cycles(2)
		for _, binding := range w.pending(Bind) {
			w.FailBinding(binding)
		}
		w.run()
		w.Restart()
		want, cycles := w.Now().Add(backoff*time.Second), w.Cycles
		w.wait(backoff*time.Second - time.Millisecond)
		if got := w.status("g").QueueTimestamp.Time; !got.Equal(want) || w.Cycles > cycles {
			t.Fatalf("after a crash the timestamp is %v, want %v; %d cycles ran in the backoff", got, want, w.Cycles-cycles)
		}
		w.Skip(time.Millisecond)
	}
}

func TestOneDeadlineRollsTheWholeAttemptBack(t *testing.T) {
	w := newWorld(t, "{}", 3)
	gang := w.gang("g", 3)
	w.cycles(1)
	w.Skip(59 * time.Second)
	w.cycles(1)
	w.Skip(time.Second)
	if rejected := w.pending(Unreserve); len(rejected) != 2 {
		t.Fatalf("%v were rejected", rejected)
	}
	w.says(gang[0], "failed attempt 1")
	w.bound(3, w.plain("next", 3)...)
}

func TestCapacityWakesOneGangOfAClassAtATime(t *testing.T) {
	w := newWorld(t, "{}", 2)
	var gangs [][]types.UID
	for i := range 50 {
		gangs = append(gangs, w.gang(fmt.Sprint("g", i), 2))
		w.wait(time.Second)
	}
	w.Cycles = 0
	w.end(gangs[0]...)
	w.bound(2, gangs[1]...)
	if w.Cycles != 2 {
		t.Fatalf("that took %d cycles, want only its own 2", w.Cycles)
	}
}

func TestLongClassGetsNewNumbersRarelyAndInTheEnd(t *testing.T) {
	const gangs, size = 50, 200
	w := newWorld(t, "{reserveAfterSeconds: 0}", 0)
	var first, last types.UID
	for i := range gangs {
		last = w.gang(fmt.Sprint("g", i), 2, gpus(size))[0]
		first = cmp.Or(first, last)
		w.wait(time.Second)
	}
	told := sets.New[string]()
	for second := range 2 * gangs {
		// Each tainted node changes the numbers.
		node := nodeOf(fmt.Sprint("tainted", second), 2*size)
		node.Spec.Taints = []v1.Taint{{Key: "k", Effect: v1.TaintEffectNoSchedule}}
		w.SetNode(node)
		w.says(first, fmt.Sprint(second+1, " node(s) had untolerated"))
		told.Insert(w.Admitter().Why(last).Message)
		w.wait(time.Second)
	}
	w.wait(time.Minute)
	w.says(last, "100 node(s) had untolerated")
	if len(told) > 4 {
		t.Fatalf("the last gang said %q", sets.List(told))
	}
}

func TestAnotherMemberPlansWhenTheRepresentativeIsDeleted(t *testing.T) {
	w := newWorld(t, "{}", 0)
	w.group("g", 1)
	members := w.members("g", 3)
	w.run()
	w.SetNode(nodeOf("n1", 1))
	woken, _ := w.active.Min()
	w.Remove(woken.uid)
	w.bound(1, members...)
}

func TestReplacementUsesTheCapacityKeptOnItsOwnNode(t *testing.T) {
	for _, node := range []string{"n1", "n2", "n3"} {
		w := newWorld(t, "{}", 1, 1, 1, 1)
		w.gang("g", 4)
		w.cycles(4)
		for _, binding := range w.pending(Bind) {
			if w.assumed[binding.Pod].Spec.NodeName != "n0" {
				w.Remove(binding.Pod)
			}
		}
		w.bound(1, w.members("g", 1, func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{v1.LabelHostname: node} })...)
		w.bound(0, w.plain("newcomer", 2)...)
		w.bound(2, w.members("g", 2)...)
	}
}

func TestGangLeftShortByACrashKeepsItsCapacity(t *testing.T) {
	w := newWorld(t, "{}", 1, 1, 1)
	gang := w.gang("g", 3)
	w.cycles(3)
	w.do(w.pending(Bind)[0])
	for _, binding := range w.pending(Bind) {
		w.Remove(binding.Pod)
	}
	w.Restart()
	newcomers := w.plain("newcomer", 2)
	w.bound(0, newcomers...)
	w.bound(1, gang...)
	w.wait(time.Minute)
	w.bound(2, newcomers...)
}

func TestPodThatLostItsSlotPreemptsNobody(t *testing.T) {
	w := newWorld(t, "{}", 1)
	low := w.gang("low", 1)
	w.limit(1)
	w.run()
	high := w.plain("high", 1, priority(1), limited)
	w.Skip(time.Minute)
	w.plain("holder", 1, gpus(0), on("n0"), limited)
	w.bound(0, high...)
	w.bound(1, low...)
}

func TestRecordHasTheFactsOfTheWait(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 1}", 2, 1)
	w.plain("running", 1, on("n0"))
	w.limit(1)
	w.gang("big", 1, gpus(2))
	w.gang("oversized", 2, limited)
	w.wait(time.Second)
	w.gang("small", 2)
	w.run()
	for gang, want := range map[string]v1alpha1.WaitingFor{
		"big":       {Resources: []v1.ResourceName{gpu}},
		"small":     {Resources: []v1.ResourceName{gpu}, ReservedFor: []string{"/big"}},
		"oversized": {Limit: &v1alpha1.LimitReference{Kind: v1alpha1.KindClusterConcurrencyLimit, Name: "limit"}, Oversized: true},
	} {
		if got := w.status(gang).WaitingFor; !reflect.DeepEqual(got, &want) {
			t.Errorf("gang %s waits for %+v, want %+v", gang, got, want)
		}
	}
}

func TestGangAsksAgainWhenTheMemberWhoseSlotLapsedGoes(t *testing.T) {
	w := newWorld(t, "{}", 1)
	w.limit(1)
	w.group("g", 1)
	gang := w.members("g", 2, limited)
	w.Skip(time.Minute)
	w.Remove(gang[0])
	w.bound(1, gang[1])
}
