package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

var manual = h.Annotation(h.AnnotationManual, "true")

// ranFor reports that bound pods ran from their binding for a time.
func ranFor(s *scenario.Scenario, d time.Duration, code int32, pods ...*v1.Pod) {
	s.T.Helper()
	s.Bind(pods...)
	s.Report(func(pod *v1.Pod) {
		bound := h.Condition(pod, v1.PodScheduled).LastTransitionTime.Time
		h.Run(pod, bound)
		h.Exit(pod, code, bound.Add(d))
	}, pods...)
}

func counted(n int64) func(v1alpha1.RunRecordStatus) bool {
	return func(status v1alpha1.RunRecordStatus) bool { return status.Usage != nil && status.Usage.Pods == n }
}

func TestUsageCountsEachPodOnceThroughRetriesRestartsAndDeletion(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Configure(`{usage: {enabled: true, prices: {cpu: 0.04, nvidia.com/gpu: "2.5"}}}`)
	scrape := s.StartWithMetrics()
	task := func(name, task string, options ...h.PodOption) *v1.Pod {
		return s.Pod(name, append(options, manual, h.InRun("p", "r"), h.Label(v1alpha1.LabelTask, task), h.Requests(v1.ResourceList{
			v1.ResourceCPU: resource.MustParse("2"), v1.ResourceMemory: resource.MustParse("4Gi"), h.GPU: resource.MustParse("1"),
		}))...)
	}
	s.Group("g", 1)
	first, retry, inGang := task("first", "train"), task("retry", "train"), task("in-gang", "test", h.In("g"))
	ranFor(s, 30*time.Minute, 1, first)
	s.Record("r", counted(1))
	s.Eventually("the counter has the hours", func() bool {
		return strings.Contains(scrape(), fmt.Sprintf(`muster_usage_unit_hours_total{namespace=%q,resource="nvidia.com/gpu",unit="GPU-hours"} 0.5`, s.Namespace))
	})
	s.Bind(retry, inGang)
	s.Scheduler.Kill()
	ranFor(s, time.Hour, 0, retry)
	s.Start()
	s.Record("r", counted(2))
	s.Delete(first)
	s.Restart()
	ranFor(s, 30*time.Minute, 0, inGang)
	s.Delete(inGang, retry)

	status := s.Record("r", counted(3)).Status
	want := v1alpha1.Accounts{
		ResourcesDuration: map[v1.ResourceName]int64{v1.ResourceCPU: 14400, v1.ResourceMemory: 294912, h.GPU: 7200},
		Usage: &v1alpha1.Usage{Basis: "requested, not measured", Pods: 3, Cost: 5.16, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{
			v1.ResourceCPU: {Amount: 4, Unit: "core-hours", Cost: 0.16}, v1.ResourceMemory: {Amount: 8, Unit: "GiB-hours"}, h.GPU: {Amount: 2, Unit: "GPU-hours", Cost: 5},
		}},
	}
	if diff := gocmp.Diff(want, status.Accounts); diff != "" {
		t.Error(diff)
	}
	if train := status.Tasks[0]; len(status.Tasks) != 2 || train.Name != "train" || train.Usage.Resources[h.GPU].Amount != 1.5 {
		t.Errorf("the tasks are %+v", status.Tasks)
	}
	if gang := s.Record("g", scenario.InPhase(v1alpha1.PhaseFinished)).Status; gang.Usage != nil {
		t.Errorf("the pod was charged to its gang too: %+v", gang.Usage)
	}
}

