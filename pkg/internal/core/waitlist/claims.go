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

// claimUsers indexes the gangs by their Claims.
type claimUsers map[claim.Ref]sets.Set[types.NamespacedName]

func (c claimUsers) add(gang Gang) {
	for _, ref := range gang.Claims {
		if c[ref] == nil {
			c[ref] = sets.New[types.NamespacedName]()
		}
		c[ref].Insert(gang.Order.Gang)
	}
}

func (c claimUsers) remove(gang Gang) {
	for _, ref := range gang.Claims {
		if len(c[ref].Delete(gang.Order.Gang)) == 0 {
			delete(c, ref)
		}
	}
}

// ReleaseUsersOfClaims lets out of the List the gangs whose own claims have changed, since they may no longer ask for the
// same as their class.
func (l *List) ReleaseUsersOfClaims(change capacity.Change) {
	for _, ref := range change.Affected {
		for _, key := range slices.SortedFunc(maps.Keys(l.claimUsers[ref]), func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }) {
			l.release(key)
		}
	}
}
