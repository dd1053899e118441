package integration

import (
	"net/http"
	"testing"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestDevicesOfAnAttemptThatFails(t *testing.T) {
	s := newClaiming(t, "{}")
	s.Episode("a shared claim goes to a pod that waits", func(s *scenario.Scenario) {
		rollbackWakesAPlainPod(s, s.SharedDevices("shared", 2))
		isReleased(s, "shared")
	})
	s.Episode("the members' own devices go to a pod that waits", func(s *scenario.Scenario) { rollbackWakesAPlainPod(s, s.OwnDevices(1)) })
	s.Episode("after a crash the gang starts", func(s *scenario.Scenario) {
		node, gang := crashBeforeBinding(s)
		s.Start()
		landsOn(s, node, gang...)
		s.Eventually("the claim loses its annotation", func() bool { return len(s.ResourceClaim("shared").Annotations) == 0 })
	})
	s.Episode("after a crash the gang no longer fits", func(s *scenario.Scenario) {
		node, gang := crashBeforeBinding(s)
		s.Pod("blocker", h.On(node), h.CPU("32"))
		next := s.Pod("next", s.OwnDevices(1))
		s.Start()
		s.Bind(next)
		isReleased(s, "shared")
		neverBound(s, gang...)
	})
	s.Episode("after a crash the gang is gone", func(s *scenario.Scenario) {
		_, gang := crashBeforeBinding(s)
		s.Delete(gang...)
		s.Start()
		isReleased(s, "shared")
	})
}

func isReleased(s *scenario.Scenario, name string) {
	s.T.Helper()
	s.Eventually("the claim is deallocated, and loses its annotation", func() bool {
		claim := s.ResourceClaim(name)
		return claim.Status.Allocation == nil && len(claim.Annotations) == 0
	})
}

// rollbackWakesAPlainPod has the two members of a gang take both devices of a node, and wait for a volume in vain.
func rollbackWakesAPlainPod(s *scenario.Scenario, devices h.PodOption) {
	s.DeviceNodes(2)
	s.Group("g", 2, deadline(3))
	gang := s.Members("g", 2, devices, s.Volume("data", h.ReadWriteMany, neverProvisioned))
	isAskedFor(s, "data")

	plain := s.Pod("plain", s.OwnDevices(1))
	bindsAfter(s, 3, gang, plain)
	waitsFor(s, "data", gang...)
	neverBound(s, gang...)
}

// crashBeforeBinding kills the scheduler when it has allocated the claim "shared", which has a node's only device, for
// two members that take 48 of that node's 64 CPUs.
func crashBeforeBinding(s *scenario.Scenario) (node string, gang scenario.Pods) {
	node = s.DeviceNodes(1)[0]
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if h.BindingOf(r) != "" {
			return h.Refuse
		}
		return h.Pass
	})
	defer s.Proxy.Inject(nil)
	gang = s.Gang("g", 2, s.SharedDevices("shared", 1), h.CPU("24"))
	s.Eventually("the scheduler tries to bind", func() bool { return len(writesTo(s, "pods/g-0/binding")) > 0 })
	s.Scheduler.Kill()
	if s.ResourceClaim("shared").Status.Allocation == nil {
		s.T.Fatal("the claim was not allocated before the binding")
	}
	return node, gang
}
