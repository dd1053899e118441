package integration

import (
	"testing"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

var predicamentsOfClaims = map[string]predicament{
	"a missing claim": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.Nodes(8)
		return `WaitingForClaims.*PersistentVolumeClaim data does not exist`, s.Gang("it", 2, h.Mounts("data")), remedies{
			"Create or correct": does(func() { s.Volume("data", h.ReadWriteMany) }),
		}
	},
	"devices in use": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.DeviceNodes(2)
		device := s.OwnDevices(1)
		holder := s.Pod("holder", device)
		s.Bind(holder)
		pods := s.Gang("it", 2, device)
		return `1 of 2 fit, short of deviceclass.resource.kubernetes.io/.*Held by: Pod holder`, pods, remedies{
			"Wait for": does(func() { s.Succeed(holder) }), "priority above 0,": again(s, pods, device, s.Priority(1)), "Add nodes": does(func() { s.DeviceNodes(1) }),
		}
	},
	"more devices than there are": func(s *scenario.Scenario) (string, scenario.Pods, remedies) {
		s.DeviceNodes(2)
		pods := s.Gang("it", 2, s.OwnDevices(2))
		return `can never fit`, pods, remedies{"Change what": again(s, pods, s.OwnDevices(1)), "Add nodes": does(func() { s.DeviceNodes(2) })}
	},
}

func TestThePluginCountsDevicesAndVolumes(t *testing.T) {
	s := newClaiming(t, "{}")
	for name, setUp := range predicamentsOfClaims {
		applyEachRemedy(s, name, setUp)
	}
	s.Episode("top", func(s *scenario.Scenario) {
		s.DeviceNodes(8)
		s.ServeGPUs()
		s.Bind(s.Gang("claims", 2, s.OwnDevices(2))...)
		s.Bind(s.Pod("by-name"))
		viewer := plugin(s, "viewer", "muster-viewer")
		prints(s, viewer, "top", true, `PodGroup claims 2 4 2 \d+s\nPod by-name 1 1 0 \d+s`)
		prints(s, viewer, "top nodes", true, `5 0 3 █████···.*Free: 3 of 8 GPUs`)
	})
}
