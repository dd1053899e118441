// Package admitter puts Muster's state machines behind one lock, and carries out their decisions.
//
// The lock order is the scheduling queue's lock, then the desk's. Effects are therefore collected under the desk's
// lock and carried out after it is released.
package admitter

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Outlet carries out decisions.
type Outlet struct {
	// Wake puts parked pods in the active queue.
	Wake func([]*v1.Pod)
	// Reject turns pods away from Permit.
	Reject func([]types.UID)
	// Changed tells the writers what to look at.
	Changed func(Changes)
}

// Changes lists what may need writing to the API server.
type Changes struct {
	Gangs     []podgroup.Change
	Runs      []pipeline.Effects
	Usage     []subject.Change
	Evictions []podgroup.Eviction
}

// Admitter guards a State.
type Admitter struct {
	clock clock.Clock
	// nudge tells Run that there are effects to carry out, or that the next alarm is earlier.
	nudge chan struct{}

	mu     sync.Mutex
	state  State
	outlet Outlet
	alarm  time.Time
}

// New returns a Admitter that is closed: it takes events and keeps their effects until Open.
func New(clk clock.Clock, state State) *Admitter {
	state.parking = sets.New[types.UID]()
	return &Admitter{clock: clk, state: state, nudge: make(chan struct{}, 1)}
}

// Do runs fn under the lock, and carries out its effects before it returns. The caller must not hold the
// scheduling queue's lock.
func (d *Admitter) Do(fn func(s *State, now time.Time)) {
	d.mu.Lock()
	now := d.clock.Now()
	fn(&d.state, now)
	if !d.state.Open {
		d.mu.Unlock()
		return
	}
	out, outlet := d.state.drain(now), d.outlet
	if next := d.state.nextAlarm(); !next.IsZero() && (d.alarm.IsZero() || next.Before(d.alarm)) {
		d.alarm = next
		d.Nudge()
	}
	d.mu.Unlock()

	if len(out.reject) > 0 {
		outlet.Reject(out.reject)
	}
	if len(out.wake) > 0 {
		outlet.Wake(out.wake)
	}
	outlet.Changed(out.changes)
}

// Read runs fn under the lock. If fn has effects, the caller must Nudge.
func (d *Admitter) Read(fn func(s *State, now time.Time)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fn(&d.state, d.clock.Now())
}

// Nudge has pending effects carried out soon, on another goroutine.
func (d *Admitter) Nudge() {
	select {
	case d.nudge <- struct{}{}:
	default:
	}
}

// Open starts decisions, once the state is rebuilt, and rings the alarms until ctx ends.
func (d *Admitter) Open(ctx context.Context, outlet Outlet) {
	d.Do(func(s *State, _ time.Time) { s.Open, d.outlet = true, outlet })
	go d.run(ctx)
}

func (d *Admitter) run(ctx context.Context) {
	const idle = time.Hour
	for ctx.Err() == nil {
		wait := idle
		d.Do(func(s *State, now time.Time) {
			s.tick(now)
			d.alarm = s.nextAlarm()
			if !d.alarm.IsZero() {
				wait = d.alarm.Sub(now)
			}
		})
		timer := d.clock.NewTimer(wait)
		select {
		case <-ctx.Done():
		case <-d.nudge:
		case <-timer.C():
		}
		timer.Stop()
	}
}
