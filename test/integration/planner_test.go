package integration

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const rack = "example.com/rack"

var inOneRack = h.Near(rack, pgv1alpha1.PodGroupLabel, "g")

func asks(gpus, cpus string) h.PodOption {
	return h.Requests(v1.ResourceList{h.GPU: resource.MustParse(gpus), v1.ResourceCPU: resource.MustParse(cpus)})
}

// launcherAndWorkers creates a gang of unlike members that needs 16 nodes of 8 GPUs.
func launcherAndWorkers(s *scenario.Scenario, priority h.PodOption) scenario.Pods {
	s.Group("g", 16)
	return append(s.Members("g", 15, priority, asks("6", "1")), s.Pod("launcher", h.In("g"), priority, asks("6", "2")))
}

// boundTo waits until the pods are bound, and checks that they are on these nodes only.
func boundTo(s *scenario.Scenario, nodes []string, pods ...*v1.Pod) {
	s.T.Helper()
	s.Bind(pods...)
	for _, pod := range pods {
		if node := s.Now(pod).Spec.NodeName; !slices.Contains(nodes, node) {
			s.T.Errorf("%s is on %s, want one of %v", pod.Name, node, nodes)
		}
	}
}

func TestPlannerAnswersForUnlikeMembersAndTopology(t *testing.T) {
	s := newHolding(t)
	s.Episode("unlike members one node short preempt", unlikeMembersPreempt)
	s.Episode("unlike members one node short get a hold", unlikeMembersHold)
	s.Episode("the rack that fits is found", rackThatFitsIsFound)
	s.Episode("only the rack that fits is emptied", onlyTheRackThatFitsIsEmptied)
	s.Episode("a spread gang preempts in the full zone", spreadGangPreempts)
}

func unlikeMembersPreempt(s *scenario.Scenario) {
	nodes := s.Nodes(slices.Repeat([]int{8}, 16)...)
	low, bystander := s.Pod("low", h.On(nodes[7]), h.GPUs(8)), s.Pod("bystander", h.On(nodes[8]), h.GPUs(2))
	s.Bind(launcherAndWorkers(s, s.Priority(10))...)
	evicted(s, preempted, low)
	spared(s, moment, bystander)
}

func unlikeMembersHold(s *scenario.Scenario) {
	nodes := s.Nodes(slices.Repeat([]int{8}, 16)...)
	peer := s.Pod("peer", h.On(nodes[7]), h.GPUs(8))
	gang := launcherAndWorkers(s, s.Priority(0))
	held(s, gang...)
	keptOut(s, s.Pod("newcomer", h.GPUs(8)))
	s.Succeed(peer)
	s.Bind(gang...)
}

func rackThatFitsIsFound(s *scenario.Scenario) {
	// The small rack scores best, since the other's CPUs are busy.
	s.NodesIn(rack, "small", 12, 12)
	wide := s.NodesIn(rack, "wide", 8, 8, 8, 8)
	fill(s, wide, h.CPU("32"))
	boundTo(s, wide, s.Gang("g", 4, asks("8", "16"), inOneRack)...)
}

func onlyTheRackThatFitsIsEmptied(s *scenario.Scenario) {
	// The small rack has the cheaper victims.
	small, wide := s.NodesIn(rack, "small", 1, 1), s.NodesIn(rack, "wide", 1, 1, 1)
	bystanders, victims := fill(s, small), fill(s, wide, s.Priority(1))
	boundTo(s, wide, s.Gang("g", 3, s.Priority(10), inOneRack)...)
	evicted(s, preempted, victims...)
	spared(s, moment, bystanders...)
}

func spreadGangPreempts(s *scenario.Scenario) {
	s.NodesIn(v1.LabelTopologyZone, "free", 4)
	low := fill(s, s.NodesIn(v1.LabelTopologyZone, "full", 4), h.GPUs(4))
	s.Bind(s.Gang("g", 4, s.Priority(10), h.Spread(v1.LabelTopologyZone, pgv1alpha1.PodGroupLabel, "g"))...)
	evicted(s, preempted, low...)
}

func TestGangKeptOutByItsOwnAffinityRestsBesideAHold(t *testing.T) {
	s := newHolding(t)
	s.NodesIn("pool", "a", 1, 1)
	fill(s, s.NodesIn("pool", "b", 1, 1)[:1])
	held(s, s.Gang("holder", 2, h.Selects("pool", "b"))...)
	gang := s.Gang("g", 2, h.Selects("pool", "a"), together("g"))
	s.Say("Unschedulable", "waits for room", gang...)
	s.Quiet(func() { s.Wait(gang...) })
}
