package sim

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

const accounting = "usage: {enabled: true, prices: {nvidia.com/gpu: 2}}"

// bill is what some pods used.
type bill struct {
	Pods     int64
	GPUHours float64
}

func billedTo(name string) option { return label("team", name) }

// bills is what the records say of a period, by team.
func (w *world) bills(period usage.Period) map[string]bill {
	all := map[string]bill{}
	for _, record := range w.records {
		for _, share := range period.Shares(record, w.Now()) {
			name, _ := share.Label("team")
			used := share.Usage.Resources[gpu]
			if math.Abs(used.Cost-2*used.Amount) > 1e-9 {
				w.t.Fatalf("%v GPU-hours cost %v", used.Amount, used.Cost)
			}
			all[name] = bill{all[name].Pods + share.Usage.Pods, all[name].GPUHours + used.Amount}
		}
	}
	return all
}

func (w *world) billed(period usage.Period, want map[string]bill) {
	w.t.Helper()
	w.run()
	if diff := gocmp.Diff(want, w.bills(period), cmpopts.EquateApprox(0, 1e-9), cmpopts.EquateEmpty()); diff != "" {
		w.t.Fatalf("from %v to %v, at %v (-want +got):\n%s", period.Since, period.Until, w.Now(), diff)
	}
}

func hours(from, to float64) usage.Period {
	return usage.Period{Since: Epoch.Add(time.Duration(from * float64(time.Hour))), Until: Epoch.Add(time.Duration(to * float64(time.Hour)))}
}

// heartbeat is what the leader does each minute.
func (w *world) heartbeat() {
	w.Admitter().Step(admission.Heartbeat{})
	w.run()
}

// countWrites counts the writes of records from now on.
func (w *world) countWrites() *int {
	writes := 0
	w.Refuse = func(work Work) bool {
		if work.Kind == Write {
			writes++
		}
		return false
	}
	return &writes
}

func TestRunningWorkAccruesWithoutAWriteAndIsSplitAtAPeriodsEdges(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	gang, plain := w.gang("train", 2, billedTo("a")), w.plain("notebook", 1, billedTo("b"), gpus(4))
	w.plain("theirs", 1, foreign)
	w.run()
	writes := w.countWrites()
	w.wait(3 * time.Hour)
	w.billed(usage.Period{}, map[string]bill{"a": {2, 6}, "b": {1, 12}})
	if *writes > 0 {
		t.Errorf("%d writes while nothing changed", *writes)
	}
	if w.heartbeat(); *writes != 1 {
		t.Errorf("a heartbeat takes %d writes", *writes)
	}

	w.end(gang[0])
	for _, pod := range w.where("", func(pod *v1.Pod) bool { return pod.UID == plain[0] || pod.Spec.SchedulerName != SchedulerName }) {
		w.Remove(pod.UID)
	}
	w.wait(2 * time.Hour)
	w.billed(hours(0, 1), map[string]bill{"a": {2, 2}, "b": {1, 4}})
	w.billed(hours(1, 3), map[string]bill{"a": {2, 4}, "b": {1, 8}})
	w.billed(hours(3, 24), map[string]bill{"a": {1, 2}})
}

func TestPlainPodsOfAnHourShareARecord(t *testing.T) {
	for args, records := range map[string]int{accounting: 2, "": 0} {
		w := newWorld(t, "{"+args+"}", 8)
		for range 12 {
			pods := w.plain("job", 8)
			w.wait(10 * time.Minute)
			w.end(pods...)
		}
		if w.run(); len(w.records) != records {
			t.Errorf("with {%s}, two hours of pods leave %d records", args, len(w.records))
		}
		w.checkEmpty()
	}
}

