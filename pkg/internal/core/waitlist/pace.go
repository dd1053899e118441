package waitlist

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// burst is how many classes a pace lets go at once after a quiet time.
const burst = 10

// A pace lets plans take one part in timeShare of the time, after the first for burstTime. A plan counts for at most longestPlan.
const timeShare, burstTime, longestPlan = 4, 5 * time.Millisecond, time.Second

// pace bounds what all classes together spend on one purpose, however many they are. Of those that must wait, the first in the
// scheduling queue and the one that asked first go in turn, so that neither a backlog nor its front keeps the rest waiting.
type pace struct {
	every time.Duration
	// paidUntil is how far ahead of the clock the spending has run in number, and restsUntil in time.
	paidUntil, restsUntil time.Time
	waiting               alarm.Set[*class]
	// foremostWent says whose turn was the last.
	foremostWent bool
}

// ask reports whether a class may go now. If not, due returns it later.
func (p *pace) ask(c *class, now time.Time) bool {
	if p.waiting.Len() == 0 && !now.Before(p.allowsAt()) {
		p.spend(c, now)
		return true
	}
	if !p.waiting.Has(c) {
		p.waiting.Set(c, now)
	}
	return false
}

func (p *pace) cancel(c *class) { p.waiting.Set(c, time.Time{}) }

func (p *pace) allowsAt() time.Time {
	return alarm.Latest(p.paidUntil.Add(-(burst-1)*p.every), p.restsUntil.Add(-timeShare*burstTime))
}

// spend takes a class's next plan to be as long as its last.
func (p *pace) spend(c *class, now time.Time) {
	p.paidUntil = alarm.Latest(p.paidUntil, now).Add(p.every)
	p.restsUntil = alarm.Latest(p.restsUntil, now).Add(timeShare * min(c.refusal.Took, longestPlan))
}

// next is when due has a class to return, or zero.
func (p *pace) next() time.Time {
	if p.waiting.Len() == 0 {
		return time.Time{}
	}
	return p.allowsAt()
}

func (p *pace) due(now time.Time) (classes []*class) {
	for p.waiting.Len() > 0 && !now.Before(p.allowsAt()) {
		var c *class
		if p.foremostWent = !p.foremostWent; p.foremostWent {
			c = slices.MinFunc(slices.Collect(p.waiting.Keys()), byPlace)
			p.cancel(c)
		} else {
			c = p.waiting.Pop()
		}
		p.spend(c, now)
		classes = append(classes, c)
	}
	return classes
}
