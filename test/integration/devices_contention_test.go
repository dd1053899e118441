package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// waysToAskForADevice return the option of a pod that asks for one.
var waysToAskForADevice = map[string]func(*scenario.Scenario) h.PodOption{
	"by claim": func(s *scenario.Scenario) h.PodOption { return s.OwnDevices(1) },
	"by extended resource": func(s *scenario.Scenario) h.PodOption {
		s.ServeGPUs()
		return h.GPUs(1)
	},
}

func TestContentionForDevices(t *testing.T) {
	s := newClaiming(t, "{reserveAfterSeconds: 1}")
	for way, ask := range waysToAskForADevice {
		s.Episode("preemption "+way, func(s *scenario.Scenario) { onlyAsManyGoAsDevicesAreNeeded(s, ask(s)) })
		s.Episode("a hold "+way, func(s *scenario.Scenario) { streamOfSmallPodsDoesNotStarveAGangOfDevices(s, ask(s)) })
	}
	s.Episode("a hold while a device is being allocated", deviceThatIsBeingAllocatedWillComeFree)
	s.Episode("pods that share a claim go together", podsThatShareAClaimGoTogether)
	s.Episode("pods that share a claim stay together", podsThatShareAClaimStayTogether)
}

// hasPreempted checks that there are so many victims, and that no more follow.
func hasPreempted(s *scenario.Scenario, n int) {
	s.T.Helper()
	s.Stays(moment, fmt.Sprint(n, " pods are preempted"), func() bool { return len(victims(s)) == n })
}

func onlyAsManyGoAsDevicesAreNeeded(s *scenario.Scenario, device h.PodOption) {
	s.DeviceNodes(4, 4)
	s.Bind(s.Pods("low", 8, device)...)
	high := s.Priority(10)
	s.Bind(s.Gang("g", 4, device, high)...)
	hasPreempted(s, 4)

	s.Bind(s.Pod("plain", device, high))
	hasPreempted(s, 5)
}

func podsThatShareAClaimGoTogether(s *scenario.Scenario) {
	s.DeviceNodes(4)
	device, high := s.OwnDevices(1), s.Priority(10)
	sharers, single := s.Pods("sharer", 2, s.SharedDevices("shared", 3)), s.Pod("single", device)
	s.Bind(append(sharers, single)...)
	five := s.Gang("five", 5, device, high)
	s.Say("Unschedulable", "of 5 fit", five...)
	spared(s, scenario.AWhile, append(sharers, single)...)

	s.Bind(s.Gang("g", 2, device, high)...)
	evicted(s, preempted, sharers...)
	hasPreempted(s, 2)
	neverBound(s, five...)
}

func podsThatShareAClaimStayTogether(s *scenario.Scenario) {
	s.DeviceNodes(4)
	device, shared := s.OwnDevices(1), s.SharedDevices("shared", 2)
	// The cheapest victim would free nothing, since its claim has a user that outranks the gang.
	sharers := scenario.Pods{s.Pod("low-sharer", shared), s.Pod("top-sharer", shared, s.Priority(20))}
	singles := s.Pods("single", 2, device, s.Priority(5))
	s.Bind(append(sharers, singles...)...)

	s.Bind(s.Gang("g", 2, device, s.Priority(10))...)
	evicted(s, preempted, singles...)
	spared(s, moment, sharers...)
}

func streamOfSmallPodsDoesNotStarveAGangOfDevices(s *scenario.Scenario, device h.PodOption) {
	nodes := s.DeviceNodes(3, 1)
	running := s.Pods("running", 3, device, h.Selects(v1.LabelHostname, nodes[0]))
	last := s.Pod("last", device, h.Selects(v1.LabelHostname, nodes[1]))
	s.Bind(append(running, last)...)
	gang := s.Gang("g", 2, device, h.Label("app", "g"), h.Apart(v1.LabelHostname, "app", "g"))
	held(s, gang...)

	s.NextSecond()
	small := s.Pods("small", 4, device)
	s.Succeed(running...)
	// The gang needs one of the three devices that are now free.
	keptOut(s, without(small, s.Exactly(2, small...))...)
	s.Bind(s.Pod("no-device", h.CPU("1")))

	s.Succeed(last)
	s.Bind(gang...)
	s.Succeed(gang...)
	s.Bind(small...)
}

func deviceThatIsBeingAllocatedWillComeFree(s *scenario.Scenario) {
	s.DeviceNodes(2)
	stalled := make(chan struct{})
	resume := sync.OnceFunc(func() { close(stalled) })
	defer resume()
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if strings.HasSuffix(r.URL.Path, "/resourceclaims/slow/status") {
			<-stalled
		}
		return h.Pass
	})
	slow := s.Pod("slow", s.SharedDevices("slow", 1))
	s.Eventually("the allocation is under way", func() bool { return len(writesTo(s, "resourceclaims/slow/status")) > 0 })
	gang := s.Gang("g", 2, s.OwnDevices(1))
	held(s, gang...)

	resume()
	s.Bind(slow)
	s.Succeed(slow)
	s.Bind(gang...)
}
