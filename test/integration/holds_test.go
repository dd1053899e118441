package integration

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// moment is how long to watch for what would have come together with something that has been seen.
const moment = 300 * time.Millisecond

// newHolding starts a scheduler that holds room for a gang within scenario.AWhile, and for longer than any test.
func newHolding(t *testing.T) *scenario.Scenario {
	s := scenario.New(t)
	s.Configure("{reserveAfterSeconds: 1}")
	s.Start()
	return s
}

func held(s *scenario.Scenario, gang ...*v1.Pod) {
	s.T.Helper()
	s.Say("Unschedulable", "is held for it", gang...)
}

func keptOut(s *scenario.Scenario, pods ...*v1.Pod) {
	s.T.Helper()
	s.Say("Unschedulable", "room held for gang "+s.Namespace+"/g", pods...)
}

func TestHoldKeepsOutWhateverWouldKeepTheGangOut(t *testing.T) {
	s := newHolding(t)
	marked, shuns := h.Label("app", "marked"), h.Apart(v1.LabelHostname, "app", "marked")
	for name, c := range map[string]struct{ member, rival h.PodOption }{
		"a host port":                {h.HostPort(8080), h.HostPort(8080)},
		"the gang's anti-affinity":   {shuns, marked},
		"a newcomer's anti-affinity": {marked, shuns},
	} {
		s.Episode(name, func(s *scenario.Scenario) {
			running := fill(s, s.Nodes(4, 4), h.GPUs(2), c.rival)
			gang := s.Gang("g", 2, h.GPUs(3), c.member)
			held(s, gang...)
			s.Succeed(running[0])
			rival := s.Pod("rival", h.CPU("1"), c.rival)
			keptOut(s, rival)
			s.Bind(s.Pod("harmless"))
			s.Succeed(running[1])
			s.Bind(gang...)
			s.Succeed(gang...)
			s.Bind(rival)
		})
	}
}

func TestHoldEndsWhenItsGangLosesANode(t *testing.T) {
	s := newHolding(t)
	for name, lose := range map[string]func(*v1.Node){
		"deleted": func(node *v1.Node) { s.Must(s.Client.Delete(s.Ctx, node)) },
		"tainted": func(node *v1.Node) {
			s.Patch(node, `{"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}}`)
		},
		"cordoned": func(node *v1.Node) { s.Patch(node, `{"spec": {"unschedulable": true}}`) },
	} {
		s.Episode(name, func(s *scenario.Scenario) {
			nodes := s.Slots(2)
			fill(s, nodes[:1])
			held(s, s.Gang("g", 2)...)
			newcomer := s.Pod("newcomer")
			keptOut(s, newcomer)
			lose(h.Node(nodes[0], 1))
			s.Bind(newcomer)
		})
	}
}

func TestNothingIsHeldForAGangThatCannotStart(t *testing.T) {
	s := newHolding(t)
	s.Episode("room, behind a StatefulSet", func(s *scenario.Scenario) {
		fill(s, s.Slots(2)[:1], scenario.OwnedBy("StatefulSet", "db"), restartsAlways)
		s.Wait(s.Gang("g", 2)...)
		s.Bind(s.Pod("newcomer"))
	})
	s.Episode("slots, with no node large enough", func(s *scenario.Scenario) {
		s.Nodes(4)
		_, limited := s.Limit("db", 2)
		running := s.Pod("running", limited)
		s.Bind(running)
		s.Wait(s.Gang("g", 2, limited, h.GPUs(8))...)
		s.Succeed(running)
		s.Bind(s.Pods("newcomer", 2, limited)...)
	})
	s.Episode("room, for a million members of which one came with a node", func(s *scenario.Scenario) {
		nodes := s.Slots(3)
		s.Group("g", 1_000_000)
		reportScheduled(s, s.Pod("pinned", h.In("g"), h.On(nodes[0])))
		s.Restart()
		s.Bind(s.Pods("newcomer", 2)...)
	})
}

func TestHoldLetsInOnlyWhatStartedBeforeIt(t *testing.T) {
	s := newHolding(t)
	running := fill(s, s.Slots(2)[:1])
	s.Bind(s.Pod("early-cpu", h.InRun("p", "early"), h.CPU("1")))
	s.NextSecond()
	gang := s.Gang("g", 2)
	held(s, gang...)

	s.NextSecond()
	s.Bind(append(s.Gang("driver", 1, h.CPU("1")), s.Pod("late-cpu", h.InRun("p", "late"), h.CPU("1")))...)
	late := scenario.Pods{s.Pod("late-gpu", h.InRun("p", "late")), s.Pod("executor", h.In("driver"))}
	keptOut(s, late...)
	early := s.Pod("early-gpu", h.InRun("p", "early"))
	s.Bind(early)
	s.Succeed(early, running[0])
	s.Bind(gang...)
	s.Succeed(gang...)
	s.Bind(late...)
}

func TestStreamOfSinglePodsDoesNotStarveAGangOfSlots(t *testing.T) {
	s := newHolding(t)
	s.Nodes(16)
	_, limited := s.Limit("db", 4)
	running := s.Pods("running", 4, limited)
	s.Bind(running...)
	gang := s.Gang("g", 4, limited)
	s.Wait(gang...)

	singles := s.Pods("single", 4, limited)
	s.Succeed(running[:3]...)
	s.Wait(singles...)
	s.Say("ConcurrencyLimited", "", singles...)
	s.Succeed(running[3])
	s.Bind(gang...)
	s.Succeed(gang...)
	s.Bind(singles...)
}
