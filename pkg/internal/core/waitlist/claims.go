package waitlist

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// claimants indexes the gangs by their Claims.
type claimants map[claim.Ref]sets.Set[types.NamespacedName]

func (c claimants) add(gang Gang) {
	for _, ref := range gang.Claims {
		if c[ref] == nil {
			c[ref] = sets.New[types.NamespacedName]()
		}
		c[ref].Insert(gang.Order.Gang)
	}
}

func (c claimants) remove(gang Gang) {
	for _, ref := range gang.Claims {
		if len(c[ref].Delete(gang.Order.Gang)) == 0 {
			delete(c, ref)
		}
	}
}

// ReleaseClaimants lets out of the List the gangs whose own claims have changed, since they may no longer ask for the
// same as their class. It leaves the gang whose plan gave the class its shortfall, which hears of the change itself.
func (l *List) ReleaseClaimants(change capacity.Change) {
	for _, ref := range change.Affected {
		for _, key := range slices.SortedFunc(maps.Keys(l.claimants[ref]), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }) {
			if l.entries[key].class.refusedGang != key {
				l.release(key)
			}
		}
	}
}
