package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

const (
	queueing, keepLatest   = v1alpha1.PolicyQueue, v1alpha1.PolicyKeepLatest
	cancelRunning, skipNew = v1alpha1.PolicyCancelRunning, v1alpha1.PolicySkipNew
)

func TestKeepLatestLeavesTheRunningAndTheNewest(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a, b, c, d := w.submit("a", keepLatest), w.submit("b", keepLatest), w.submit("c", keepLatest), w.submit("d", keepLatest)
	w.cancelled("b=Cancelled c=Cancelled")
	w.says(b.pod, "PipelineRun b is cancelled: superseded by PipelineRun c")
	a.succeed()
	w.bound(1, d.pod)
	w.bound(0, b.pod, c.pod)
	c.abort()
	w.run()
	if status := c.recorded(); status.Phase != v1alpha1.PhaseFinished || status.Reason != v1alpha1.ReasonSuperseded || status.Message != "superseded by PipelineRun d" {
		t.Errorf("the record says %s, %s: %s", status.Phase, status.Reason, status.Message)
	}
}

func TestRunThatFoundNoNodeDoesNotDeployAfterANewerOne(t *testing.T) {
	for _, together := range []bool{false, true} {
		w := newWorld(t, "{}", 1)
		a := w.declare("a", "concurrency-policy", "KeepLatest").begin(gpus(2))
		if !together {
			w.run()
		}
		b := w.submit("b", keepLatest)
		w.cancelled("a=Cancelled")
		w.bound(1, a.pod, b.pod)
	}
}

func TestOldRunThatJoinsWhileANewerOneLooksForANodeStaysOnlyIfThatStarts(t *testing.T) {
	for needs, want := range map[int]string{1: "", 2: "old=Cancelled"} {
		w := newWorld(t, "{}", 1)
		old := w.declare("old", "concurrency-policy", "KeepLatest")
		w.Skip(time.Second)
		w.declare("new", "concurrency-policy", "KeepLatest").begin(gpus(needs))
		old.begin()
		w.cancelled(want)
	}
}

func TestOldRunDoesNotWaitForAnOutcomeThatCannotSaveIt(t *testing.T) {
	w := newWorld(t, "{}", 2)
	declare := func(name string) *pipelineRun {
		w.Skip(time.Second)
		return w.declare(name, "concurrency-policy", "KeepLatest", "max-concurrent-runs", "2")
	}
	old, slow, large := declare("old"), declare("slow"), declare("large")
	slow.begin(priority(-1))
	large.begin(gpus(3))
	for podstate.Told(w.Pod(large.pod)).Message == "" {
		w.do(w.Pending()[0])
	}
	old.begin()
	w.cancelled("old=Cancelled")
	w.bound(0, old.pod)
}

func TestCancelRunningLetsTheOldRunCleanUpFirst(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a := w.submit("a", cancelRunning, grace(20))
	other := w.declare("other", "concurrency-policy", "CancelRunning", "concurrency-key", "branch").begin()
	b := w.submit("b", cancelRunning)
	w.cancelled("a=CancelledRunFinally")
	w.Delete(a.pod)
	next, exempt, cleanup := a.task(), a.task(annotated("exempt", "true")), a.task(finally)
	w.bound(2, cleanup, other.pod)
	w.end(cleanup)
	a.conclude("False")
	w.wait(19 * time.Second)
	w.bound(0, b.pod, next, exempt)
	w.wait(time.Second)
	w.bound(1, b.pod)
}

func TestCancelRunningKeepsAsManyAsThereAreSlots(t *testing.T) {
	w := newWorld(t, "{}", 8)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		w.declare(name, "concurrency-policy", "CancelRunning", "max-concurrent-runs", "2").begin()
		w.run()
	}
	w.cancelled("a=CancelledRunFinally b=CancelledRunFinally c=Cancelled")
}

func TestSkipNewStartsAsManyOfABurstAsThereAreFreeSlots(t *testing.T) {
	for _, nodes := range [][]int{{8}, {}} {
		w := newWorld(t, "{}", nodes...)
		var pods []types.UID
		for _, name := range []string{"a", "b", "c", "d"} {
			pods = append(pods, w.declare(name, "concurrency-policy", "SkipNew", "max-concurrent-runs", "2").task())
		}
		w.cancelled("c=Cancelled d=Cancelled")
		w.says(pods[3], "skipped, because PipelineRun a was ahead")
		w.Restart()
		w.SetNode(nodeOf("late", 8))
		w.bound(2, pods[:2]...)
		w.cancelled("c=Cancelled d=Cancelled")
	}
}

func TestOlderRunWhosePodComesLateNeverCancelsANewerOne(t *testing.T) {
	for _, policy := range []v1alpha1.ConcurrencyPolicy{keepLatest, cancelRunning} {
		w := newWorld(t, "{}", 8)
		w.submit("a", queueing)
		old := w.declare("old", "concurrency-policy", string(policy))
		w.wait(time.Second)
		w.submit("new", policy)
		old.begin()
		w.cancelled("old=Cancelled")
	}
}

