package waitlist

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// New numbers cost a write for each pod and one for the record. So the gangs of a class keep theirs for refreshPause for
// each other gang in it, and any gang for backlogPause for each class beyond the first burst.
const refreshPause, backlogPause = time.Second, time.Second / 2

func (l *List) refreshSoon(c *class, now time.Time) {
	l.refreshAlarms.Set(c, alarm.Latest(now, c.refreshAt))
}

// refreshMessages gives the gangs of a class its latest numbers.
func (l *List) refreshMessages(c *class, now time.Time) {
	c.refreshAt = now.Add(time.Duration(c.entries.Len()-1) * refreshPause)
	for _, e := range c.list() {
		if before := e.why; l.tell(e, now) != before {
			l.effects.Changed = append(l.effects.Changed, e.Order.Gang)
		}
	}
}

// tell gives a gang its class's message, now or later, and returns the one that it has.
func (l *List) tell(e *entry, now time.Time) reason.Wait {
	c := e.class
	switch why := c.refusal.Shortfall.Why(); {
	case why == e.why:
	case why.Reason == e.why.Reason && now.Before(e.keptUntil) && !c.refusal.Apart:
		l.refreshAlarms.Set(c, alarm.Earliest(l.refreshAlarms.At(c), alarm.Latest(e.keptUntil, c.refreshAt)))
	default:
		e.why, e.keptUntil = why, now.Add(min(time.Duration(len(l.classes)-burst)*backlogPause, closerPause.Max))
	}
	return e.why
}
