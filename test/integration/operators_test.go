package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestBackoffBelongsToOneWorkload(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Create(h.Node(h.BrokenNode, 8))
	s.InstallCRD("jobset.x-k8s.io", "v1alpha2", "JobSet")
	s.InstallCRD("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet")
	s.Start()
	// Each mistaken key has an Event show that the scheduler has seen the workload.
	create := func(apiVersion, kind, spec, mistake string) *unstructured.Unstructured {
		object := s.Parse(fmt.Sprintf(`{apiVersion: %s, kind: %s, spec: %s, metadata: {name: set,
  annotations: {muster.dev/pods-ready-timeout: 3s, muster.dev/backoff-base: 1h, muster.dev/%s: ""}}}`, apiVersion, kind, spec, mistake))
		s.Create(object)
		s.Event(v1alpha1.ReasonUnknownKey, mistake)
		return object
	}
	requeued := func(status v1alpha1.RunRecordStatus) bool { return status.RequeueState != nil }

	s.T.Log("a JobSet keeps it through a restart")
	create("jobset.x-k8s.io/v1alpha2", "JobSet", "{replicatedJobs: [{name: a, template: {spec: {parallelism: 2}}}]}", "first")
	s.Bind(s.Pods("attempt-0", 2, asGang, ofJobSet(0))...)
	s.Record("set", requeued)
	s.Say(v1alpha1.ReasonPodsReadyTimeout, "for requeue 1", s.Pods("attempt-1", 2, asGang, ofJobSet(1))...)

	s.T.Log("a LeaderWorkerSet does not leave it to the next of its name")
	const lws = "leaderworkerset.sigs.k8s.io/"
	group := []h.PodOption{asGang, h.Label(lws+"name", "set"), h.Label(lws+"group-index", "0"), h.Annotation(lws+"size", "2")}
	old := create("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "{}", "second")
	s.Bind(s.Pods("old", 2, group...)...)
	s.Record("set-0", requeued)
	s.Must(s.Client.Delete(s.Ctx, old))
	create("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "{}", "third")
	s.Bind(s.Pods("new", 2, group...)...)
}

func TestJobSetThatAnEvictionWouldFailIsWarnedOf(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Start()
	s.InstallCRD("jobset.x-k8s.io", "v1alpha2", "JobSet")
	s.Create(s.Parse(`{apiVersion: batch/v1, kind: Job, metadata: {name: frail-a, ownerReferences: [{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, name: frail, uid: frail, controller: true}]},
  spec: {template: {metadata: {labels: {scheduling.x-k8s.io/pod-group: g}}, spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: a, image: a}]}}}}`))
	s.Create(s.Parse(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: frail}, spec: {replicatedJobs: [{name: a, template: {spec: {
  parallelism: 8, template: {metadata: {annotations: {muster.dev/gang: "true"}}, spec: {schedulerName: muster}}}}}]}}`))
	heard(s, "JobSet", "frail", v1alpha1.ReasonNoPodFailurePolicy, "RestartJobSetAndIgnoreMaxRestarts")
	prints(s, admin(s), "doctor", false, `warning Every gang.s Job survives being preempted\n JobSet frail: `)
}

func TestDriverWhosePodGroupHasLessMemoryIsWarnedOf(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(0)
	s.Start()
	memory := func(amount string) v1.ResourceList {
		return v1.ResourceList{v1.ResourceMemory: resource.MustParse(amount)}
	}
	for _, amount := range []string{"1536Mi", "1536m"} {
		name := strings.ToLower("spark-" + amount)
		s.Group(name, 1, func(group *pgv1alpha1.PodGroup) { group.Spec.MinResources = memory(amount) })
		s.Bind(s.Members(name, 1, h.Requests(memory("512Mi")))...)
	}
	heard(s, "PodGroup", "spark-1536m", v1alpha1.ReasonLowMinResources, "has 1536m of memory, and one member alone asks for 512Mi")
	if events := s.Events(v1alpha1.ReasonLowMinResources, "spark-1536mi"); len(events) > 0 {
		t.Errorf("enough memory is warned of: %s", events[0].Message)
	}
}
