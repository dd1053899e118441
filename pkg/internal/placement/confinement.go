package placement

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// Confinement is where its gang's topology lets one pod go in its own cycle. The zero value lets it go anywhere.
type Confinement struct {
	tree   *topology.Tree
	groups groupSets
}

// Confinement takes a nil request too.
func (p *Planner) Confinement(pod *v1.Pod, request *topology.Request) (c Confinement, _ error) {
	if !request.Covers(pod).Any() {
		return c, nil
	}
	nodes, err := p.profiles[pod.Spec.SchedulerName].SnapshotSharedLister().NodeInfos().List()
	if err != nil {
		return c, fmt.Errorf("listing nodes: %w", err)
	}
	c.tree = p.treeOf(request.Levels, nodes)
	for _, group := range request.Groups([]*v1.Pod{pod}, c.tree) {
		c.groups = append(c.groups, &groupSet{depth: group.Depth, within: group.Within})
	}
	return c, nil
}

// Check refuses a node that is outside the pod's domains.
func (c Confinement) Check(node *v1.Node) *fwk.Status {
	if c.tree == nil {
		return nil
	}
	return c.groups.check(c.tree, node, c.tree.Named(node.Name))
}
