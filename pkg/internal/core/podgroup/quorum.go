package podgroup

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// maxOwners bounds the owners whose credit is stored.
const maxOwners = 256

// credit counts the members that have succeeded, by controlling owner, even after they are deleted.
type credit struct {
	byOwner map[types.UID]int
	counted tally.Tally
}

// add counts a succeeded member once, and reports whether that changed the credit. A victim counts only if it was done
// before its deletion: its controller will not replace it then, and may if it exits with 0 on a signal.
func (c *credit) add(mem *member, seenUnfinished bool) bool {
	evicted := mem.victim && mem.pod.DeletionTimestamp != nil
	if !c.counted.Add(mem.pod.UID, podstate.EndedAt(mem.pod), seenUnfinished) || mem.former || evicted {
		return false
	}
	if c.byOwner == nil {
		c.byOwner = map[types.UID]int{}
	}
	c.byOwner[mem.owner]++
	return true
}

func (c *credit) total() int {
	total := 0
	for _, n := range c.byOwner {
		total += n
	}
	return total
}

func (c *credit) snapshot() []v1alpha1.OwnerCount {
	var out []v1alpha1.OwnerCount
	for owner, n := range c.byOwner {
		out = append(out, v1alpha1.OwnerCount{Owner: owner, Count: int32(n)})
	}
	slices.SortFunc(out, func(a, b v1alpha1.OwnerCount) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Owner, b.Owner))
	})
	return out[:min(len(out), maxOwners)]
}

// alive counts the members that are bound, unfinished and not terminating.
func (g *queuedPodGroup) alive() int { return g.counts[bound] + g.counts[running] }

// placed counts those, and the ones that are being bound.
func (g *queuedPodGroup) placed() int { return g.alive() + g.counts[binding] }

// creditOf is how many succeeded members stand in for an owner's pods.
func (g *queuedPodGroup) creditOf(owner types.UID) int {
	n := g.credit.byOwner[owner]
	if owner == "" && n >= g.spec.MinMember {
		return 0
	}
	return n
}

// quorum is how many members a new attempt must place.
func (g *queuedPodGroup) quorum() int {
	if g.spec.Total > 0 {
		return max(1, min(g.spec.MinMember, g.spec.Total-max(g.spec.Done, g.credit.total())))
	}
	need := g.spec.MinMember
	if len(g.credit.byOwner) > 0 {
		for owner := range g.owners {
			need -= g.creditOf(owner)
		}
	}
	// Pods that outlived an earlier PodGroup stand in only for their own controller's replacements.
	if g.counts[leftover] > 0 {
		for _, mem := range g.members {
			if mem.stage == leftover && mem.owner != "" && g.owners[mem.owner] > 0 {
				need--
			}
		}
	}
	return max(need, 1)
}

// missing is how many members an admitted gang lacks.
func (g *queuedPodGroup) missing() int {
	return max(0, g.spec.MinMember-g.placed()-g.credit.total())
}

// keepCredit drops, as an attempt is admitted, the credit that it had no right to.
func (g *queuedPodGroup) keepCredit() {
	for owner := range g.credit.byOwner {
		if g.owners[owner] == 0 || g.creditOf(owner) == 0 {
			delete(g.credit.byOwner, owner)
		}
	}
}

// noteBound records that a member was seen on its node, whoever's attempt put it there.
func (g *queuedPodGroup) noteBound(pod *v1.Pod) {
	if g.spec == nil {
		return
	}
	if g.admittedAt.IsZero() {
		g.admittedAt = podstate.BoundAt(pod)
	}
	if !g.whole && g.alive()+g.credit.total() >= g.spec.MinMember {
		g.whole, g.failure = true, failure{}
	}
}
