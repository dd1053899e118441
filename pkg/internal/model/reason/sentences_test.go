package reason

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func drawLimit(t *rapid.T) v1alpha1.LimitReference {
	name := rapid.StringMatching(`[a-z]([a-z0-9.-]{0,8}[a-z])?`).Draw(t, "name")
	group := rapid.SampledFrom([]string{"", "repo=a", "repo=,example.com/env=b", "repo=a,env="}).Draw(t, "group")
	key := rapid.SampledFrom([]string{"prod", `a" for b`, "x; short of cpu", `ConcurrencyLimit y, \`, "näme"}).Draw(t, "key")
	return rapid.SampledFrom([]v1alpha1.LimitReference{
		{Kind: v1alpha1.KindConcurrencyLimit, Name: name, Key: group},
		{Kind: v1alpha1.KindClusterConcurrencyLimit, Name: rapid.SampledFrom([]string{name, "of", "for"}).Draw(t, "word"), Key: group},
		{Kind: v1alpha1.KindMaxParallelTasks, Name: "PipelineRun " + name},
		{Kind: v1alpha1.KindMaxConcurrentRuns, Name: "pipeline " + name},
		{Kind: v1alpha1.KindMaxConcurrentRuns, Name: fmt.Sprintf("key %q", key)},
	}).Draw(t, "limit")
}

func drawWait(t *rapid.T) Wait {
	if rapid.Bool().Draw(t, "for slots") {
		wait := ForSlots(drawLimit(t), rapid.IntRange(0, 3).Draw(t, "max"), "pods", "Job/g", rapid.IntRange(1, 4).Draw(t, "slots"))
		if rapid.Bool().Draw(t, "reserved") {
			wait = ForReservedSlots(wait.Limit, "ml/Job/g")
		}
		if strings.HasPrefix(wait.Message, "waiting") && rapid.Bool().Draw(t, "note") {
			wait.Message += "; tasks go in order of arrival, because the run's graph has a cycle"
		}
		return wait
	}
	resources := rapid.SliceOfNDistinct(rapid.SampledFrom([]v1.ResourceName{"cpu", "nvidia.com/gpu", "hugepages-2Mi"}), 1, 3, rapid.ID).Draw(t, "resources")
	gangs := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"ml/train", "ml/Job/a.b"}), rapid.ID).Draw(t, "gangs")
	wait := Wait{Reason: v1alpha1.ReasonUnschedulable, Message: "gang g waits for room: 0 of 2 fit, " + ShortOf(resources...), Facts: Lacking(resources, gangs)}
	for _, gang := range gangs {
		wait.Message += "; 2 " + ReservedFor(gang)
	}
	return wait
}

func TestFactsComeBackFromTheFieldsAndFromTheSentence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wait := drawWait(t)
		var status v1alpha1.RunRecordStatus
		Report(&status, v1alpha1.PhaseWaiting, wait)
		reworded, old := status, status
		reworded.Message, old.WaitingFor = "other words", nil
		if got := Recorded(&reworded).Facts; got != wait.Facts {
			t.Fatalf("the fields give %+v, want %+v", got, wait.Facts)
		}
		if got := Recorded(&old); got != wait {
			t.Fatalf("the sentence gives %+v, want %+v", got, wait)
		}
	})
}

func TestKubeSchedulersSentenceHasFactsToo(t *testing.T) {
	got := Wait{Message: "0/4 nodes are available: 1 node(s) had room held for gang ml/train, 2 Insufficient cpu, 3 Insufficient nvidia.com/gpu. preemption: 1 Insufficient cpu."}.Parsed()
	if want := Lacking([]v1.ResourceName{"nvidia.com/gpu", "cpu"}, []string{"ml/train"}); got.Facts != want {
		t.Errorf("got %+v, want %+v", got.Facts, want)
	}
}