func TestUsageHasRunningWorkAndPlainPods(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Configure(`{usage: {enabled: true, prices: {nvidia.com/gpu: 2}}}`)
	s.Start()
	viewer := plugin(s, "viewer", "muster-viewer")
	training, notebook := s.Gang("train", 2, manual, h.Label("team", "speech")), s.Pod("notebook", manual, h.Label("team", "vision"))
	ranFor(s, 30*time.Minute, 0, notebook)
	s.Delete(notebook)
	s.Bind(training...)
	// They have run since long before, in a status that only a test can write.
	s.Report(func(pod *v1.Pod) {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.Date(2025, 11, 30, 21, 0, 0, 0, time.UTC)}}
	}, training...)
	prints(s, viewer, "usage", true, `Pod notebook 1 .*0\.500 1\.000\nPodGroup train 2 .*\nTOTAL 3 `)

	s.Restart()
	prints(s, viewer, "usage --by label:team --since 2025-11-01 --until 2025-12-01", true, `\nspeech 2 .*6\.000 12\.000\nTOTAL 2 .*records expire after 30d`)
	prints(s, viewer, "usage --by label:team", true, `\nvision 1 .*0\.500 1\.000\nTOTAL 3 `)
	prints(s, viewer, "queue", true, "Nothing waits")
}

func TestPodIsNotChargedAgainToAPodGroupOfTheSameName(t *testing.T) {
	s := scenario.New(t)
	s.Configure(`{usage: {enabled: true}}`)
	s.Slots(1)
	s.Start()
	group, member := s.Group("g", 1), s.Members("g", 1)
	s.Bind(member...)
	s.Eventually("it runs", func() bool { return s.Now(member[0]).Status.Phase == v1.PodRunning })
	s.Succeed(member...)
	s.Record("g", func(status v1alpha1.RunRecordStatus) bool { return status.Usage != nil })
	s.Scheduler.Kill()
	s.Must(s.Client.Delete(s.Ctx, group))
	s.Group("g", 1)
	// It seems to have been bound under the new one, as it would if both happened within a second.
	s.Report(func(pod *v1.Pod) {
		for i := range pod.Status.Conditions {
			pod.Status.Conditions[i].LastTransitionTime = metav1.Now()
		}
	}, member...)
	s.Start()
	s.Eventually("both have a record", func() bool {
		records := s.Records("g")
		return len(records) == 2 && records[0].Status.Phase != "" && records[1].Status.Phase != ""
	})
	if records := s.Records("g"); records[0].Status.Usage != nil && records[1].Status.Usage != nil {
		t.Error("the pod is charged to both")
	}
}

func TestDeletedPodIsChargedAndOneThatNeverStartedIsNot(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Configure("{usage: {enabled: true}}")
	s.Start()
	group, gang := s.Group("g", 2), s.Members("g", 2, manual, h.CPU("7"))
	s.Bind(gang...)
	s.Report(func(pod *v1.Pod) {
		h.Run(pod, time.Unix(0, 0))
		h.Exit(pod, 128, time.Now())
	}, gang[0])
	if got := s.Record("g", counted(1)).Status.ResourcesDuration[v1.ResourceCPU]; got != 0 {
		t.Errorf("a start in 1970 gives %d CPU-seconds", got)
	}
	s.Must(s.Client.Delete(s.Ctx, group))
	started := time.Now().Add(-10 * time.Second)
	s.Report(func(pod *v1.Pod) { h.Run(pod, started) }, gang[1])
	s.Delete(gang[1])
	got := s.Record("g", counted(2)).Status.ResourcesDuration[v1.ResourceCPU]
	if most := 7 * (time.Now().Unix() - started.Unix()); got < 70 || got > most {
		t.Errorf("7 CPUs for 10 s give %d CPU-seconds, want 70 to %d", got, most)
	}
}

func TestFinishedRecordGoesAfterItsRetentionTime(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Configure("{recordRetentionSeconds: 3, usage: {enabled: true}}")
	s.Start()
	s.Gang("done", 1, h.RunFor(time.Millisecond))
	s.Gang("running", 1)
	s.Record("done", scenario.InPhase(v1alpha1.PhaseFinished))
	gone := func() bool { return len(s.Records("done")) == 0 }
	s.Eventually("the record is gone", gone)
	s.Restart()
	s.Stays(2*scenario.AWhile, "the record stays gone", gone)
	s.Record("running", scenario.InPhase(v1alpha1.PhaseRunning))
}
