package sim

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// held fails unless each pod waits for its quota, and so asks no autoscaler for a node.
func (w *world) held(uids ...types.UID) {
	w.t.Helper()
	w.bound(0, uids...)
	for _, uid := range uids {
		if why := w.Admitter().Why(uid); why.Reason != v1alpha1.ReasonQuotaExceeded {
			w.t.Fatalf("%s says %+v:\n%s", uid, why, w.describe())
		}
	}
}

func TestMaxHoldsAQuorumAndLetsSmallerWorkPass(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 1}", 8)
	w.quota("a", "{max: {gpu: 4}}")
	first := w.plain("a-first", 2)
	w.bound(2, first...)
	big, huge, pair := w.gang("a-big", 3), w.gang("a-huge", 5), w.plain("a-pair", 1, gpus(3))
	w.wait(time.Minute)
	w.held(slices.Concat(big, huge, pair)...)
	w.says(big[0], "gang a-big waits for its quota: it needs 3 nvidia.com/gpu, which would take the namespace above the max of 4 in ElasticQuota q")
	w.says(huge[0], "more than the whole max of 4")
	w.bound(6, w.plain("other", 6)...)
	w.bound(1, w.plain("a-cpu", 1, gpus(0), cpus(1))...)

	w.end(w.where("", func(pod *v1.Pod) bool { return pod.Namespace == "" })[0].UID, first[0], first[1])
	w.bound(3, big...)
	w.held(pair...)
}

func TestSurplusMembersAreChargedOneByOne(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 3}}")
	w.group("a-g", 2)
	large, small := w.members("a-g", 1, gpus(4)), w.members("a-g", 4)
	w.bound(3, small...)
	w.held(large[0], small[3])
	w.end(small[0])
	w.bound(1, small[3])
}

func TestHeldPodsGoInOrderAtACostThatDoesNotGrowWithTheirNumber(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 1}}")
	pods := w.plain("a-pod", 50)
	w.bound(1, pods[0])
	urgent := w.plain("a-urgent", 1, priority(1), never)
	w.held(append(urgent, pods[1:]...)...)
	before := w.Cycles
	w.end(pods[0])
	w.bound(1, urgent...)
	w.end(urgent...)
	w.bound(1, pods[1])
	if w.Cycles-before != 2 {
		t.Errorf("two pods took %d cycles", w.Cycles-before)
	}
	w.SetQuota("a", nil)
	w.bound(8, pods...)
}

func never(pod *v1.Pod) { pod.Spec.PreemptionPolicy = new(v1.PreemptNever) }

func TestLoweredMaxEvictsNobodyAndStopsAnAttempt(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 8}}")
	running := w.plain("a-running", 2)
	w.bound(2, running...)
	w.group("a-g", 3)
	gang := slices.Concat(w.members("a-g", 2), w.members("a-g", 1, gpus(0)))
	for len(w.InPermit()) < 2 {
		w.do(w.Pending()[0])
	}
	w.quota("a", "{max: {gpu: 1}}")
	w.wait(time.Minute)
	w.held(gang...)
	w.bound(2, running...)
}

func TestUseCountsOtherSchedulersAndPodsThatTerminate(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 2}}")
	others := w.plain("a-foreign", 3, foreign, grace(30))
	w.bound(3, others...)
	pod := w.plain("a-pod", 1)
	w.Delete(others[0])
	w.Delete(others[1])
	w.Restart()
	w.wait(29 * time.Second)
	w.held(pod...)
	w.wait(time.Second)
	w.bound(1, pod...)
}

func TestPodWhoseBindingMayHaveHappenedStaysCharged(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 1}}")
	first := w.plain("a-first", 1)
	w.do(Work{Kind: Cycle})
	second := w.plain("a-second", 1)
	w.FailBinding(w.pending(Bind)[0])
	if slices.Contains(w.Pending(), Work{Kind: Cycle}) {
		t.Fatalf("the next pod is let go before the live read:\n%s", w.describe())
	}
	w.bound(1, second...)
	w.wait(time.Minute)
	w.held(first...)
}

