package sim

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// patience is how much work one instant may take for each pod, before the scheduler is taken to be in a loop.
const patience = 1000

// Now is the virtual time.
func (c *Cluster) Now() time.Time { return c.clock.Now() }

// After has something happen later. At one instant it comes before the scheduler's alarms and work.
func (c *Cluster) After(d time.Duration, happen func()) { c.agenda.Set(&happen, c.Now().Add(d)) }

// Next is when something is due, or zero if nothing will ever happen by itself.
func (c *Cluster) Next() time.Time { return alarm.Earliest(c.agenda.Next(), c.admitter.NextAlarm()) }

// Skip lets time pass, and with it the agenda and the alarms, while the scheduler does none of its work.
func (c *Cluster) Skip(d time.Duration) {
	c.clock.Step(d)
	for _, happen := range c.agenda.Due(c.Now()) {
		(*happen)()
	}
	c.admitter.Step(admission.Tick{})
}

// Run lets time pass, from one due instant to the next, and has the scheduler do all its work at each. It returns the
// first error of the whole simulation.
func (c *Cluster) Run(d time.Duration) error {
	end := c.Now().Add(d)
	for c.settle(); c.err == nil && c.Now().Before(end); c.settle() {
		c.clock.SetTime(alarm.Earliest(c.Next(), end))
	}
	return c.err
}

func (c *Cluster) settle() {
	c.check(c.ctx.Err())
	c.Skip(0)
	for done := 0; c.err == nil; done++ {
		switch next := c.Next(); {
		case done > patience*(len(c.pods)+1):
			c.check(fmt.Errorf("the scheduler never rests at %v", c.Now().Sub(Epoch)))
		case !next.IsZero() && !next.After(c.Now()):
			c.Skip(0)
		case len(c.work) > 0:
			c.Do(c.work[0])
		case c.active.Len() > 0:
			c.Do(Work{Kind: Cycle})
		default:
			return
		}
	}
}
