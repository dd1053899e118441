package integration

import (
	"fmt"
	"testing"

	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// bigGangs is the one configuration of all tests of starvation and preemption.
const bigGangs = "{reserveAfterSeconds: 2, reserveForSeconds: 12, permitWaitingTimeSeconds: 8}"

func newContended(t *testing.T) *scenario.Scenario {
	s := scenario.New(t)
	s.Configure(bigGangs)
	return s
}

// fill puts a pod on each node.
func fill(s *scenario.Scenario, nodes []string, options ...h.PodOption) scenario.Pods {
	var pods scenario.Pods
	for _, node := range nodes {
		pods = append(pods, s.Pod("on-"+node, append(options, h.On(node))...))
	}
	return pods
}

func TestStreamOfSmallPodsDoesNotStarveAGang(t *testing.T) {
	s := newContended(t)
	running := fill(s, s.Slots(4))
	s.Start()
	gang := s.Gang("g", 4)
	s.Say("Unschedulable", "room on 4 nodes is held for it", gang...)
	s.Restart()
	var small scenario.Pods
	for i, pod := range running {
		small = append(small, s.Pod(fmt.Sprint("small-", i)))
		s.Succeed(pod)
		if i == 1 {
			s.Say("Unschedulable", "room held for gang "+s.Namespace+"/g", small...)
			s.Bind(s.Pod("no-gpu", h.CPU("1")))
		}
	}
	s.Bind(gang...)
	s.Succeed(gang...)
	s.Bind(small...)
}

func TestGangThatCouldNeverFitHoldsNothing(t *testing.T) {
	s := newContended(t)
	nodes := s.Nodes(4, 1, 5, 5)
	s.Pod("daemon", h.On(nodes[2]), h.GPUs(5), scenario.OwnedBy("DaemonSet", "d"))
	s.Pod("server", h.On(nodes[3]), h.GPUs(5), scenario.OwnedBy("ReplicaSet", "r"))
	huge := s.Gang("huge", 1, h.GPUs(5))
	s.Group("incomplete", 2)
	s.Members("incomplete", 1, h.GPUs(4))
	s.Start()
	s.Say("Unschedulable", "0 of 1 fit", huge...)
	s.Wait(huge...)
	s.Wait(huge...)
	s.Bind(s.Pods("small", 5)...)
}

func TestHoldOutlastsAPodThatOutranksTheGang(t *testing.T) {
	s := scenario.New(t)
	s.Configure(`{reserveAfterSeconds: 1}`)
	s.Slots(3)
	s.Start()
	running := s.Pod("running")
	s.Bind(running)
	gang := s.Gang("big", 3)
	s.Say("Unschedulable", "is held for it", gang...)
	s.Record("big", func(status v1alpha1.RunRecordStatus) bool { return status.Gang.ReservedUntil != nil })
	urgent := s.Pod("urgent", s.Priority(10))
	s.Bind(urgent)
	s.Succeed(running)
	s.Restart()
	s.Wait(s.Pod("newer"))
	s.Succeed(urgent)
	s.Bind(gang...)
}

func TestHoldOutlastsAPodThatPreemptsOnItsNodes(t *testing.T) {
	s := scenario.New(t)
	s.Configure(`{reserveAfterSeconds: 1}`)
	s.Nodes(2, 1, 1)
	s.Start()
	slow, running := s.Pod("slow", h.GPUs(2), h.Annotation(h.AnnotationLinger, "1h")), s.Pod("running")
	s.Bind(slow, running)
	gang := s.Gang("big", 4)
	s.Say("Unschedulable", "is held for it", gang...)
	urgent := s.Pod("urgent", h.GPUs(2), s.Priority(10))
	s.Eventually("it is nominated", func() bool { return s.Now(urgent).Status.NominatedNodeName != "" })
	s.Succeed(running)
	s.Say("Unschedulable", "2 of 4 fit", gang...)
	s.Wait(s.Pod("newer"))
}

func TestHoldLetsRunningWorkEndAndThenLapses(t *testing.T) {
	s := newContended(t)
	nodes := s.Slots(5)
	s.Start()
	member, task := s.Gang("running", 1), s.Pod("task", h.InRun("p", "r"))
	s.Bind(append(member, task)...)
	s.NextSecond()
	gang := s.Gang("big", len(nodes))
	s.Say("Unschedulable", "is held for it", gang...)
	newcomer := s.Pod("newcomer")
	s.Say("Unschedulable", "room held", newcomer)
	s.Bind(s.Pod("spare", h.In("running")), s.Pod("next-task", h.InRun("p", "r")))
	s.Wait(newcomer)
	s.Bind(newcomer)
}

func TestOnlyTheOldestGangHoldsAndOnTheFewestNodes(t *testing.T) {
	s := newContended(t)
	nodes := s.Nodes(2, 2, 4, 4)
	running := fill(s, nodes, h.GPUs(2))
	s.Pod("second-on-node-3", h.On(nodes[3]))
	older := s.Gang("z-older", 4)
	s.NextSecond()
	younger := s.Gang("a-younger", 4)
	s.Start()
	s.Say("Unschedulable", "room on 1 nodes is held for it", older...)
	s.Wait(younger...)
	s.Wait(younger...)
	outside := s.Pod("outside")
	s.Bind(outside)
	if s.Now(outside).Spec.NodeName != nodes[3] {
		t.Errorf("the newcomer went to %s, and %s is the likeliest to drain", s.Now(outside).Spec.NodeName, nodes[2])
	}
	s.Succeed(running[2])
	s.Bind(older...)
	s.Say("Unschedulable", "is held for it", younger...)
}

func TestDriversCannotFillTheCluster(t *testing.T) {
	s := newContended(t)
	s.Nodes(2, 2)
	s.Start()
	var drivers scenario.Pods
	for _, name := range []string{"a", "b"} {
		s.Group(name, 1, minResources(h.GPU, "3"), func(group *pgv1alpha1.PodGroup) { group.Spec.ScheduleTimeoutSeconds = new(int32(60)) })
		drivers = append(drivers, s.Members(name, 1)...)
	}
	s.Bind(drivers[0])
	s.Say("Unschedulable", "minResources asks for 3, and 1 is free", drivers[1])
	s.Restart()
	s.Wait(drivers[1])
	executors := s.Pods("executor", 2, h.In("a"))
	s.Bind(executors...)
	s.Succeed(append(executors, drivers[0])...)
	s.Bind(drivers[1])
}

func TestRoomForExecutorsThatNeverComeIsGivenUp(t *testing.T) {
	s := newContended(t)
	s.Nodes(2)
	s.Start()
	s.Group("a", 1, minResources(h.GPU, "2"))
	s.Bind(s.Members("a", 1)...)
	plain := s.Pod("plain")
	s.Say("Unschedulable", "room held", plain)
	s.Bind(plain)
}
