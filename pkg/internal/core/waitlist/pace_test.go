package waitlist

import (
	"testing"
	"time"
)

func TestPaceLeavesMostOfTheTimeToOthers(t *testing.T) {
	for took, want := range map[time.Duration]struct{ atOnce, inASecond int }{
		0: {10, 20}, 20 * time.Millisecond: {1, 13}, 100 * time.Millisecond: {1, 3}, time.Minute: {1, 1},
	} {
		p, start, gone := pace{every: 100 * time.Millisecond}, time.Unix(1000, 0), 0
		for range 30 {
			if p.ask(&class{refusal: Refusal{Took: took}}, start) {
				gone++
			}
		}
		if gone != want.atOnce {
			t.Errorf("of plans that take %v, %d go at once, want %d", took, gone, want.atOnce)
		}
		for now := p.next(); !now.After(start.Add(time.Second)); now = p.next() {
			gone += len(p.due(now))
		}
		if gone != want.inASecond {
			t.Errorf("of plans that take %v, %d go in a second, want %d", took, gone, want.inASecond)
		}
	}
}
