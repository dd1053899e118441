package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func gated(pod *v1.Pod) {
	pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/wait"}}
}

func TestGangStartsWholeOrNotAtAll(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Start()
	gang := s.Gang("g", 3)
	s.Say("Unschedulable", "2 of 3 fit, short of nvidia.com/gpu", gang...)
	s.Wait(gang...)

	s.Slots(1)
	s.Bind(gang...)
}

func TestRecreatedMembersNeverMakeAQuorumWithTheirPredecessors(t *testing.T) {
	s := scenario.New(t)
	blocker := s.Pod("blocker", h.On(s.Slots(2)[0]))
	s.Start()
	gang := s.Gang("g", 2)
	all := slices.Clone(gang)
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 50 {
		i := random.IntN(2)
		name := gang[i].Name
		if random.IntN(2) == 0 {
			name = fmt.Sprint("new-", round)
		}
		s.Delete(gang[i])
		gang[i] = s.Pod(name, h.In("g"))
		all = append(all, gang[i])
	}
	s.Wait(all...)

	s.Delete(blocker)
	s.Bind(gang...)
}

func TestGatedAndTerminatingMembersDoNotCount(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Group("g", 3)
	gang := append(s.Members("g", 2), s.Pod("gated", h.In("g"), gated))
	leaving := s.Pod("leaving", h.In("g"), func(pod *v1.Pod) { pod.Finalizers = []string{"example.com/keep"} })
	s.Delete(leaving)
	s.Start()
	plain := s.Pod("plain")
	s.Bind(plain)
	s.Say("WaitingForMembers", "2 of 3 members exist, not counting 1 with scheduling gates", gang[:2]...)

	s.Delete(plain)
	s.Patch(gang[2], `{"spec": {"schedulingGates": null}}`)
	s.Bind(gang...)
}

func TestMembersDeletedDuringAWatchGapAreForgotten(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start()
	gang := s.Gang("g", 2)
	s.Bind(gang...)

	s.Proxy.Inject(func(*http.Request) h.Fault { return h.Expire })
	s.Proxy.Cut()
	s.Delete(gang...)
	reborn := s.Pod(gang[0].Name, h.In("g"))
	s.Wait(reborn)
	s.Proxy.Inject(nil)
	s.Say("WaitingForMembers", "1 of 2 members exist", reborn)

	s.Bind(reborn, s.Pod("second", h.In("g")))
}

// failBinding breaks the bindings of one pod until the result is called.
func failBinding(s *scenario.Scenario, name string, fault h.Fault) (heal func()) {
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if h.BindingOf(r) == name {
			return fault
		}
		return h.Pass
	})
	return func() { s.Proxy.Inject(nil) }
}

func TestFailedBindingKeepsItsRoom(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start()
	heal := failBinding(s, "g-2", h.Refuse)
	gang := s.Gang("g", 3)
	s.Bind(gang[:2]...)
	newcomer := s.Pod("newcomer")
	s.Wait(newcomer)

	heal()
	s.Bind(gang...)
	s.Wait(newcomer)
}

func TestRoomOfAFailedBindingIsGivenUpAtTheDeadline(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Configure("{permitWaitingTimeSeconds: 6}")
	s.Start()
	s.Checker.Excuse(s.Namespace, "g")
	failBinding(s, "g-1", h.Refuse)
	gang := s.Gang("g", 2)
	s.Bind(gang[0])
	s.Delete(gang[1])
	newcomer := s.Pod("newcomer")
	s.Say("Unschedulable", "room held for gang "+s.Namespace+"/g", newcomer)
	s.Bind(newcomer)
}

func TestBindingWhoseAnswerIsLostStillCounts(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start()
	failBinding(s, "g-1", h.LoseAnswer)
	s.Bind(s.Gang("g", 2)...)
	s.Record("g", scenario.InPhase(v1alpha1.PhaseRunning))
	s.Bind(s.Pod("next"))
}

func TestPodKnownToBeBoundIsNotMarkedUnscheduled(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	var tries atomic.Int32
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if h.BindingOf(r) == "" {
			return h.Pass
		}
		if tries.Add(1) == 1 {
			return h.LoseAnswer
		}
		// The retry gets its conflict only when the scheduler has had time to see what came of the first try.
		time.Sleep(scenario.AWhile)
		return h.Pass
	})
	s.Start()
	pod := s.Pod("p")
	s.Bind(pod)
	s.Eventually("the binding is tried again", func() bool { return tries.Load() > 1 })
	s.Stays(2*scenario.AWhile, "the pod is scheduled", func() bool { return h.Condition(s.Now(pod), v1.PodScheduled).Status == v1.ConditionTrue })
}

func TestGangLeftShortByACrashIsCompletedFirst(t *testing.T) {
	s := scenario.New(t)
	nodes := s.Slots(3)
	rival := s.Pod("older-rival")
	s.NextSecond()
	gang := s.Gang("g", 3)
	s.Assign(gang[0], nodes[0])
	s.Assign(gang[1], nodes[1])
	s.Delete(gang[2])
	s.Start()
	s.Wait(rival)

	s.Bind(s.Pod("g-2", h.In("g")))
	s.Wait(rival)
}