func TestOlderRunWhosePodComesLateDoesNotCancelForANewerOneThatQueues(t *testing.T) {
	for _, policy := range []v1alpha1.ConcurrencyPolicy{keepLatest, cancelRunning} {
		w := newWorld(t, "{}", 8)
		w.submit("a", queueing)
		old := w.declare("old", "concurrency-policy", string(policy))
		w.wait(time.Second)
		w.submit("new", keepLatest)
		w.submit("newest", queueing)
		w.run()
		old.begin()
		w.cancelled("old=Cancelled")
	}
}

func TestOnlyARunWhoseOwnPolicyAllowsItIsCancelled(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.submit("a", skipNew)
	w.submit("b", queueing)
	w.submit("c", keepLatest)
	w.submit("d", queueing)
	w.cancelled("")
	w.Restart()
	w.cancelled("")
	w.submit("e", cancelRunning)
	w.cancelled("c=Cancelled")
}

func TestUnreadablePolicyHoldsItsRunAndCancelsNobody(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a := w.submit("a", cancelRunning)
	b := w.submit("b", "cancelrunning")
	w.says(b.pod, `muster.dev/concurrency-policy is "cancelrunning"`)
	w.cancelled("")
	a.succeed()
	c := w.submit("c", skipNew)
	w.bound(1, c.pod)
	c.succeed()
	w.bound(0, b.pod)
	b.set("CancelRunning", "metadata", "annotations", v1alpha1.AnnotationConcurrencyPolicy)
	w.bound(1, b.pod)
}

func TestNothingIsCancelledWhileTheLimitIsZero(t *testing.T) {
	w := newWorld(t, "{}", 8)
	freeze := w.declare("freeze", "max-concurrent-runs", "0").begin()
	a, b := w.submit("a", cancelRunning), w.submit("b", cancelRunning)
	w.cancelled("")
	freeze.abort()
	w.cancelled("a=Cancelled")
	w.bound(1, a.pod, b.pod)
}

func TestDecisionIsStoredBeforeThePatchAndSurvivesACrash(t *testing.T) {
	for crashAt := 0; ; crashAt++ {
		w := newWorld(t, "{}", 8)
		w.submit("a", keepLatest)
		var runs []*pipelineRun
		for _, name := range []string{"f", "e", "d", "c", "b"} {
			runs = append(runs, w.declare(name, "concurrency-policy", "KeepLatest").begin())
		}
		for step := 0; step < crashAt && len(w.Pending()) > 0; step++ {
			w.do(w.Pending()[0])
			for _, r := range runs {
				if r.told() != "" && r.recorded().Run.Cancellation == nil {
					t.Fatalf("%s is patched before its record says so", r.key.Name)
				}
			}
		}
		done := len(w.Pending()) == 0
		w.Restart()
		if w.cancelled("c=Cancelled d=Cancelled e=Cancelled f=Cancelled"); done {
			return
		}
	}
}

func TestPolicyThatCannotCancelActsAsQueueAndSaysSo(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.CannotCancel = "it may not"
	a, b := w.submit("a", cancelRunning), w.submit("b", cancelRunning)
	w.Restart()
	w.cancelled("")
	w.bound(1, a.pod, b.pod)
	w.warned(2, "PolicyIgnored: muster.dev/concurrency-policy CancelRunning acts as Queue, because it may not")

	w.CannotCancel = ""
	w.declare("c").begin(annotated("concurrency-policy", "CancelRunning"))
	w.warned(1, "only on pods")
	labelled := func(run string) types.UID {
		return w.plain(run, 1, label(v1alpha1.LabelRun, run), label(v1alpha1.LabelPipeline, "p"), annotated("concurrency-policy", "SkipNew"))[0]
	}
	w.bound(1, labelled("x"), labelled("y"))
	w.warned(2, "no PipelineRun or Workflow")
	w.cancelled("")
}

func TestRefusedPatchLeavesTheRunItsPlace(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.Refuse = func(work Work) bool { return work.Kind == Cancel }
	a, b, c := w.submit("a", keepLatest), w.submit("b", keepLatest), w.submit("c", keepLatest)
	w.warned(1, "cancelRuns")
	if status := b.recorded(); status.Run.Cancellation != nil || status.QueuePosition != 1 {
		t.Errorf("the record has position %d and %+v", status.QueuePosition, status.Run.Cancellation)
	}
	a.succeed()
	w.bound(1, b.pod)
	w.bound(0, c.pod)
}

