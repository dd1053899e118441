package integration

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const waitingForClaims = v1alpha1.ReasonWaitingForClaims

// newClaiming starts a scheduler with these Coscheduling arguments, and the controllers for devices and volumes.
func newClaiming(t *testing.T, args string) *scenario.Scenario {
	s := scenario.New(t)
	s.Configure(args)
	s.Launch()
	s.UseClaims()
	s.Must(s.Scheduler.AwaitLog(s.Ctx, h.Scheduling))
	return s
}

// waitsFor waits until the members of gang g and its record name what they lack.
func waitsFor(s *scenario.Scenario, name string, gang ...*v1.Pod) {
	s.T.Helper()
	s.Say(waitingForClaims, name, gang...)
	s.Record("g", func(status v1alpha1.RunRecordStatus) bool {
		return status.Reason == waitingForClaims && strings.Contains(status.Message, name)
	})
}

// writesTo lists the scheduler's writes to a resource in the chapter's namespace.
func writesTo(s *scenario.Scenario, resource string) []string {
	return slices.DeleteFunc(s.Proxy.Writes(), func(write string) bool { return !strings.Contains(write, "/"+s.Namespace+"/"+resource) })
}

func TestDevices(t *testing.T) {
	s := newClaiming(t, "{}")
	s.Episode("minResources counts the devices behind an extended resource", minResourcesCountsDevices)
	s.Episode("members share one claim", membersShareOneClaim)
	s.Episode("a gang that is short of devices allocates none", gangShortOfDevicesAllocatesNone)
	s.Episode("a claim for the largest number of devices", largestClaimHoldsOnlyItsPods)
	s.Episode("a selector that fails", failingSelectorHoldsOnlyItsGang)
	s.Episode("an unused allocation on a node that the gang cannot have", unusedAllocationIsGivenUp)
	for name, lack := range missingForDevices {
		s.Episode("a missing "+name, func(s *scenario.Scenario) {
			s.DeviceNodes(2)
			option, missing := lack(s)
			gang := s.Gang("g", 2, h.CPU("1"), option)
			waitsFor(s, missing.GetName(), gang...)
			other := s.Gang("other", 2, s.OwnDevices(1))
			s.Bind(other...)
			s.Succeed(other...)
			neverBound(s, gang...)

			s.Create(missing)
			s.Bind(gang...)
		})
	}
}

// missingForDevices return how a member asks for a device, and the object that it takes and that does not exist.
var missingForDevices = map[string]func(*scenario.Scenario) (h.PodOption, client.Object){
	"claim": func(s *scenario.Scenario) (h.PodOption, client.Object) {
		return h.Claims("late-claim"), h.ResourceClaim(s.Namespace, "late-claim", s.Driver(), 1)
	},
	"template": func(s *scenario.Scenario) (h.PodOption, client.Object) {
		return h.ClaimsFrom("late-template"), h.ResourceClaimTemplate(s.Namespace, "late-template", s.Driver(), 1)
	},
	"class": func(s *scenario.Scenario) (h.PodOption, client.Object) {
		class := h.DeviceClass(s.Driver())
		class.Name = "late-class"
		s.Create(h.ResourceClaimTemplate(s.Namespace, "devices", class.Name, 1))
		return h.ClaimsFrom("devices"), class
	},
}

func minResourcesCountsDevices(s *scenario.Scenario) {
	s.ServeGPUs()
	s.DeviceNodes(1, 1)
	s.Group("greedy", 2, minResources(h.GPU, "3"))
	greedy := s.Members("greedy", 2)
	s.Say("Unschedulable", string(h.GPU), greedy...)

	s.Group("g", 2, minResources(h.GPU, "2"))
	s.Bind(s.Members("g", 2)...)
	neverBound(s, greedy...)

	s.DeviceNodes(3)
	s.Bind(greedy...)
}

