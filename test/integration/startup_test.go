package integration

import (
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func refusesToStart(s *scenario.Scenario, text string) {
	s.T.Helper()
	process := s.Launch()
	s.Must(process.AwaitLog(s.Ctx, text))
	if process.State().Success() {
		s.T.Error("the scheduler exited with status 0")
	}
}

func TestBadArgumentStopsStartUp(t *testing.T) {
	s := scenario.New(t)
	s.Configure("{permitWaitingTimeSecond: 5}")
	refusesToStart(s, "permitWaitingTimeSecond")
	s.Configure("{podGroupBackoffSeconds: -1}")
	refusesToStart(s, "podGroupBackoffSeconds")
}

func TestMissingCRDStopsStartUpUnlessItIsTheQuotas(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	schedulesWithoutTheQuotaCRD(s)
	s.Run("delete", "crd", "runrecords.muster.dev")
	refusesToStart(s, "lacks the CRD runrecords.muster.dev")
}

func TestPlainPodsPreemptAsInKubeScheduler(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	s.Start()
	low := s.Pod("low")
	s.Bind(low)
	peer := s.Pod("peer")
	s.Say("Unschedulable", "0/1 nodes are available: 1 Insufficient nvidia.com/gpu.", peer)
	s.Bind(s.Pod("high", s.Priority(10)))
	s.Wait(peer)
	if state := s.Scheduler.Stop(); !state.Success() {
		t.Errorf("on SIGTERM the scheduler ended with %v", state)
	}
}

func TestNativeGangsAreLeftToKubeScheduler(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{NativeGangs: true})
	s.Slots(2)
	s.Start("--feature-gates=GenericWorkload=true")
	s.Create(s.Parse(`{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: native}, spec: {schedulingPolicy: {gang: {minCount: 3}}}}`))
	inGroup := func(pod *v1.Pod) { pod.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: new("native")} }
	native := s.Pods("native", 3, inGroup)
	s.Wait(native...)
	ours := s.Gang("ours", 2)
	s.Bind(ours...)
	s.Delete(ours...)
	s.Slots(1)
	s.Bind(native...)

	// Without the gate, kube-scheduler takes such pods one by one, so they are Muster's to limit and to gang.
	s.Scheduler.Kill()
	s.Start("--feature-gates=GenericWorkload=false")
	s.Nodes(8)
	s.Group("short", 2)
	s.Say("WaitingForMembers", "1 of 2", s.Members("short", 1, inGroup)...)
	s.Exactly(1, s.Pods("task", 3, inGroup, h.InRun("p", "r"), h.MaxTasks(1))...)
}

func TestShippedRightsExcludeSecrets(t *testing.T) {
	s := scenario.New(t)
	rights := s.Run("auth", "can-i", "--list", "--as=system:serviceaccount:muster-system:muster")
	if !strings.Contains(rights, "pods/binding") || regexp.MustCompile(`(?m)^(secrets|configmaps|\*)`).MatchString(rights) {
		t.Errorf("the scheduler's rights are:\n%s", rights)
	}
}