func TestRetriedRunForgetsThatItWasCancelled(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a, b := w.submit("a", skipNew), w.submit("b", skipNew)
	b.abort()
	a.succeed()
	w.run()
	b.EditRun(b.key, func(run *unstructured.Unstructured) {
		unstructured.RemoveNestedField(run.Object, "spec", "status")
		unstructured.RemoveNestedField(run.Object, "status", "conditions")
	})
	w.bound(1, b.task())
	w.cancelled("")
}

func TestRunsWaitByPriorityAndKnowTheirPositions(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a, b, c := w.submit("a", queueing), w.submit("b", queueing), w.submit("c", queueing)
	positions := func(want ...int32) {
		t.Helper()
		w.run()
		if got := []int32{a.recorded().QueuePosition, b.recorded().QueuePosition, c.recorded().QueuePosition}; !slices.Equal(got, want) {
			t.Fatalf("the positions are %v, want %v", got, want)
		}
	}
	positions(0, 1, 2)
	urgent := c.task(priority(10))
	positions(0, 2, 1)
	w.bound(1, a.pod, urgent)
	a.succeed()
	positions(0, 1, 0)
	w.bound(2, b.pod, c.pod, urgent)
}

func TestDepartureFromALongLineCostsAConstantNumberOfWrites(t *testing.T) {
	writes := func(length int) (n int) {
		w := newWorld(t, "{}", 8)
		var runs []*pipelineRun
		for i := range length {
			runs = append(runs, w.submit(fmt.Sprint("r", i), queueing))
		}
		w.Refuse = func(work Work) bool {
			n += map[Kind]int{Write: 1}[work.Kind]
			return false
		}
		runs[0].succeed()
		w.bound(1, runs[1].pod)
		if last, first := runs[21].recorded().QueuePosition, runs[22].recorded().QueuePosition; last != 20 || first != 0 {
			t.Errorf("the 20th and 21st have the positions %d and %d", last, first)
		}
		return n
	}
	if short, long := writes(30), writes(300); short != long || long > 30 {
		t.Errorf("a departure costs %d writes in a line of 30, and %d in one of 300", short, long)
	}
}

func TestRestartAppliesNoPolicyTwice(t *testing.T) {
	w := newWorld(t, "{}", 8)
	for _, name := range []string{"a", "b"} {
		w.declare(name, "concurrency-policy", "CancelRunning", "max-concurrent-runs", "2").begin()
		w.run()
	}
	w.submit("lowers", queueing)
	w.Restart()
	w.cancelled("")
}

func TestRunThatHasBegunIsNotSkipped(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.declare("a", "concurrency-policy", "Queue", "concurrency-key", "prod").begin()
	b := w.submit("b", skipNew)
	w.end(b.pod)
	w.bound(0, b.task(annotated("concurrency-key", "prod")))
	w.cancelled("")
}

func TestRefusedCancellationIsNotRepeatedForEachNewcomer(t *testing.T) {
	w, tries := newWorld(t, "{}", 8), 0
	w.Refuse = func(work Work) bool {
		tries += map[Kind]int{Cancel: 1}[work.Kind]
		return work.Kind == Cancel
	}
	for i := range 30 {
		w.submit(fmt.Sprint("r", i), keepLatest)
	}
	if tries != 28 {
		t.Errorf("28 runs were superseded, in %d tries", tries)
	}
}

func TestRunThatIsBetweenTwoPodsWhileItWaitsIsSupersededToo(t *testing.T) {
	for _, policy := range []v1alpha1.ConcurrencyPolicy{keepLatest, cancelRunning} {
		w := newWorld(t, "{}", 8)
		holder, older := w.submit("holder", queueing), w.submit("older", policy)
		w.Remove(older.pod)
		newer := w.submit("newer", policy)
		w.cancelled("older=Cancelled")
		again := older.task()
		holder.succeed()
		w.bound(1, newer.pod)
		w.bound(0, again)
	}
}

func TestSkipNewTakesTheSlotThatAQueuedRunFoundNoNodeFor(t *testing.T) {
	w := newWorld(t, "{}", 1)
	w.submit("big", queueing, gpus(2))
	w.bound(1, w.submit("small", skipNew).pod)
	w.cancelled("")
}

func TestCleanUpThatWaitsPastTheEndOfItsRunDoesNotStartBesideTheNext(t *testing.T) {
	w := newWorld(t, "{}", 8)
	first, next := w.submit("first", queueing), w.submit("next", queueing)
	late := first.task(finally)
	first.succeed()
	w.bound(1, next.pod)
	w.bound(0, late)
}

func TestCleanUpDoesNotStartAfterARestartThatLostThatItsRunBegan(t *testing.T) {
	w := newWorld(t, "{}", 8)
	first := w.declare("first", "max-concurrent-runs", "1")
	task := first.task()
	for !occupies(w.Pod(task)) {
		w.do(w.Pending()[0])
	}
	w.Exit(task, v1.PodSucceeded)
	late := first.task(finally)
	first.succeed()
	w.Restart()
	w.bound(0, late)
}
