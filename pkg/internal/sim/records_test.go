package sim

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// runWithoutSweep does all the work but the sweep, as if there were very many records before those that matter.
func (w *world) runWithoutSweep() {
	for done := false; !done; {
		done = true
		for _, work := range w.Pending() {
			if work.Kind != Sweep {
				w.Do(work)
				done = false
				break
			}
		}
	}
}

func (w *world) holdsNoRecord() {
	w.t.Helper()
	if w.run(); len(w.memory.held) > 0 {
		w.t.Fatalf("the records of %v are in memory", w.memory.held.UnsortedList())
	}
}

func TestFinishedWorkKeepsItsRecordsThroughARestartAndNoneInMemory(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	pods := append(w.gang("gang", 2), w.plain("plain", 1)...)
	pods = append(pods, w.plain("task", 2, label(v1alpha1.LabelRun, "labelled"))...)
	kept, pruned := w.declare("kept"), w.declare("pruned")
	pods = append(pods, kept.task(), pruned.task())
	w.wait(time.Hour)
	w.end(pods...)
	kept.conclude("True")
	pruned.conclude("True")
	w.wait(time.Hour)
	w.DeleteRun(pruned.key)
	w.holdsNoRecord()

	before := maps.Clone(w.records)
	w.Restart()
	if unread := w.Admitter().Unread(); len(unread)+len(w.memory.held) > 0 {
		t.Errorf("the first decision waits for %v and %v", unread, w.memory.held)
	}
	w.wait(time.Hour)
	if diff := gocmp.Diff(before, w.records); diff != "" || len(before) != 5 {
		t.Errorf("of %d records (-before +after):\n%s", len(before), diff)
	}
	w.holdsNoRecord()
}

func TestGangThatIsUsedAgainGoesOnFromItsFinishedRecord(t *testing.T) {
	for _, comesFirst := range []bool{true, false} {
		w := newWorld(t, "{}", 8)
		members := w.gang("gang", 3)
		w.run()
		w.end(members[:2]...)
		w.Exit(members[2], v1.PodFailed)
		w.run()
		for _, uid := range members {
			w.Remove(uid)
		}
		w.holdsNoRecord()
		if !comesFirst {
			w.Restart()
			w.runWithoutSweep()
		}
		replacement := w.members("gang", 1)
		if comesFirst {
			w.Restart()
		}
		if w.runWithoutSweep(); w.Pod(replacement[0]).Spec.NodeName == "" {
			t.Errorf("a replacement gets no credit for the members that succeeded, if it comes before the restart: %t", comesFirst)
		}
	}
}

func TestGangThatIsUsedAgainQueuesAnewThoughItsRecordIsReadLate(t *testing.T) {
	for _, restarts := range []bool{true, false} {
		w := newWorld(t, "{}", 2)
		first := w.gang("nightly", 2)
		w.run()
		w.end(first...)
		running := w.plain("running", 2)
		w.wait(time.Minute)
		older := w.gang("older", 2)
		w.wait(time.Minute)
		if !restarts {
			w.Restart()
		}
		w.members("nightly", 2)
		if restarts {
			w.Restart()
		}
		w.run()
		w.end(running...)
		w.bound(2, older...)
	}
}

func TestGangWaitsInSilenceUntilItsFinishedRecordIsRead(t *testing.T) {
	w := newWorld(t, "{}", 8)
	first := w.gang("gang", 1)
	w.run()
	w.end(first...)
	w.run()
	w.Remove(first[0])
	w.EditRecord(w.Record(w.key("gang")), func(spec *v1alpha1.RunRecordSpec) { spec.Active = new(false) })
	w.holdsNoRecord()
	w.Restart()
	w.holdsNoRecord()

	second := w.members("gang", 1)
	pods := w.Admitter().GatedMembers(w.key("gang"))
	if why := w.Admitter().Why(second[0]); why.Reason != "" || len(pods) > 0 {
		t.Errorf("%d pods are told %v", len(pods), why)
	}
	w.run()
	w.says(second[0], "parked")
}

func TestPodIsNotChargedAgainThoughItNoLongerNamesTheRecordThatCountedIt(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	member := w.gang("gang", 1, billedTo("a"))[0]
	w.wait(time.Hour)
	w.end(member)
	w.run()
	w.Edit(member, func(pod *v1.Pod) { delete(pod.Labels, pgv1alpha1.PodGroupLabel) })
	w.run()
	w.Restart()
	w.runWithoutSweep()
	w.billed(usage.Period{}, map[string]bill{"a": {1, 1}})
}

func TestPodsThatOutliveTheirFinishedRunAreChargedOnceAfterARestart(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	run := w.declare("run")
	vanishes, goes := run.task(billedTo("a")), run.task(billedTo("b"))
	run.task(billedTo("c"))
	w.wait(time.Hour)
	run.conclude("False")
	w.heartbeat()
	w.Skip(time.Hour)
	w.Remove(vanishes)
	w.DeleteRun(run.key)
	for _, pod := range w.Pods() {
		w.Edit(pod.UID, func(pod *v1.Pod) { pod.Labels = map[string]string{"team": pod.Labels["team"]} })
	}
	w.Restart()
	w.Skip(time.Hour)
	w.Remove(goes)
	w.runWithoutSweep()
	w.Skip(time.Hour)
	w.billed(usage.Period{}, map[string]bill{"a": {1, 1}, "b": {1, 3}, "c": {1, 4}})
}

