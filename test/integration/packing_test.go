package integration

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// nodesOf waits until the pods are bound, and lists their nodes.
func nodesOf(s *scenario.Scenario, pods ...*v1.Pod) []string {
	s.T.Helper()
	s.Bind(pods...)
	nodes := sets.New[string]()
	for _, pod := range pods {
		nodes.Insert(s.Now(pod).Spec.NodeName)
	}
	return sets.List(nodes)
}

func landsOn(s *scenario.Scenario, node string, pods ...*v1.Pod) {
	s.T.Helper()
	if got := nodesOf(s, pods...); !slices.Equal(got, []string{node}) {
		s.T.Fatalf("%s went to %v, want %s", pods[0].Name, got, node)
	}
}

// publishDevices gives a node devices of a DRA driver.
func publishDevices(s *scenario.Scenario, driver, node string, n int) {
	slice := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: node, ResourceSliceCount: 1}}}
	slice.Name = s.Namespace + driver + node
	for i := range n {
		slice.Spec.Devices = append(slice.Spec.Devices, resourceapi.Device{Name: fmt.Sprint("device-", i)})
	}
	s.Create(slice)
	s.T.Cleanup(func() { s.Must(s.Client.Delete(s.Ctx, slice)) })
}

// claims creates a claim of one device, for a pod.
func claims(s *scenario.Scenario, class, name string) h.PodOption {
	s.Create(s.Parse(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s},
  spec: {devices: {requests: [{name: device, exactly: {deviceClassName: %s}}]}}}`, name, class)))
	return func(pod *v1.Pod) {
		pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "device", ResourceClaimName: &name}}
	}
}

func TestPacking(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	s.Episode("pods behind one Service share a node", func(s *scenario.Scenario) {
		s.Nodes(8, 8, 8, 8)
		s.Run("create", "service", "clusterip", "serve", "--tcp=80")
		s.Bind(s.Gang("probe", 4, h.GPUs(0), h.CPU("1m"), h.Apart(v1.LabelHostname, "app", "probe"), h.Label("app", "probe"))...)
		if nodes := nodesOf(s, s.Pods("serve", 8, h.Label("app", "serve"))...); len(nodes) != 1 {
			s.T.Errorf("the pods are on %v", nodes)
		}
		s.Bind(s.Gang("big", 3, h.GPUs(8))...)
	})
	s.Episode("pods with a spread constraint still spread", func(s *scenario.Scenario) {
		s.Nodes(8, 8, 8)
		s.Bind(s.Gang("probe", 3, h.CPU("1m"), h.Apart(v1.LabelHostname, "app", "probe"), h.Label("app", "probe"))...)
		softly := func(pod *v1.Pod) { pod.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable = v1.ScheduleAnyway }
		if nodes := nodesOf(s, s.Pods("wide", 3, h.Label("app", "wide"), h.Spread(v1.LabelHostname, "app", "wide"), softly)...); len(nodes) != 3 {
			s.T.Errorf("the pods are on %v", nodes)
		}
	})
}

func TestPackingCountsTheDevicesOfDRADrivers(t *testing.T) {
	s := scenario.New(t)
	const driver = "gpu.example.com"
	class := s.Parse(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: packed-gpu}, spec: {selectors: [{cel: {expression: 'device.driver == "` + driver + `"'}}]}}`)
	s.Create(class)
	t.Cleanup(func() { s.Must(s.Client.Delete(s.Ctx, class)) })
	nodes := s.Nodes(0, 0, 0)
	for _, node := range nodes {
		publishDevices(s, "nic.example.com", node, 2)
	}
	publishDevices(s, driver, nodes[1], 8)
	publishDevices(s, driver, nodes[2], 8)
	s.Start()

	busy := nodesOf(s, s.Pod("first", h.CPU("8"), claims(s, "packed-gpu", "first")))[0]
	for _, name := range []string{"second", "third", "fourth"} {
		landsOn(s, busy, s.Pod(name, h.CPU("8"), claims(s, "packed-gpu", name)))
	}
	landsOn(s, nodes[0], s.Pods("cpu", 2, h.CPU("32"))...)
	landsOn(s, busy, s.Pod("overflow", h.CPU("32")))
}
