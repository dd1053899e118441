package main

import (
	"fmt"
	"strings"

	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

const rackLabel, rackSize = "example.com/rack", 10

var (
	musterInRacks = func(c contender) contender {
		c.config = harness.ConfigWith("{topologyLevels: ["+rackLabel+"]}", "{}")
		c.gang = func(name string, size int) (client.Object, harness.PodOption) {
			group, member := labelledGang(name, size)
			group.SetAnnotations(map[string]string{v1alpha1.AnnotationTopologyRequired: rackLabel})
			return group, member
		}
		return c
	}(muster)
	nativeInRacks = func(c contender) contender {
		c.cluster.NativeTopology = true
		c.start = func(t *trial) (*harness.Process, error) {
			return t.startKubeScheduler("--feature-gates=GenericWorkload=true,TopologyAwareWorkloadScheduling=true")
		}
		c.gang = func(name string, size int) (client.Object, harness.PodOption) {
			group, member := nativeGang(name, size)
			group.(*schedulingv1beta1.PodGroup).Spec.SchedulingConstraints = &schedulingv1beta1.PodGroupSchedulingConstraints{
				Topology: []schedulingv1beta1.TopologyConstraint{{Key: rackLabel}},
			}
			return group, member
		}
		return c
	}(native)
	// musterAnywhere is burst, on the same nodes.
	musterAnywhere = contender{name: "muster without racks", scheduler: muster.scheduler, gang: labelledGang, start: (*trial).startMuster}
)

// racks also counts the gangs that span several.
func racks(t *trial) (figures, error) {
	const gangs, size = 400, 8
	all, rackOf := nodes("gpu", 500, 8), map[string]string{}
	for i, node := range all {
		rackOf[node.GetName()] = fmt.Sprint("rack-", i/rackSize)
		node.GetLabels()[rackLabel] = rackOf[node.GetName()]
	}
	result, err := throughputOn(t, all, gangs, size)
	first, split := map[string]string{}, map[string]bool{}
	for _, life := range t.history.All() {
		name := life.Pod.Name
		gang, rack := name[:strings.LastIndex(name, "-")], rackOf[life.Pod.Spec.NodeName]
		if first[gang] == "" {
			first[gang] = rack
		} else if rack != "" && rack != first[gang] {
			split[gang] = true
		}
	}
	return append(result, figures{{splitGangs, float64(len(split))}}...), err
}