func TestRestartLeavesTheRecordsOfRunningPodsAsTheyAre(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	for range 3 {
		w.plain("plain", 1, billedTo("a"))
		w.wait(time.Minute)
	}
	w.end(w.Pods()[0].UID)
	w.wait(time.Minute)
	before := maps.Clone(w.records)
	w.Restart()
	if w.run(); len(before) != 1 || !equality.Semantic.DeepEqual(before, w.records) {
		t.Error(gocmp.Diff(before, w.records))
	}
}

func TestPodDeletedInAnOutageCountsUntilASchedulerLastRan(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 16)
	w.group("train", 2)
	small, large, plain := w.members("train", 1, billedTo("a")), w.members("train", 1, billedTo("a"), gpus(8)), w.plain("plain", 1, billedTo("b"))
	w.wait(10 * time.Hour)
	w.heartbeat()
	w.Skip(time.Hour)
	w.Remove(large[0])
	w.Remove(plain[0])
	for range 2 {
		w.Restart()
		w.billed(usage.Period{}, map[string]bill{"a": {2, 11 + 80}, "b": {1, 10}})
	}
	w.end(small...)
	w.run()
	deleted := func(set v1alpha1.UsagePodSet) bool { return set.Origin == v1alpha1.OriginVanished }
	if status := w.status("train"); status.Usage.Pods != 2 || status.Usage.Resources[gpu].Amount != 91 || !slices.ContainsFunc(status.Breakdown.PodSets, deleted) {
		t.Errorf("the record has %+v in %+v", status.Usage, status.Breakdown)
	}
	w.checkEmpty()
}

func TestPodDeletedInAnOutageIsNotChargedForItThoughTheNextLeaderCrashes(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	deleted := w.gang("deleted", 1, billedTo("a"))
	w.gang("stays", 1, billedTo("b"))
	w.wait(time.Hour)
	w.heartbeat()
	w.Skip(10 * time.Hour)
	w.Remove(deleted[0])
	w.Restart()
	w.Refuse = func(work Work) bool { return work.Kind == Write && work.record.Subject.Name == "deleted" }
	w.plain("new", 1, billedTo("c"))
	w.Admitter().Step(admission.Heartbeat{})
	for range 100 {
		if pending := w.Pending(); len(pending) > 0 {
			w.Do(pending[0])
		}
	}
	if len(w.records) != 3 {
		t.Fatalf("the leader leaves %d records, and none for the new pod", len(w.records))
	}
	w.Refuse = nil
	w.Restart()
	w.billed(usage.Period{}, map[string]bill{"a": {1, 1}, "b": {1, 11}, "c": {1, 0}})
}

func TestForcedDeletionKeepsWhatAPodAccruedWhileItWasStuck(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	stuck := w.plain("stuck", 1, billedTo("a"))[0]
	// The API server stores the grace period of each request, so a forced deletion first sets it to 0.
	deleteWithin := func(seconds int64) {
		w.Edit(stuck, func(pod *v1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: w.Now().Add(time.Duration(seconds) * time.Second)}, &seconds
		})
	}
	w.run()
	deleteWithin(30)
	w.wait(5 * time.Hour)
	w.billed(usage.Period{}, map[string]bill{"a": {1, 5}})
	deleteWithin(0)
	w.Remove(stuck)
	w.wait(time.Hour)
	w.billed(usage.Period{}, map[string]bill{"a": {1, 5}})
}

func TestNothingAccruesWhileAccountingIsOffAndPodsThatOutlastThatCountOnce(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	w.plain("stays", 1, billedTo("a"))
	goes := w.gang("goes", 1, billedTo("b"))
	w.wait(time.Hour)
	w.heartbeat()
	w.config.Usage.Enabled = false
	w.Restart()
	w.wait(time.Hour)
	w.Remove(goes[0])
	w.wait(time.Hour)
	w.billed(usage.Period{}, map[string]bill{"a": {1, 1}, "b": {1, 1}})
	w.config.Usage.Enabled = true
	w.Restart()
	w.billed(usage.Period{}, map[string]bill{"a": {1, 3}, "b": {1, 1}})
}

