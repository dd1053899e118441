package podgroup

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// maxOwners bounds the owners that are stored.
const maxOwners = 256

// credit counts the members that have succeeded, even after they are deleted. It is for the owners whose pods have run
// together: any of them may go on with it, and a new one starts without.
type credit struct {
	// byOwner has an entry for each of those owners, and for their JobSet.
	byOwner map[types.UID]int
	byRole  map[string]int
	// complete is true once they have made up a whole gang, so that no other is still to come.
	complete bool
	counted  tally.Tally
}

func (c *credit) join(mem *member) {
	if c.byOwner == nil {
		c.byOwner = map[types.UID]int{}
	}
	c.byOwner[mem.owner] += 0
	if mem.jobSet != "" {
		c.byOwner[mem.jobSet] += 0
	}
}

// add counts a succeeded member once, and reports whether that changed the credit.
func (c *credit) add(mem *member, seenUnfinished bool) bool {
	if !c.counted.Add(mem.pod.UID, podstate.EndedAt(mem.pod), seenUnfinished) || mem.former || mem.interrupted || mem.superseded {
		return false
	}
	c.join(mem)
	c.byOwner[mem.owner]++
	if name := mem.creditedRole(); name != "" && (len(c.byRole) < role.MostRoles || c.byRole[name] > 0) {
		if c.byRole == nil {
			c.byRole = map[string]int{}
		}
		c.byRole[name]++
	}
	return true
}

// forget is for new work, which owes nothing to the old.
func (c *credit) forget() { c.byOwner, c.byRole = nil, nil }

// covers reports whether an owner's pods may use the credit. Those without one may until minMember have succeeded.
func (c *credit) covers(owner types.UID, minMember int) bool {
	_, found := c.byOwner[owner]
	return found && (owner != "" || c.total() < minMember)
}

func (c *credit) total() (total int) {
	for _, n := range c.byOwner {
		total += n
	}
	return total
}

// snapshot puts a JobSet first. The owners for which there is no room leave their counts to the last.
func (c *credit) snapshot() (out []v1alpha1.OwnerCount) {
	for owner, n := range c.byOwner {
		out = append(out, v1alpha1.OwnerCount{Owner: owner, Count: int32(n)})
	}
	rank := func(entry v1alpha1.OwnerCount) int32 {
		if workload.IsJobSet(entry.Owner) {
			return math.MaxInt32
		}
		return entry.Count
	}
	slices.SortFunc(out, func(a, b v1alpha1.OwnerCount) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(a.Owner, b.Owner))
	})
	for len(out) > maxOwners {
		last := len(out) - 1
		out[last-1] = v1alpha1.OwnerCount{Owner: "(other)", Count: out[last-1].Count + out[last].Count}
		out = out[:last]
	}
	return out
}
