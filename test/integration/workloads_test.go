package integration

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

var asGang = h.Annotation(v1alpha1.AnnotationGang, "true")

func TestIndexedJobIsAGangInEveryWave(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	startJobController(s)
	s.Start()
	applyExample(s, "job-as-gang.yaml")
	first := podsOfJob(s, "shards", 4)
	s.Say("Unschedulable", "gang Job/shards waits for room: 3 of 4 fit", first...)
	node := s.Slots(1)[0]
	s.Bind(first...)

	// With the scheduler away, each wave has ended before the next is seen.
	s.Scheduler.Kill()
	s.Succeed(first...)
	second := podsOfJob(s, "shards", 8)[4:]
	blocker := s.Pod("blocker", h.On(node))
	s.Start()
	s.Say("Unschedulable", "3 of 4 fit", second...)
	s.Delete(blocker)
	s.Bind(second...)
	s.Succeed(second...)
	last := podsOfJob(s, "shards", 10)[8:]
	s.Bind(last...)
	s.Succeed(last...)
	s.Record("shards", scenario.InPhase(v1alpha1.PhaseFinished))
}

func TestJobSetAndLeaderWorkerSet(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(16)
	s.Start()
	of := func(set string) h.PodOption { return h.Label("jobset.sigs.k8s.io/jobset-name", set) }
	pods := s.Pods("a", 3, asGang, of("together"))
	s.Say("PodGroupNotFound", `JobSet "together"`, pods...)

	s.InstallCRD("jobset.x-k8s.io", "v1alpha2", "JobSet")
	const job = `template: {spec: {parallelism: 2, template: {metadata: {annotations: {muster.dev/gang: "true"}}}}}`
	for name, second := range map[string]string{"together": "name: b", "staged": "name: b, dependsOn: [{name: a}]"} {
		s.Create(s.Parse(fmt.Sprintf(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: %s}, spec: {replicatedJobs: [{name: a, %s}, {%s, %[2]s}]}}`, name, job, second)))
	}
	s.Say("WaitingForMembers", "3 of 4 members exist", pods...)
	s.Bind(append(pods, s.Pod("b", asGang, of("together")))...)
	s.Say("InvalidPodGroup", "with dependsOn, the pods of b are created only after those of a run", s.Pod("staged", asGang, of("staged")))

	const lws = "leaderworkerset.sigs.k8s.io/"
	member := func(name, group string) *v1.Pod {
		return s.Pod(name, asGang, h.Label(lws+"name", "serve"), h.Label(lws+"group-index", group), h.Annotation(lws+"size", "2"))
	}
	leaders := scenario.Pods{member("serve-0", "0"), member("serve-1", "1")}
	s.Bind(leaders[0], member("serve-0-1", "0"))
	s.Say("WaitingForMembers", "1 of 2 members exist", leaders[1])
	s.Say("InvalidPodGroup", "write a PodGroup", s.Pod("bare", asGang))
}
