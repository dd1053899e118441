package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// edit changes the record of the gang or run of a name, if it has one.
func (w *world) edit(name string, change func(*v1alpha1.RunRecordSpec)) {
	record := w.Record(w.key(name))
	for id, other := range w.records {
		if _, isGang := id.Gang(); !isGang && subject.Of(other).Subject.Name == name {
			record = other
		}
	}
	if record != nil {
		w.EditRecord(record, change)
	}
}

func (w *world) promote(name string) {
	w.serial++
	w.edit(name, func(spec *v1alpha1.RunRecordSpec) { spec.Promotion = int64(w.serial) })
}

func pausing(evict bool) func(*v1alpha1.RunRecordSpec) {
	return func(spec *v1alpha1.RunRecordSpec) { spec.Active, spec.Evict = new(false), evict }
}

func resuming(spec *v1alpha1.RunRecordSpec) { spec.Active = new(true) }

func TestLatestPromotionGoesFirstWithinItsPriority(t *testing.T) {
	for name, slots := range map[string]int{"for room": 0, "for slots": 1} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "{}", 1+7*slots)
			w.limit(8 - 7*slots)
			running := w.plain("running", 1, limited, priority(1))
			w.run()
			a, b, c, high := w.gang("a", 1, limited), w.gang("b", 1, limited), w.gang("c", 1, limited), w.gang("high", 1, limited, priority(1))
			w.run()
			w.promote("b")
			w.promote("c")
			w.run()
			for _, next := range slices.Concat(high, c, b, a) {
				w.end(running...)
				w.bound(1, next)
				running[0] = next
				w.Restart()
				w.run()
			}
		})
	}
}

func TestPromotedGangTakesOverTheHoldAtOnce(t *testing.T) {
	w, running, big := heldWorld(t, "", priority(0))
	rush := w.gang("rush", 2)
	w.run()
	w.promote("rush")
	w.run()
	w.says(rush[0], "is held for it")
	if room := w.status("rush").Gang.Reserved; len(room) != 1 || len(room[0].Nodes) != 2 || w.status("big").Gang.Reserved != nil {
		t.Errorf("the records have the room %v, and %v", room, w.status("big").Gang.Reserved)
	}
	w.end(running...)
	w.bound(2, rush...)
	w.bound(0, big...)
}

func TestPromotionDoesNotOpenTheRoomOfAHigherPriority(t *testing.T) {
	w, _, _ := heldWorld(t, "", priority(0))
	w.wait(time.Second)
	low := w.gang("low", 1, priority(-1))
	w.run()
	w.promote("low")
	w.bound(0, low...)
}

func TestPromotedRunGoesFirstInItsLineAndIntoHeldRoom(t *testing.T) {
	w := newWorld(t, "{}", 8)
	a, b, c := w.submit("a", queueing), w.submit("b", queueing), w.submit("c", queueing)
	w.promote("c")
	w.run()
	w.Restart()
	w.run()
	if first, second := c.recorded().QueuePosition, b.recorded().QueuePosition; first != 1 || second != 2 {
		t.Errorf("the positions are %d and %d", first, second)
	}
	a.succeed()
	w.bound(1, c.pod)

	w, _, _ = heldWorld(t, "", priority(0))
	kept := w.submit("kept", queueing)
	w.bound(0, kept.pod)
	w.promote("kept")
	w.bound(1, kept.pod)
}

func TestPromotionIsNoResume(t *testing.T) {
	for _, whileDown := range []bool{false, true} {
		w, _ := stuckGang(t, podgroup.ReadyPolicy{Timeout: time.Second, Backoff: twoToEight, Limit: -1})
		w.wait(time.Second)
		if w.promote("g"); whileDown {
			w.Restart()
		}
		w.run()
		if state := w.status("g").RequeueState; state == nil || state.RequeueAt == nil {
			t.Errorf("the backoff is now %+v", state)
		}
	}
}

func TestPausedGangGivesItsRoomBackAndKeepsItsPlace(t *testing.T) {
	for _, whileDown := range []bool{false, true} {
		w := newWorld(t, "{}", 2)
		old := w.gang("g", 2)
		w.wait(time.Minute)
		next, last := w.gang("next", 2), w.gang("over", 2)
		w.edit("g", pausing(false))
		w.bound(2, old...)
		if w.edit("g", pausing(true)); whileDown {
			w.Restart()
		}
		w.bound(2, next...)
		again := w.members("g", 2)
		w.Restart()
		w.run()
		w.says(again[0], "is parked")
		w.edit("g", resuming)
		w.run()
		w.end(next...)
		w.bound(2, again...)
		w.bound(0, last...)
	}
}

func TestRecoveryTimeoutOfAGangLeavesTheOtherToTheConfiguration(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.config.Ready = podgroup.ReadyPolicy{Timeout: time.Second, RecoveryTimeout: time.Minute, RecoveryAsked: true, Backoff: twoToEight, Limit: -1}
	gang := w.gang("g", 2)
	w.wait(time.Hour)
	w.Start(gang[0])
	w.Start(gang[1])
	w.Remove(gang[0])
	w.wait(59 * time.Second)
	w.bound(1, gang[1])
	w.wait(time.Second)
	w.bound(0, gang[1])
}
