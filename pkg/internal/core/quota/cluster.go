package quota

import (
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// cluster is what all namespaces share: the nodes' amounts, and the names that mean the same devices.
type cluster struct {
	nodes             map[string]capacity.Resources
	allocatable, used sums
	// classes holds the extended resource of each DeviceClass that has one, and aliases the other names of either.
	classes map[string]v1.ResourceName
	aliases map[v1.ResourceName][]v1.ResourceName
}

func newCluster() cluster {
	return cluster{nodes: map[string]capacity.Resources{}, allocatable: sums{}, used: sums{}, classes: map[string]v1.ResourceName{}}
}

// SetNode takes a node's allocatable resources, or nil once it is gone.
func (c *cluster) SetNode(name string, allocatable capacity.Resources) {
	c.allocatable.add(c.nodes[name], -1)
	c.allocatable.add(allocatable, +1)
	if c.nodes[name] = allocatable; allocatable == nil {
		delete(c.nodes, name)
	}
}

func (c *cluster) setClass(class string, extended v1.ResourceName) (changed bool) {
	if c.classes[class] == extended {
		return false
	}
	if c.classes[class] = extended; extended == "" {
		delete(c.classes, class)
	}
	c.aliases = map[v1.ResourceName][]v1.ResourceName{}
	for class, extended := range c.classes {
		own := capacity.OfClass(class)
		c.aliases[extended], c.aliases[own] = append(c.aliases[extended], own), []v1.ResourceName{extended}
	}
	return true
}

// amount adds up a resource under all its names.
func (c *cluster) amount(of func(v1.ResourceName) int64, name v1.ResourceName) int64 {
	total := of(name)
	for _, alias := range c.aliases[name] {
		total = plus(total, of(alias))
	}
	return total
}

// fraction is an amount as a part of the cluster. Nodes do not list the devices of DRA, so those in use stand in.
func (c *cluster) fraction(name v1.ResourceName, amount float64) float64 {
	return amount / float64(max(1, c.amount(c.allocatable.of, name), c.amount(c.used.of, name)))
}