func TestVanishedPodOfAFinishedRunIsNotChargedForAnOutageThatTwoLeadersFollow(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	run := w.declare("run")
	vanishes := run.task(billedTo("a"))
	w.wait(time.Hour)
	run.conclude("False")
	w.heartbeat()
	w.Skip(10 * time.Hour)
	w.Remove(vanishes)
	w.Restart()
	w.plain("new", 1, billedTo("b"))
	w.runWithoutSweep()
	w.Restart()
	w.wait(time.Hour)
	w.billed(usage.Period{}, map[string]bill{"a": {1, 1}, "b": {1, 1}})
}

func TestRunningPodThatNoRecordListsIsChargedBeforeTheSweepHasEnded(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	w.end(w.gang("old", 1)...)
	w.wait(time.Hour)
	running := w.plain("running", 1, billedTo("a"))[0]
	w.Refuse = func(work Work) bool { return work.Kind == Write }
	w.run()
	w.Refuse = nil
	w.Restart()
	w.Skip(time.Hour)
	w.Remove(running)
	w.runWithoutSweep()
	w.Restart()
	w.billed(usage.Period{}, map[string]bill{"a": {1, 1}})
}

func TestLatePodIsAddedToARecordThatHasLeftMemory(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	for range 2 {
		pod := w.plain("plain", 1, billedTo("a"))[0]
		w.wait(15 * time.Minute)
		w.Remove(pod)
		w.holdsNoRecord()
	}
	w.billed(usage.Period{}, map[string]bill{"a": {2, 0.5}})
}

func TestNewWorkIsChargedBeforeTheSweepHasEnded(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	old := w.gang("old", 1, billedTo("a"))
	w.wait(time.Hour)
	w.end(old...)
	w.run()
	w.Restart()
	young := w.gang("young", 1, billedTo("b"))
	w.runWithoutSweep()
	w.Skip(time.Hour)
	w.Remove(young[0])
	w.runWithoutSweep()
	w.Restart()
	w.billed(usage.Period{}, map[string]bill{"a": {1, 1}, "b": {1, 1}})
}

func TestEventOfARunCostsNoMoreWithOtherPodsThatHaveNoPayer(t *testing.T) {
	allocations := func(others int) float64 {
		w := newWorld(t, "{"+accounting+"}", 8)
		for i := range others {
			w.plain("task", 1, gpus(0), on("n0"), label("tekton.dev/pipelineRun", fmt.Sprint("unseen-", i)))
		}
		if stats, _ := w.Admitter().Stats(); stats.Entries["usage"] != others {
			t.Fatalf("%d of %d pods have no payer", stats.Entries["usage"], others)
		}
		return testing.AllocsPerRun(10, func() {
			w.Admitter().Step(admission.RunChanged{Key: pipeline.ObjectKey{Kind: "PipelineRun", Name: "other"}})
		})
	}
	if few, many := allocations(1), allocations(100); many > few {
		t.Errorf("%v allocations beside one pod, and %v beside 100", few, many)
	}
}

func TestFinishedRunWhoseRecordIsUnreadHoldsNothingUp(t *testing.T) {
	w := newWorld(t, "{}", 8)
	task := func(run, most string) types.UID {
		return w.plain("task", 1, label(v1alpha1.LabelRun, run), label(v1alpha1.LabelPipeline, "p"), annotated("max-concurrent-runs", most))[0]
	}
	old := task("old", "1")
	w.run()
	w.end(old)
	w.wait(time.Hour)
	w.Restart()
	w.Refuse = func(work Work) bool { return work.Kind == Write && work.record.Subject.Name == "old" }
	first, second := task("first", "2"), task("second", "2")
	w.runWithoutSweep()
	if w.Pod(first).Spec.NodeName == "" || w.Pod(second).Spec.NodeName == "" {
		t.Error("its limit still applies")
	}
}

func TestReadOfAFinishedRunsRecordDelaysNoDurableWrite(t *testing.T) {
	w := newWorld(t, "{}", 8)
	old := w.plain("task", 1, label(v1alpha1.LabelRun, "old"), label(v1alpha1.LabelPipeline, "p"), annotated("max-concurrent-runs", "1"))[0]
	w.run()
	w.end(old)
	w.wait(time.Hour)
	state := admission.NewState(w.config, newMemory(w.records))
	state.Step(w.Now(), admission.PodChanged{Pod: w.Pod(old)})
	state.Step(w.Now(), admission.Opened{})
	if changes := state.Effects(w.Now()).Records; len(changes) == 0 || slices.ContainsFunc(changes, func(c subject.Change) bool { return c.Durable }) {
		t.Errorf("the changes are %v", changes)
	}
}
