package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/fixtures/released"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// manyRecords is more than the scheduler reads before its first binding, and more than a page of its sweep.
const manyRecords = 260

const swept = "The finished RunRecords are read"

// finishedRecords leaves those of runs that each used a unit-hour, as the release stored them.
func finishedRecords(s *scenario.Scenario, namespace, prefix string, n int, ago time.Duration) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error {
			name := fmt.Sprint(prefix, "-", i)
			return finishRecord(s, namespace, v1alpha1.Subject{Kind: "PipelineRun", Name: name, UID: types.UID(name)}, time.Now().Add(-ago))
		})
	}
	s.Must(group.Wait())
}

func finishRecord(s *scenario.Scenario, namespace string, subject v1alpha1.Subject, end time.Time) error {
	record := &v1alpha1.RunRecord{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: releasedRecordName(subject), Labels: map[string]string{v1alpha1.LabelName: subject.Name}},
		Spec:       v1alpha1.RunRecordSpec{Subject: subject},
	}
	if err := s.Client.Create(s.Ctx, record); err != nil {
		return err
	}
	record.Status = v1alpha1.RunRecordStatus{
		ObservedGeneration: 1, Phase: v1alpha1.PhaseFinished, Reason: v1alpha1.ReasonSucceeded,
		Conditions: []metav1.Condition{{Type: v1alpha1.ConditionFinished, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSucceeded, LastTransitionTime: metav1.NewTime(end)}},
		Accounts:   v1alpha1.Accounts{Usage: &v1alpha1.Usage{Basis: v1alpha1.UsageBasis, Pods: 1, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{"example.com/old": {Amount: 1, Unit: "unit-hours"}}}},
	}
	return s.Client.Status().Update(s.Ctx, record)
}

// recordReads counts the scheduler's reads of single records, and can keep its sweep from ending.
type recordReads struct {
	byName  atomic.Int64
	stalled atomic.Bool
}

func watchRecordReads(s *scenario.Scenario) *recordReads {
	reads := &recordReads{}
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		query := r.URL.Query()
		switch {
		case !strings.HasSuffix(r.URL.Path, "/runrecords"):
		case strings.HasPrefix(query.Get("fieldSelector"), "metadata.name="):
			reads.byName.Add(1)
		case query.Get("limit") == "250" && reads.stalled.Load():
			return h.Refuse
		}
		return h.Pass
	})
	return reads
}

func reports(s *scenario.Scenario, scrape func() string, series string, want float64) {
	s.T.Helper()
	s.Eventually(fmt.Sprint(series, " is ", want), func() bool {
		got, found := h.Sum(scrape(), series)
		return found && got > want-1e-6 && got < want+1e-6
	})
}

const (
	heldRecords = `muster_state_entries\{part="records"\}`
	oldUsage    = `muster_usage_last_day_unit_hours\{.*resource="example.com/old".*\}`
)

func TestFinishedRecordsAreNeitherAwaitedNorKept(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(8, 8)
	s.Configure("{recordRetentionSeconds: 7200, usage: {enabled: true}}")
	finishedRecords(s, s.Namespace, "recent", manyRecords, time.Hour)
	finishedRecords(s, s.Namespace, "expired", 120, 3*time.Hour)
	reads, first := watchRecordReads(s), s.Gang("first", 2, manual)
	reads.stalled.Store(true)
	scrape := s.StartWithMetrics()
	ranFor(s, time.Minute, 0, first...)
	s.Record("first", counted(2))
	reports(s, scrape, heldRecords, 0)

	reads.stalled.Store(false)
	s.Must(s.Scheduler.AwaitLog(s.Ctx, swept))
	s.Eventually("the expired records are gone", func() bool { return len(allRecords(s)) == manyRecords+1 })
	reports(s, scrape, oldUsage, manyRecords)
	reports(s, scrape, heldRecords, 0)

	before := reads.byName.Load()
	s.Bind(append(s.Gang("new", 2, manual), s.Pod("task", manual, h.InRun("p", "run")))...)
	s.Record("new", scenario.InPhase(v1alpha1.PhaseScheduled))
	s.Record("run", scenario.InPhase(v1alpha1.PhaseRunning))
	if n := reads.byName.Load() - before; n > 0 {
		t.Errorf("new work took %d reads", n)
	}

	s.Patch(&s.Records("recent-0")[0], `{"spec": {"active": false}}`)
	s.Record("recent-0", func(status v1alpha1.RunRecordStatus) bool { return status.ObservedGeneration == 2 })
	s.Must(s.Client.Delete(s.Ctx, &s.Records("recent-1")[0]))
	reports(s, scrape, oldUsage, manyRecords-1)
	reports(s, scrape, heldRecords, 2)
}

