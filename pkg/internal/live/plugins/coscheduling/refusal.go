package coscheduling

import (
	"context"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// refusal is a plan's finding that a gang does not fit, on its way from PreFilter to PostFilter.
type refusal struct {
	podgroup.Refusal
	problem   *placement.Problem
	shortfall *placement.Shortfall
	class     string
	demand    podgroup.Demand
}

// makeRoom does what can be done for a gang that does not fit: it preempts, or else holds room, and parks it.
func (p *Plugin) makeRoom(ctx context.Context, key podgroup.Key, r *refusal) error {
	var victims *placement.Preemption
	var reservation capacity.Reservation
	var err error
	if priority, may := p.preemptsBelow(r.demand.Pods...); may && r.problem.AnyBelow(priority) {
		r.shortfall.AlsoWatch(int64(priority))
		victims, err = p.findVictims(ctx, r.problem, key, priority)
	}
	r.TriedReserving = r.demand.Reserve
	if err == nil && victims == nil && r.demand.Reserve {
		if reservation, err = r.problem.Reserve(ctx, r.demand.Outlasts); len(reservation.Assignments) == 0 {
			r.shortfall.AlsoWatch(int64(r.demand.Outlasts) + 1)
		}
	}
	if err != nil {
		victims, reservation = nil, capacity.Reservation{}
	}
	p.desk.Do(func(s *admitter.State, now time.Time) {
		switch {
		case victims == nil:
			r.Holds = append(r.Holds, s.Gangs.Reserve(key, reservation, now)...)
		case s.Gangs.AwaitVictims(key, victims.Assignments, victims.Headroom, victims.Grace, len(victims.Pods)+len(victims.Gangs) > 0, now):
			s.Gangs.Preempt(p.existing(victims.Pods), victims.Gangs, preemptedBy("gang", key.String()), now)
		}
		s.Gangs.Refuse(key, r.class, r.Refusal, s.Missed(), now)
	})
	return err
}