func TestMembersOfAGangThatIsGoneAreNotChargedAgainAsPlainPods(t *testing.T) {
	// More than a record lists by their digests.
	const size = 520
	w := newWorld(t, "{"+accounting+"}", 110, 110, 110, 110, 110)
	members := w.gang("train", size, billedTo("a"))
	if err := w.Run(time.Hour); err != nil {
		t.Fatal(err)
	}
	w.end(members[1:]...)
	w.DeleteGang(w.key("train"))
	w.wait(time.Hour)
	for range 3 {
		w.Restart()
		w.billed(usage.Period{}, map[string]bill{"a": {size, size + 1}})
	}
	for _, record := range w.records {
		if idle := usage.IdleSince(&record.Status); !idle.IsZero() {
			t.Errorf("the record's retention time runs from %v, and a pod of it still does", idle)
		}
	}
}

func TestRunningPodsCountOnceAccountingIsOnThoughTheirRunOrGangIsGone(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	w.config.Usage.Enabled = false
	w.Restart()
	w.declare("deploy").begin(billedTo("a"))
	run := w.declare("gone").begin(billedTo("b"))
	w.gang("gone", 1, billedTo("c"))
	w.wait(time.Hour)
	w.DeleteRun(run.key)
	w.DeleteGang(w.key("gone"))
	w.config.Usage.Enabled = true
	for range 2 {
		w.Restart()
		w.billed(usage.Period{}, map[string]bill{"a": {1, 1}, "b": {1, 1}, "c": {1, 1}})
	}
}

func TestTotalsOfAnOlderReleasesUnfinishedRecordAreBilledOnce(t *testing.T) {
	for _, c := range []struct{ podStays, enabled bool }{{true, true}, {false, true}, {true, false}} {
		w := newWorld(t, "{"+accounting+"}", 8)
		w.declare("idle").begin()
		w.wait(time.Hour)
		pod := w.Pods()[0].UID
		if w.end(pod); !c.podStays {
			w.Remove(pod)
		}
		w.run()
		for _, record := range w.records {
			record.Status.Breakdown = nil
		}
		w.config.Usage.Enabled = c.enabled
		for range 2 {
			w.Restart()
			w.wait(time.Hour)
			w.billed(hours(0, 1), map[string]bill{"": {1, 1}})
			w.billed(hours(1, 24), nil)
		}
	}
}

func TestCountersAddUpThroughAFailover(t *testing.T) {
	w := newWorld(t, "{"+accounting+"}", 8)
	var meter *usage.Meter
	// The simulator's writer has no counters, so what has ended is passed on here.
	counted := map[types.UID]float64{}
	read := func() float64 {
		w.run()
		for _, record := range w.records {
			if used := record.Status.Usage; used != nil {
				meter.Add(usage.Readings{{Resource: gpu}: {Amount: used.Resources[gpu].Amount - counted[record.UID]}})
				counted[record.UID] = used.Resources[gpu].Amount
			}
		}
		return meter.Read(slices.Collect(maps.Values(w.records)), w.Now())[usage.Series{Resource: gpu}].Amount
	}
	meter = usage.NewMeter(nil, w.Now())
	pods := w.gang("train", 2)
	w.wait(time.Minute)
	if first := read(); first != 0 {
		t.Errorf("the series appears at %v", first)
	}
	w.wait(59 * time.Minute)
	w.heartbeat()
	w.wait(30 * time.Second)
	old := read()
	// No scheduler runs for an hour, in which a pod ends.
	w.Skip(30 * time.Minute)
	w.end(pods[0])
	w.Skip(30 * time.Minute)
	meter = usage.NewMeter(slices.Collect(maps.Values(w.records)), w.Now())
	w.Restart()
	read()
	w.end(pods[1])
	if got, want := old+read(), w.bills(usage.Period{})[""].GPUHours; old < 2 || got > want || got < want-2*usage.HeartbeatPeriod.Hours() {
		t.Errorf("the leaders count %v and %v of %v GPU-hours", old, got-old, want)
	}
}

