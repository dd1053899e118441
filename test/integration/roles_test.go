package integration

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestRoles(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	as := func(role string) h.PodOption { return h.Label("training.kubeflow.org/replica-type", role) }
	s.Episode("enough workers do not start without their servers", func(s *scenario.Scenario) {
		s.Slots(5)
		s.Group("g", 3, annotated("min-per-role", "ps=2,worker=2"))
		workers := s.Members("g", 6, as("worker"))
		first := s.Pod("ps-0", h.In("g"), as("ps"))
		s.Say(v1alpha1.ReasonWaitingForMembers, "1 of 2 ps exist", workers...)
		s.Wait(append(workers, first)...)
		s.Bind(first, s.Pod("ps-1", h.In("g"), as("ps")))
		s.Eventually("three workers are bound", func() bool { return len(s.BoundOf(workers...)) == 3 })
	})
	s.Episode("a victim spares a worker, and not its younger launcher", func(s *scenario.Scenario) {
		s.Nodes(1, 1, 1, 1)
		s.Group("g", 3, annotated("min-per-role", "launcher=1,worker=2"))
		workers, launcher := s.Members("g", 3, as("worker")), s.Pod("launcher", h.In("g"), as("launcher"))
		s.Bind(append(workers, launcher)...)
		s.Delete(launcher)
		s.NextSecond()
		launcher = s.Pod("younger", h.In("g"), as("launcher"))
		s.Bind(launcher)
		s.Bind(s.Pod("high", s.Priority(1)))
		spared := slices.DeleteFunc(append(workers, launcher), func(pod *v1.Pod) bool { return s.Now(pod).DeletionTimestamp != nil })
		if len(spared) != 3 || !slices.Contains(spared, launcher) {
			s.T.Errorf("%d members are left, and the launcher is %s", len(spared), s.Now(launcher).Status.Phase)
		}
	})
}

func TestRolesAndTopologyHoldBesideAnExtender(t *testing.T) {
	s := scenario.New(t)
	r := newRacks(s, "1111111111 111")
	s.UseExtender(withRacks, func(_ *v1.Pod, node string) bool { return r.rackOf[node] == "b" })
	s.Start()
	s.Group("g", 3, annotated("min-per-role", "ps=1", "topology-required", rackLevel))
	r.bindIn("aaa", append(s.Members("g", 2), s.Pod("ps", h.In("g"), h.Label(v1alpha1.LabelRole, "ps")))...)
}
