package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func groupStatus(s *scenario.Scenario, group *pgv1alpha1.PodGroup) string {
	var current pgv1alpha1.PodGroup
	s.Must(s.Client.Get(s.Ctx, client.ObjectKeyFromObject(group), &current))
	status := current.Status
	return fmt.Sprintf("%s running=%d succeeded=%d failed=%d", status.Phase, status.Running, status.Succeeded, status.Failed)
}

func awaitStatus(s *scenario.Scenario, group *pgv1alpha1.PodGroup, want string) {
	s.T.Helper()
	s.Eventually("the PodGroup is "+want, func() bool { return groupStatus(s, group) == want })
}

func TestPodGroupStatusFollowsItsPods(t *testing.T) {
	s := scenario.New(t)
	s.Slots(4)
	s.Start()
	s.Pod("namesake", h.In("g"), h.On("node-3"), scenario.InNamespace(s.NewNamespace()))
	group, gang := s.Group("g", 2), s.Members("g", 3)
	awaitStatus(s, group, "Running running=3 succeeded=0 failed=0")
	s.Fail(gang[0])
	awaitStatus(s, group, "Running running=2 succeeded=0 failed=1")
	s.Fail(gang[1])
	awaitStatus(s, group, "Failed running=1 succeeded=0 failed=2")
	gang = append(gang, s.Pod("replacement", h.In("g")))
	awaitStatus(s, group, "Running running=2 succeeded=0 failed=2")
	s.Delete(gang...)
	awaitStatus(s, group, "Pending running=0 succeeded=0 failed=0")
	s.Pods("again", 2, h.In("g"), h.RunFor(time.Millisecond))
	awaitStatus(s, group, "Finished running=0 succeeded=2 failed=0")
	s.Record("g", scenario.InPhase(v1alpha1.PhaseFinished))
}

func TestGangWhoseBindingFailsIsNeverRunning(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	s.Start()
	heal := failBinding(s, "g-0", h.Refuse)
	group, gang := s.Group("g", 1), s.Members("g", 1)
	s.Record("g", func(status v1alpha1.RunRecordStatus) bool { return strings.Contains(status.Message, "injected fault") })
	awaitStatus(s, group, "Pending running=0 succeeded=0 failed=0")
	heal()
	s.Bind(gang...)
}

func TestKubectlSaysWhyAGangWaits(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start()
	s.Group("g", 3)
	s.Members("g", 2)
	for _, args := range [][]string{{"get", "runrecords"}, {"describe", "pod", "g-0"}} {
		s.Eventually(fmt.Sprint("kubectl ", args, " says why"), func() bool { return strings.Contains(s.Run(args...), "2 of 3 members exist") })
	}
	s.Bind(s.Pods("plain", 3)...)
}

func TestAnotherSchedulersGangIsLeftAlone(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Start()
	theirs := s.Group("theirs", 1)
	s.Members("theirs", 1, h.Scheduler("other"), h.On("node-0"))
	s.Gang("ours", 1, h.Scheduler("scheduler-plugins-scheduler"))
	s.Record("ours", scenario.InPhase(v1alpha1.PhaseRunning))
	if status, records := groupStatus(s, theirs), s.Records("theirs"); status != " running=0 succeeded=0 failed=0" || len(records) > 0 {
		t.Errorf("their gang has status %q and %d records", status, len(records))
	}
}

func TestMalformedPodGroupHoldsOnlyItsOwnPods(t *testing.T) {
	s := scenario.New(t)
	s.Slots(8)
	type expectation struct{ spec, reason, message string }
	cases := []expectation{
		{`{}`, "InvalidPodGroup", "spec.minMember is 0 or missing"},
		{`{"minMember": 2147483647}`, "WaitingForMembers", "1 of 2147483647 members exist"},
		{`{"minMember": 1, "scheduleTimeoutSeconds": -5}`, "InvalidPodGroup", "spec.scheduleTimeoutSeconds is -5"},
		{`{"minMember": 1, "minResources": {"cpu": "1e1.5"}}`, "InvalidPodGroup", `spec.minResources["cpu"] is "1e1.5"`},
		{`{"minMember": 1, "minResources": {"cpu": "1e-999999999"}}`, "InvalidPodGroup", "out of range"},
		{`{"minMember": 1, "minResources": {"cpu": "-1"}}`, "InvalidPodGroup", "must not be negative"},
		{`{"minMember": 1, "minResources": {"cpu": "9E"}}`, "Unschedulable", "minResources asks for 9E"},
	}
	var pods scenario.Pods
	for i, c := range cases {
		name := fmt.Sprint("bad-", i)
		s.Create(s.Parse(fmt.Sprintf(`{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: %s}, spec: %s}`, name, c.spec)))
		pods = append(pods, s.Members(name, 1)...)
	}
	s.Start()
	s.Bind(s.Gang("healthy", 2)...)
	for i, c := range cases {
		s.Say(c.reason, c.message, pods[i])
	}
	s.Wait(pods...)
}
