package soak

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	h "github.com/muster-scheduler/muster/test/harness"
)

const (
	nodes, gpusPerNode = 6, 4
	// rack is a label of all nodes, and spot a taint of the first.
	rack, spot = "example.com/rack", "example.com/spot"
)

// machine is one of the nodes. They stand in racks of one, two and three, and the largest rack is a zone to itself.
func machine(i int) *v1.Node {
	node := h.Node(fmt.Sprint("node-", i), gpusPerNode)
	node.Labels[rack] = [nodes]string{"a", "b", "b", "c", "c", "c"}[i]
	node.Labels[v1.LabelTopologyZone] = fmt.Sprint("zone-", i/3)
	if i == 0 {
		node.Spec.Taints = []v1.Taint{{Key: spot, Effect: v1.TaintEffectNoSchedule}}
	}
	return node
}
