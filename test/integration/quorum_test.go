package integration

import (
	"testing"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func succeeded(n int32) func(v1alpha1.RunRecordStatus) bool {
	return func(status v1alpha1.RunRecordStatus) bool {
		return len(status.Gang.Succeeded) == 1 && status.Gang.Succeeded[0].Count == n
	}
}

func TestReplacementNeedsNoQuorum(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start()
	gang := s.Gang("g", 3)
	s.Bind(gang...)
	s.Succeed(gang[0])
	s.Fail(gang[1])
	second := s.Pod("second", h.In("g"))
	s.Bind(second)

	s.Delete(gang[0], second)
	s.Restart()
	s.Bind(s.Pod("third", h.In("g")))
}

func TestReplacementGoesAheadOfNewerGangs(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Start()
	gang := s.Gang("g", 2)
	s.Bind(gang...)
	node := s.Now(gang[0]).Spec.NodeName
	blocker := s.Pod("blocker", h.On(node))
	s.Fail(gang[0])
	s.NextSecond()
	newer := s.Gang("a-newer", 1)
	replacement := s.Pod("replacement", h.In("g"))
	s.Say("Unschedulable", "", replacement, newer[0])

	s.Delete(blocker)
	s.Bind(replacement)
	s.Wait(newer...)
}

func TestSucceededMembersLowerTheQuorumOfTheirOwnerOnly(t *testing.T) {
	s := scenario.New(t)
	s.Slots(4)
	s.Start()
	job := scenario.OwnedBy("Job", "first")
	gang := s.Gang("g", 4, job)
	s.Bind(gang...)
	s.Succeed(gang[:2]...)
	s.Fail(gang[2:]...)
	s.Record("g", succeeded(2))
	s.Delete(gang[0])
	s.Restart()

	retry := s.Pod("retry-0", h.In("g"), job)
	s.Say("WaitingForMembers", "1 of 2 members exist", retry)
	retries := scenario.Pods{retry, s.Pod("retry-1", h.In("g"), job)}
	s.Bind(retries...)
	s.Succeed(retries...)

	next := s.Pods("next", 3, h.In("g"), scenario.OwnedBy("Job", "second"))
	s.Say("WaitingForMembers", "3 of 4 members exist", next...)
}

func TestBarePodsNeedAFullQuorumAgainOnceAllSucceeded(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Start()
	gang := s.Gang("g", 2)
	s.Bind(gang...)
	s.Succeed(gang...)
	again := s.Pod("again-0", h.In("g"))
	s.Say("WaitingForMembers", "1 of 2 members exist", again)
	s.Bind(again, s.Pod("again-1", h.In("g")))
}

func TestReusedNameInheritsNothing(t *testing.T) {
	s := scenario.New(t)
	s.Slots(6)
	s.Start()
	group, gang := s.Group("g", 3), s.Members("g", 3)
	s.Bind(gang...)
	s.Succeed(gang[0])
	s.Record("g", succeeded(1))
	s.Must(s.Client.Delete(s.Ctx, group))
	s.Record("g", scenario.InPhase(v1alpha1.PhaseFinished))

	s.NextSecond()
	s.Group("g", 3)
	fresh := s.Pods("fresh", 2, h.In("g"))
	s.Say("WaitingForMembers", "2 of 3 members exist", fresh...)
	s.Restart()
	s.Wait(fresh...)
	s.Bind(append(fresh, s.Pod("last", h.In("g")))...)
	if records := s.Records("g"); len(records) != 2 {
		t.Errorf("got %d records, want one for each PodGroup", len(records))
	}
}
