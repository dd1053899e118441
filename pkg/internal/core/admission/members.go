package admission

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// checkSurplus has a gang planned anew after all, if a member has capacity reserved or may use some that the others may not.
func (s *State) checkSurplus(member podgroup.Surplus, now time.Time) {
	_, matters := s.reservations.Get(member.Key).Assignments[member.Pod.UID]
	if respects := s.waitlist.Respects(member.Key); !matters && member.Waits && len(respects) > 0 {
		against := reservation.IDs(unlent(s.unyielding(now, member.Pod), s.endOf(member.Pod, now).At))
		matters = !sets.New(against...).HasAll(respects...)
	}
	if matters {
		s.gangs.Reconsider(member.Key, now)
	}
}

// followMove keeps the capacity of a node that was lost. For one that was taken it gives up the member's own, or that of
// a member it replaces, or its share of the headroom.
func (s *State) followMove(move podgroup.Move) {
	key, uid := move.Order.Gang, move.Pod.UID
	r := s.reservations.Get(key)
	_, assigned := r.Assignments[uid]
	switch {
	case !move.KeepUntil.IsZero():
		s.reservations.Keep(move.Order, uid, capacity.Assignment{Node: move.Node, Requests: toKeep(move.Pod), Pod: move.Pod, NodeLabels: map[string]string{v1.LabelHostname: move.Node}}, move.KeepUntil)
		s.keepCharge(key, move.Pod)
	case assigned:
		s.reservations.Release(key, uid)
	case r.ID != 0:
		if replaced := s.replaced(r, move.Node); replaced != "" {
			s.reservations.Release(key, replaced)
		} else if move.Further {
			s.reservations.UseHeadroom(key, move.Node, capacity.Requests(move.Pod))
		}
	}
}

// replaced finds an assigned member that no longer waits. One on the replacement's own node comes first: freeing
// another would open a sibling's capacity to newcomers.
func (s *State) replaced(r *reservation.Reservation, node string) (found types.UID) {
	for _, uid := range slices.Sorted(maps.Keys(r.Assignments)) {
		if !s.gangs.Waits(uid) && (found == "" || r.Assignments[found].Node != node) {
			found = uid
		}
	}
	return found
}
