package waitlist

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// burst is how many classes a pace lets go at once after a quiet time.
const burst = 10

// pace bounds what all classes together spend on one purpose, however many they are. Of those that must wait, the first in the
// scheduling queue and the one that asked first go in turn, so that neither a backlog nor its front keeps the rest waiting.
type pace struct {
	every time.Duration
	// paidUntil is how far ahead of the clock the spending has run.
	paidUntil time.Time
	waiting   alarm.Set[*class]
	// foremostWent says whose turn was the last.
	foremostWent bool
}

// ask reports whether a class may go now. If not, due returns it later.
func (p *pace) ask(c *class, now time.Time) bool {
	if p.waiting.Len() == 0 && p.spend(now) {
		return true
	}
	if !p.waiting.Has(c) {
		p.waiting.Set(c, now)
	}
	return false
}

func (p *pace) cancel(c *class) { p.waiting.Set(c, time.Time{}) }

func (p *pace) allowsAt() time.Time { return p.paidUntil.Add(-(burst - 1) * p.every) }

func (p *pace) spend(now time.Time) bool {
	if now.Before(p.allowsAt()) {
		return false
	}
	p.paidUntil = latest(p.paidUntil, now).Add(p.every)
	return true
}

// next is when due has a class to return, or zero.
func (p *pace) next() time.Time {
	if p.waiting.Len() == 0 {
		return time.Time{}
	}
	return p.allowsAt()
}

func (p *pace) due(now time.Time) (classes []*class) {
	for p.waiting.Len() > 0 && p.spend(now) {
		if p.foremostWent = !p.foremostWent; p.foremostWent {
			foremost := slices.MinFunc(slices.Collect(p.waiting.Keys()), byPlace)
			p.cancel(foremost)
			classes = append(classes, foremost)
		} else {
			classes = append(classes, p.waiting.Pop())
		}
	}
	return classes
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
