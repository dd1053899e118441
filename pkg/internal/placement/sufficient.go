package placement

import (
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// findSufficient works out what a quorum cannot lack on each node that has something to reclaim. It must come before any victim is taken.
func (pr *preemptor) findSufficient() {
	for node, victims := range pr.byNode {
		// Every team's allowance has the same Claimed.
		first := slices.IndexFunc(victims, func(v *victim) bool { return v.reclaimable })
		if first < 0 {
			continue
		}
		wanted, largest := pr.wantedOn(node, victims)
		for _, claimed := range victims[first].team.Claimed {
			name, _ := pr.devices.CountedAs(pr.nodes[node].Node(), claimed)
			most := min(wanted[name], times(largest[name], int64(pr.Min())))
			pr.sufficient[onNode{node, claimed}] = largest[name] > 0 && most <= pr.unreserved(node, name) && pr.countTells(node, name)
		}
	}
}

// unreserved is free without the room that is lent only to some members.
func (pr *preemptor) unreserved(node int, name v1.ResourceName) int64 {
	return max(0, pr.unrequested(node, name)-pr.reserved[pr.name(node)].Resources[name])
}

// wantedOn is what the pods of a quorum that a node could take without its victims ask for, and the most that one does.
func (pr *preemptor) wantedOn(node int, victims []*victim) (wanted, largest capacity.Resources) {
	wanted, largest = capacity.Resources{}, capacity.Resources{}
	held := capacity.Resources{}
	for _, v := range victims {
		held.Add(v.requests())
		held[capacity.AllDevices] += int64(pr.devices.Held(v.pod().UID))
	}
	for _, p := range pr.shapes {
		requests := capacity.Resources{}
		for name, amount := range p.requests {
			as, _ := pr.devices.CountedAs(pr.nodes[node].Node(), name)
			requests.Add(capacity.Resources{as: amount})
		}
		copies := int64(min(len(p.pods), pr.mostOf(p.set)))
		for name, amount := range requests {
			if most := pr.atMost(node, name, held) / amount; most > 0 {
				copies = min(copies, most)
			}
		}
		for name, amount := range requests {
			wanted.Add(capacity.Resources{name: times(amount, copies)})
			largest[name] = max(largest[name], amount)
		}
	}
	return wanted, largest
}

// atMost is what a node has of a resource once victims that hold so much have gone. It is 0 for devices that victims on
// other nodes may free too.
func (pr *preemptor) atMost(node int, name v1.ResourceName, held capacity.Resources) int64 {
	switch _, class := pr.devices.CountedAs(pr.nodes[node].Node(), name); {
	case class == "":
		return pr.unreserved(node, name) + held[name]
	case pr.devices.Remote():
		return 0
	default:
		return pr.unreserved(node, name) + held[capacity.AllDevices]
	}
}

// countTells is false for a resource that can be lacking though a node has as much as the pods ask for: minResources
// names it, or not any device would do.
func (pr *preemptor) countTells(node int, name v1.ResourceName) bool {
	at := pr.nodes[node].Node()
	for inTotal := range pr.MinResources {
		if as, _ := pr.devices.CountedAs(at, inTotal); as == name {
			return false
		}
	}
	_, class := pr.devices.CountedAs(at, name)
	return class == "" || class == pr.deviceClass() && pr.devices.Countable(at, class)
}

// mostOf is how many pods of a set a quorum can need.
func (p *problem) mostOf(set int) int {
	most := p.Min()
	for i, other := range p.PodSets {
		if i != set {
			most -= other.Min
		}
	}
	return most
}

func times(amount, n int64) int64 { return min(amount, math.MaxInt64/max(1, n)) * n }

type onNode struct {
	node int
	name v1.ResourceName
}