func TestQuotaThatMakesNoSenseHoldsOnlyThePodsThatAskForThatResource(t *testing.T) {
	for spec, text := range map[string]string{
		"{min: {gpu: 4}, max: {gpu: 2}}": "the min of nvidia.com/gpu is 4, which is above its max of 2",
		"{max: {gpu: -1}}":               "the max of nvidia.com/gpu is -1, and must not be negative",
		`{min: {gpu: "1e9999999"}}`:      "out of range",
	} {
		w := newWorld(t, "{}", 8)
		w.quota("a", spec)
		pods := append(w.gang("a-g", 2), w.plain("a-pod", 1)...)
		w.held(pods...)
		w.says(pods[0], text)
		w.says(pods[2], text)
		w.bound(2, w.plain("a-cpu", 1, gpus(0), cpus(1))[0], w.plain("other", 1)[0])
		w.quota("a", "{max: {gpu: 4}}")
		w.bound(3, pods...)
	}
}

func TestPodThatLacksANodeStopsAskingForOneOnceMaxHoldsIt(t *testing.T) {
	w := newWorld(t, "{}", 2, 2)
	w.quota("a", "{max: {gpu: 4}}")
	large := append(w.plain("a-pod", 1, gpus(3)), w.gang("a-g", 1, gpus(3))...)
	w.askForNodes(2, large...)
	small := w.plain("a-small", 2)
	w.held(large...)
	w.end(small...)
	w.askForNodes(2, large...)
}

func TestPodThatMaxHoldsKeepsItsReasonWhileItsVictimsExit(t *testing.T) {
	w := newWorld(t, "{}", 4)
	w.quota("a", "{max: {gpu: 1}}")
	w.bound(1, w.plain("a-low", 1, grace(10))...)
	high := w.plain("a-high", 1, priority(1))
	w.held(high...)
	want, cycles := w.Admitter().Why(high[0]), w.Cycles
	// This has it look for victims again.
	w.SetNode(nodeOf("n1", 4))
	for w.Skip(2 * time.Second); len(w.Pending()) > 0; w.do(w.Pending()[0]) {
		if got := w.Admitter().Why(high[0]); got.Reason != want.Reason || got.Message != want.Message {
			t.Fatalf("it said %+v, and now says %+v", want, got)
		}
	}
	if w.Cycles == cycles {
		t.Fatal("it has had no further cycle")
	}
}

func TestPodThatMaxHoldsTakesNoSlot(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 0}}")
	w.limit(1)
	pods := append(w.plain("a-pod", 2, limited), w.gang("a-g", 1, limited)...)
	w.held(pods...)
	other := w.plain("other", 1, limited)
	w.bound(1, other...)
	w.quota("a", "{max: {gpu: 8}}")
	w.end(other...)
	w.bound(1, pods...)
}

func TestPodAboveMaxPreemptsItsOwnTeamOnlyIfAllOfItThenFits(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 16)
		w.quota("a", "{max: {gpu: 4}}")
		evictions := w.recreating()
		w.bound(8, slices.Concat(w.plain("a-low", 3, grace(20)), w.plain("a-top", 1, priority(9)), w.plain("other", 4))...)
		tooLarge := submit(w, "a-large", 4, priority(5))
		w.wait(time.Minute)
		w.held(tooLarge...)
		w.Remove(tooLarge[0])

		high := submit(w, "a-high", 2, priority(5))
		w.wait(19 * time.Second)
		w.says(high[0], "waits for them to exit")
		w.wait(time.Hour)
		w.bound(len(high), high...)
		if w.hasGPUs("a", 4); *evictions != 2 {
			t.Errorf("%d evictions, want 2", *evictions)
		}
	})
}

// submitter asks for so many GPUs, as a gang or as one pod.
type submitter func(w *world, name string, gpus int, options ...option) []types.UID