func membersShareOneClaim(s *scenario.Scenario) {
	nodes := s.DeviceNodes(0, 1, 0)
	gang := s.Gang("g", 2, s.SharedDevices("shared", 1))
	landsOn(s, nodes[1], gang...)
	startsAtTheFirstAttempt(s, gang...)
	s.Eventually("the claim loses its annotation", func() bool { return len(s.ResourceClaim("shared").Annotations) == 0 })
	// The finalizer, the allocation, a reservation for each member and the annotation's removal may each meet a conflict.
	if writes := writesTo(s, "resourceclaims"); len(writes) > 10 {
		s.T.Errorf("the claim was written to over and over: %v", writes)
	}

	s.Succeed(gang...)
	s.Bind(s.Pod("next", s.OwnDevices(1)))
}

func gangShortOfDevicesAllocatesNone(s *scenario.Scenario) {
	s.DeviceNodes(2, 2)
	device := s.OwnDevices(1)
	five := s.Gang("five", 5, device)
	s.Say("Unschedulable", "4 of 5 fit", five...)
	// Each new node has it planned again.
	for range 10 {
		s.DeviceNodes(0)
	}
	s.Wait(five...)
	if writes := writesTo(s, "resourceclaims"); len(writes) > 0 {
		s.T.Errorf("a gang that does not fit had its claims written: %v", writes)
	}
	s.Record("five", failedAttempts(0))

	s.Bind(s.Gang("four", 4, device)...)
	neverBound(s, five...)
}

// isExplained waits until each pod is unscheduled for a reason of Muster's, with the text in its message.
func isExplained(s *scenario.Scenario, text string, pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Eventually(fmt.Sprintf("%s says %q", pod.Name, text), func() bool {
			c := h.Condition(s.Now(pod), v1.PodScheduled)
			return (c.Reason == waitingForClaims || c.Reason == v1.PodReasonUnschedulable) && strings.Contains(c.Message, text)
		})
	}
}

func largestClaimHoldsOnlyItsPods(s *scenario.Scenario) {
	s.DeviceNodes(2)
	device := s.OwnDevices(1)
	low := s.Pod("low", device)
	s.Bind(low)
	boundless := []h.PodOption{s.OwnDevices(math.MaxInt64), s.Priority(10)}
	gang, plain := s.Gang("g", 2, boundless...), s.Pod("plain", boundless...)
	isExplained(s, "device", gang...)
	s.Eventually("the plain pod says why it waits", func() bool { return h.Condition(s.Now(plain), v1.PodScheduled).Message != "" })

	s.Exactly(1, s.Pods("small", 2, device)...)
	neverBound(s, append(gang, plain)...)
	spared(s, moment, low)
}

func failingSelectorHoldsOnlyItsGang(s *scenario.Scenario) {
	s.DeviceNodes(2)
	claim := h.ResourceClaim(s.Namespace, "choosy", s.Driver(), 1)
	claim.Spec.Devices.Requests[0].Exactly.Selectors = []resourceapi.DeviceSelector{
		{CEL: &resourceapi.CELDeviceSelector{Expression: `device.attributes["example.com"].model == "large"`}},
	}
	s.Create(claim)
	gang := s.Gang("g", 2, h.CPU("1"), h.Claims(claim.Name))
	isExplained(s, claim.Name, gang...)
	isExplained(s, "no such key: model", gang...)

	s.Bind(s.Gang("other", 2, s.OwnDevices(1))...)
	neverBound(s, gang...)
}

func unusedAllocationIsGivenUp(s *scenario.Scenario) {
	nodes := s.DeviceNodes(1, 2)
	s.Patch(h.Node(nodes[0], 0), `{"spec": {"unschedulable": true}}`)
	stale := s.SharedDevices("stale", 1)
	// This is how a binding that failed leaves a claim.
	s.Patch(s.ResourceClaim("stale"), fmt.Sprintf(`{"metadata": {"finalizers": [%q]}}`, resourceapi.Finalizer))
	s.Run("patch", "resourceclaim", "stale", "--subresource=status", "--type=merge", "-p", fmt.Sprintf(`{"status": {"allocation": {
  "devices": {"results": [{"request": "devices", "driver": %q, "pool": %q, "device": "device-0"}]},
  "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [%[2]q]}]}]}}}}`, s.Driver(), nodes[0]))

	s.Group("g", 2)
	landsOn(s, nodes[1], s.Pod("g-0", h.In("g"), stale), s.Pod("g-1", h.In("g"), s.OwnDevices(1)))
}
