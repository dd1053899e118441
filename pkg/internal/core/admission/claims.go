package admission

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// ClaimWrites is the claims of an attempt that has just begun. The devices in them must count as allocated before the
// next scheduling cycle.
type ClaimWrites struct {
	Gang   podgroup.Key
	Writes []claim.Write
}

// ClaimsSettled says that claims which an attempt waits for are allocated or bound, as the stock plugins see them.
type ClaimsSettled struct {
	Gang podgroup.Key
	UIDs sets.Set[types.UID]
}

func (e ClaimsSettled) apply(s *State, now time.Time) { s.gangs.SettleClaims(e.Gang, e.UIDs, now) }

// ClaimFailed says that a claim will not be as its attempt has planned.
type ClaimFailed struct {
	Gang  podgroup.Key
	UID   types.UID
	Cause string
}

func (e ClaimFailed) apply(s *State, now time.Time) { s.gangs.FailClaim(e.Gang, e.UID, e.Cause, now) }

// Claims says what is to become of a gang's claims.
func (s *State) Claims(key podgroup.Key) podgroup.Claims { return s.gangs.Claims(key) }

// takenVolumes names those that attempts have planned for, and that no cache shows as bound yet.
func (s *State) takenVolumes() sets.Set[string] {
	taken := sets.New[string]()
	for _, r := range s.reservations.All() {
		for _, write := range s.gangs.Claims(r.Order.Gang).Unsettled {
			if write.Volume != nil {
				taken.Insert(write.Volume.Name)
			}
		}
	}
	return taken
}
