package admission

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// Nodes is kube-scheduler's cache, which has a pod from the moment it is assumed. Its lock is a leaf.
type Nodes interface {
	// Free is what no pod on a node has requested.
	Free(node string) capacity.Resources
}

// present is the State as the waitlist sees it at one moment. It works out once what many classes ask.
type present struct {
	*State
	now      time.Time
	free     map[string]capacity.Resources
	combined map[string]capacity.Reservations
	holders  []Rival
}

var _ waitlist.Cluster = (*present)(nil)

func (p *present) Place(order plan.Order) plan.Order {
	if p.quotas.Has(order.Gang.Namespace) && p.gangs.Get(order.Gang).State.AwaitsPlan() {
		order.Share = p.shareOf(p.gangs.Quorum(order.Gang).Pods()[0])
	}
	return order
}

func (p *present) Free(node string) capacity.Resources {
	free, known := p.free[node]
	if !known {
		if free = p.nodes.Free(node); p.free == nil {
			p.free = map[string]capacity.Resources{}
		}
		p.free[node] = free
	}
	return free
}

func (p *present) Obstacles(key podgroup.Key) waitlist.Obstacles {
	if !p.reservations.Any() || !p.gangs.Get(key).State.AwaitsPlan() {
		return waitlist.Obstacles{Name: unobstructed}
	}
	most, least, backfill := p.against(p.now, p.gangs.Quorum(key).Pods())
	r, all := Request{Respects: reservation.IDs(most)}, reservation.IDs(least)
	if len(backfill) > 0 {
		r.RespectsUnlent = all
	}
	name := r.obstacles()
	if _, known := p.combined[name]; !known {
		if p.combined == nil {
			p.combined = map[string]capacity.Reservations{}
		}
		p.combined[name] = reservation.Combine(least, false)
	}
	selective := slices.ContainsFunc(least, func(r *reservation.Reservation) bool { return r.Kind != reservation.ForAttempt })
	return waitlist.Obstacles{Respects: r.Respects, All: all, Reserved: p.combined[name], Name: name, Selective: selective}
}

var unobstructed = Request{}.obstacles()

func (p *present) Rivals(place plan.Order, nodes waitlist.Nodes) (ids []capacity.ReservationID) {
	if p.holders == nil {
		p.holders = p.rivals()
	}
	// A reservation's place has no more of a Share than that.
	place.Borrowed = 0
	ahead, _ := p.config.Policy.Rivals(place, p.holders, nodes)
	for _, rival := range ahead {
		ids = append(ids, rival.ID)
	}
	return ids
}