func TestFinishedGangsAreChargedOnceWithoutAReadBeforeTheFirstBinding(t *testing.T) {
	const gangs = 6
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(8)
	s.Configure("{usage: {enabled: true}}")
	finishedRecords(s, s.Namespace, "a", manyRecords, time.Hour)
	s.Start()
	var pods scenario.Pods
	for i := range gangs {
		pods = append(pods, s.Gang(fmt.Sprint("gang", i), 1, manual)...)
	}
	ranFor(s, time.Second, 0, pods...)
	for i := range gangs {
		s.Record(fmt.Sprint("gang", i), func(status v1alpha1.RunRecordStatus) bool {
			return counted(1)(status) && status.Phase == v1alpha1.PhaseFinished
		})
	}
	s.Scheduler.Kill()
	stored := lastingByName(s)
	s.Patch(pods[0], `{"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": null}}}`)
	s.Patch(&s.Records("gang1")[0], `{"spec": {"active": false}}`)

	// No single record is answered until the first binding.
	plain := s.Pod("plain", manual)
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		for strings.Contains(r.URL.Query().Get("fieldSelector"), "metadata.name=gang") && len(s.BoundOf(plain)) == 0 && r.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return h.Pass
	})
	s.Launch()
	s.Bind(plain)
	parked := s.Pod("parked", manual, h.In("gang1"))
	s.Say(v1alpha1.ReasonDeactivated, "parked", parked)
	ranFor(s, time.Second, 0, s.Pod("again", manual, h.In("gang2")), plain)
	s.Record("gang2", counted(2))
	s.Eventually("only the plain pod is charged as one", func() bool {
		var charged int64
		for _, record := range allRecords(s) {
			if record.Spec.Subject.Kind == v1alpha1.KindPods && record.Status.Usage != nil {
				charged += record.Status.Usage.Pods
			}
		}
		return charged == 1
	})
	for _, name := range []string{"gang0", "gang3"} {
		if record := s.Records(name)[0]; !gocmp.Equal(stored[record.Name].Accounts, record.Status.Accounts) {
			t.Errorf("%s has %+v", name, record.Status.Usage)
		}
	}
}

func TestEditOfAFinishedRecordIsSeenThoughTheWatchWasBroken(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Configure("{usage: {enabled: true}}")
	finishedRecords(s, s.Namespace, "old", manyRecords, time.Hour)
	scrape := s.StartWithMetrics()
	reports(s, scrape, oldUsage, manyRecords)
	var listed atomic.Bool
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if strings.HasSuffix(r.URL.Path, "/runrecords") {
			listed.CompareAndSwap(false, !r.URL.Query().Has("watch"))
			return h.Expire
		}
		return h.Pass
	})
	s.Proxy.Cut()
	s.Patch(&s.Records("old-0")[0], `{"spec": {"active": false}}`)
	s.Must(s.Client.Delete(s.Ctx, &s.Records("old-1")[0]))
	s.Eventually("it lists again", listed.Load)
	s.Proxy.Inject(nil)
	s.Record("old-0", func(status v1alpha1.RunRecordStatus) bool { return status.ObservedGeneration == 2 })
	reports(s, scrape, oldUsage, manyRecords-1)
	reports(s, scrape, heldRecords, 0)
}

func TestUpgradeTakesUpWhatTheReleaseStoredAmongManyRecordsUnderACRDWithoutSelectors(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.InstallCRD("tekton.dev", "v1", "PipelineRun")
	s.Run("patch", "crd", "runrecords.muster.dev", "--type=json", `--patch=[{"op": "remove", "path": "/spec/versions/0/selectableFields"}]`)
	s.Eventually("the phase is no selector", func() bool {
		return s.Client.List(s.Ctx, &v1alpha1.RunRecordList{}, client.MatchingFields{"status.phase": "Running"}) != nil
	})
	finishedRecords(s, metav1.NamespaceDefault, "recent", manyRecords, time.Hour)
	finishedRecords(s, metav1.NamespaceDefault, "expired", 1, 10*365*24*time.Hour)
	restoreReleased(s)
	stored, victims := lastingByName(s), restoredPods(s, "requeued-0", "requeued-1")

	s.UseConfig(string(released.Config("every-argument")))
	s.Start()
	s.Must(s.Scheduler.AwaitLog(s.Ctx, swept))
	s.Wait(releasedWorkStillWaits(s, victims)...)
	if diff := gocmp.Diff(stored, lastingByName(s)); diff != "" {
		t.Fatalf("the records (-stored +now):\n%s", diff)
	}
	releasedWorkGoesOn(s)
	s.Eventually("the expired record is gone", func() bool {
		var list v1alpha1.RunRecordList
		s.Must(s.Client.List(s.Ctx, &list, client.InNamespace(metav1.NamespaceDefault)))
		return len(list.Items) == manyRecords
	})
}

func TestJobSetGoesOnWithTheFinishedRecordOfItsLastAttempt(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(8)
	s.InstallCRD("jobset.x-k8s.io", "v1alpha2", "JobSet")
	finishedRecords(s, s.Namespace, "old", manyRecords, time.Hour)
	set := s.Parse(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: set},
		spec: {replicatedJobs: [{name: a, template: {spec: {template: {metadata: {annotations: {muster.dev/gang: "true"}}}}}}]}}`)
	s.Create(set)
	// The release added the attempt to the UID.
	s.Must(finishRecord(s, s.Namespace, v1alpha1.Subject{Kind: "JobSet", Name: "set", UID: set.GetUID() + "-1"}, time.Now()))
	member := s.Pod("a", manual, asGang, h.Label("jobset.sigs.k8s.io/jobset-name", "set"))
	s.Start()
	s.Bind(member)
	s.Record("set", scenario.InPhase(v1alpha1.PhaseScheduled))
	if records := s.Records("set"); len(records) != 1 {
		t.Errorf("the JobSet has %d records", len(records))
	}
}