func bothKinds(t *testing.T, test func(*testing.T, submitter)) {
	t.Run("gang", func(t *testing.T) { test(t, (*world).gang) })
	t.Run("plain", func(t *testing.T) {
		test(t, func(w *world, name string, n int, options ...option) []types.UID {
			return w.plain(name, 1, append(options, gpus(n))...)
		})
	})
}

func TestOrderIsWithinMinThenPriorityThenLeastBorrowing(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{reserveAfterSeconds: 0}", 4)
		w.quota("a", "{min: {gpu: 0}}")
		w.quota("b", "{min: {gpu: 0}}")
		w.quota("c", "{min: {gpu: 1}}")
		blocker := w.plain("blocker", 1)
		w.bound(4, slices.Concat(blocker, w.plain("a-running", 2), w.plain("b-running", 1))...)
		var backwards [][]types.UID
		for _, name := range []string{"a-most", "b-less", "none"} {
			backwards = append(backwards, submit(w, name, 1))
			w.wait(time.Second)
		}
		backwards = append(backwards, submit(w, "a-high", 1, priority(1), never), submit(w, "c-within", 1, priority(-1), never))
		w.run()
		for _, next := range slices.Backward(backwards) {
			w.end(blocker...)
			w.bound(1, next...)
			blocker = next
		}
	})
}

func TestBurstsOfTwoBorrowersShareTheRoomInFewCycles(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		const each = 60
		w := newWorld(t, "{}", each)
		for _, team := range []string{"a", "b"} {
			w.quota(team, "{min: {gpu: 0}}")
			for i := range each {
				submit(w, fmt.Sprint(team, "-", i), 1)
			}
		}
		w.hasGPUs("a", each/2)
		if w.hasGPUs("b", each/2); w.Cycles+w.Requeued > 3*2*each {
			t.Errorf("%d pods left the queue %d times", 2*each, w.Cycles+w.Requeued)
		}
	})
}

func TestClaimCountsOnceUnderBothNames(t *testing.T) {
	for _, name := range []string{string(gpu), string(capacity.OfClass(driver))} {
		c := newDRAWorld(t, "{}", 8)
		c.quota(team, "{max: {"+name+" : 4}}")
		c.SetObject(resourceClaim("shared", wanting(driver, 2)))
		c.bound(3, c.gang("g", 3, gpus(0), uses("shared"))...)
		c.bound(1, c.plain("by-name", 1)...)
		c.Restart()
		large := c.plain("large", 1, claimsGPUs(2))
		c.held(large...)

		c.SetObject(resourceClaim("all", wanting(driver, math.MaxInt64)))
		huge := c.gang("huge", 2, gpus(0), uses("all"))
		c.held(huge...)
		c.bound(1, c.plain("small", 1, claimsGPUs(1))...)
		if used := c.Admitter().QuotaUsed(team); used[v1.ResourceName(name)] != 4 {
			t.Errorf("the use is %v", used)
		}
	}
}

func TestHugeRequestsLeaveTheUseExact(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 2}}")
	w.bound(1, w.plain("a-first", 1)...)
	huge := w.plain("a-huge", 5, gpus(math.MaxInt64), foreign, on("elsewhere"))
	pods := w.plain("a-pod", 2)
	w.held(pods...)
	w.end(huge...)
	w.bound(1, pods...)
}

func TestMemberWhoseBindingFailsKeepsItsCharge(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{max: {gpu: 4}}")
	gang := w.gang("a-g", 4)
	for len(w.pending(Bind)) == 0 {
		w.do(w.Pending()[0])
	}
	rival := w.plain("a-rival", 1)
	w.FailBinding(w.pending(Bind)[0])
	w.wait(2 * time.Second)
	w.bound(4, gang...)
	w.held(rival...)
}

func TestFractionOfAUnitIsRoundedDown(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{min: {gpu: 1500m}, max: {gpu: 1500m, cpu: 1500m}}")
	w.bound(1, w.plain("a-pod", 3)...)
	if got := w.quotas["a"].Max[v1.ResourceCPU]; got != 1500 {
		t.Errorf("the max is %d millicores", got)
	}
}