// life is a bound pod as it was last seen before it ended, and when it did.
type life struct {
	pod *v1.Pod
	end time.Time
}

// watchLives follows Muster's pods by the watch alone.
func (w *world) watchLives() map[types.UID]*life {
	lives := map[types.UID]*life{}
	w.Watch(func(old, pod *v1.Pod) {
		if occupies(pod) && pod.Spec.SchedulerName == SchedulerName {
			lives[pod.UID] = &life{pod: pod}
		} else if occupies(old) && lives[old.UID] != nil {
			if lives[old.UID].end = w.Now(); pod == nil && old.DeletionTimestamp != nil && ptr.Deref(old.DeletionGracePeriodSeconds, 0) > 0 {
				lives[old.UID].end = alarm.Earliest(w.Now(), old.DeletionTimestamp.Time)
			}
		}
	})
	return lives
}

func (w *world) trueBills(lives map[types.UID]*life, period usage.Period) map[string]bill {
	all := map[string]bill{}
	for _, l := range lives {
		start, end := podstate.BoundAt(l.pod).Unix(), alarm.Earliest(l.end, w.Now()).Unix()
		seconds := min(end, period.Until.Unix()) - max(start, period.Since.Unix())
		if seconds > 0 || start == end && start >= period.Since.Unix() && start < period.Until.Unix() {
			name, n := l.pod.Labels["team"], amount(l.pod.Spec.Containers[0].Resources.Requests, gpu)
			all[name] = bill{all[name].Pods + 1, all[name].GPUHours + float64(n*seconds)/3600}
		}
	}
	return all
}

func TestAnyOrderOfEventsBillsEachPodOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, "{"+accounting+", "+levels+"}")
		drawNodes(t, w)
		drawClaims(t, w)
		lives, events, lossy := w.watchLives(), anyEvent(t, w), sometimes(t, "lossy", 4)
		teams := rapid.SampledFrom([]string{"a", "b"})
		deleted := false
		w.Watch(func(_, pod *v1.Pod) { deleted = deleted || pod == nil })
		events["task"] = func(t *rapid.T) {
			w.plain("task", 1, billedTo(teams.Draw(t, "team")), label(v1alpha1.LabelRun, fmt.Sprint("run", rapid.IntRange(0, 1).Draw(t, "run"))))
		}
		events["relabel"] = func(t *rapid.T) { w.Edit(pick(t, w.where("", occupies)).UID, billedTo(teams.Draw(t, "team"))) }
		events["heartbeat"] = func(*rapid.T) { w.Admitter().Step(admission.Heartbeat{}) }
		events["time passes"] = func(t *rapid.T) { w.wait(time.Duration(rapid.IntRange(1, 2000).Draw(t, "seconds")) * time.Second) }
		// Only a crash between a deletion and its write loses a pod's end.
		events["crash"] = func(*rapid.T) {
			for deleted && !lossy && len(w.pending(Write)) > 0 {
				w.Do(w.pending(Write)[0])
			}
			deleted = false
			w.Restart()
		}
		t.Repeat(events)
		w.wait(time.Minute)
		last := int(w.Now().Sub(Epoch).Seconds())
		since := rapid.IntRange(0, last-1).Draw(t, "since")
		until := rapid.IntRange(since+1, last).Draw(t, "until")
		for _, period := range []usage.Period{hours(0, 1e4), {Since: Epoch.Add(time.Duration(since) * time.Second), Until: Epoch.Add(time.Duration(until) * time.Second)}} {
			if !lossy {
				w.billed(period, w.trueBills(lives, period))
			}
		}
		var pods int64
		for _, b := range w.bills(usage.Period{}) {
			pods += b.Pods
		}
		if pods > int64(len(lives)) {
			t.Fatalf("P8: %d pods are charged, of %d", pods, len(lives))
		}
		w.checkEmpty()
	})
}
