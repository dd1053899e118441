package sim

import (
	"testing"
	"time"
)

// These tests are of gangs in which a limit matches only some members.

func TestGangGoesOnWithoutAMemberThatLosesItsSlotInAnAttempt(t *testing.T) {
	w := newWorld(t, "{}", 1)
	w.limit(1)
	blocker := w.plain("blocker", 1, grace(30))
	w.bound(1, blocker...)
	w.bound(0, w.gang("g", 1, limited, priority(1))...)
	w.limit(0)
	unlimited := w.members("g", 1, priority(1))
	w.wait(35 * time.Second)
	w.bound(1, unlimited...)
}

func TestGangIsPlannedThoughTheMemberThatLastAskedHasNoSlot(t *testing.T) {
	w := newWorld(t, "{}", 1)
	w.limit(1)
	blocker := w.plain("blocker", 1)
	w.bound(1, blocker...)
	w.bound(0, w.gang("g", 1, limited)...)
	unlimited := w.members("g", 1)
	w.limit(0)
	w.wait(time.Minute)
	w.end(blocker...)
	w.wait(5 * time.Second)
	w.bound(1, unlimited...)
}

func TestMemberThatNeedsNoSlotAsksForThoseThatItsGangLeftUnused(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.limit(1)
	w.group("g", 2)
	members := append(w.members("g", 1), w.members("g", 1, limited)...)
	w.Skip(time.Minute)
	w.bound(2, members...)
}

func TestMemberThatNeedsNoSlotCompletesNoQuorumAboveALoweredLimit(t *testing.T) {
	w := newWorld(t, "{}", 3)
	w.limit(2)
	w.group("g", 3)
	members := append(w.members("g", 2, limited), w.members("g", 1)...)
	for len(w.InPermit()) < 2 {
		w.do(w.Pending()[0])
	}
	w.limit(1)
	w.wait(time.Minute)
	w.bound(0, members...)
	if failed := w.status("g").Gang.FailedAttempts; failed > 0 {
		t.Errorf("the limit has cost the gang %d failed attempts", failed)
	}
	w.limit(2)
	w.bound(3, members...)
}
