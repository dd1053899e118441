package podgroup

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

func pick(t *rapid.T, uids []types.UID) types.UID {
	if len(uids) == 0 {
		t.Skip()
	}
	return rapid.SampledFrom(uids).Draw(t, "pod")
}

// anyEvent is everything that can happen to gangs, in any order.
func anyEvent(w *world) map[string]func(*rapid.T) {
	gang := rapid.SampledFrom([]string{"a", "b", "c"})
	cycle := func(t *rapid.T) {
		for range rapid.IntRange(1, 4).Draw(t, "cycles") {
			if len(w.queue) > 0 {
				w.cycle()
			}
		}
	}
	return map[string]func(*rapid.T){
		"group": func(t *rapid.T) { w.group(gang.Draw(t, "gang"), rapid.IntRange(1, 4).Draw(t, "minMember")) },
		"ungroup": func(t *rapid.T) {
			name := gang.Draw(t, "gang")
			delete(w.specs, name)
			w.DeleteSpec(Key{Name: name}, w.now)
			w.collect()
		},
		"add":    func(t *rapid.T) { w.add(gang.Draw(t, "gang"), rapid.IntRange(1, 3).Draw(t, "pods")) },
		"delete": func(t *rapid.T) { w.remove(pick(t, slices.Sorted(maps.Keys(w.pods)))) },
		"finish": func(t *rapid.T) {
			w.finish(pick(t, w.where("", isAlive)), rapid.SampledFrom([]v1.PodPhase{v1.PodSucceeded, v1.PodFailed}).Draw(t, "phase"))
		},
		"cycle": cycle, "cycle again": cycle,
		"bind":          func(t *rapid.T) { w.bind(pick(t, sets.List(w.released))) },
		"binding fails": func(t *rapid.T) { w.unreserve(pick(t, sets.List(w.released))) },
		"unreserve":     func(t *rapid.T) { w.unreserve(pick(t, sets.List(w.turnedAway))) },
		"wait":          func(t *rapid.T) { w.wait(time.Duration(rapid.IntRange(1, 70).Draw(t, "seconds")) * time.Second) },
		"crash":         func(*rapid.T) { w.crash() },
	}
}

func TestAnyOrderOfEventsStartsEveryGangThatFitsAndLeaksNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t.Fatalf, rapid.IntRange(1, 6).Draw(t, "slots"))
		w.blind = rapid.Bool().Draw(t, "blind")
		t.Repeat(anyEvent(w))
		w.rest()

		if len(w.inPermit) > 0 {
			t.Fatalf("%v hold nodes at rest", w.inPermit)
		}
		for name, spec := range w.specs {
			waiting := w.where(name, podstate.Waiting)
			if len(waiting) >= spec.MinMember && w.free() >= spec.MinMember {
				t.Fatalf("gang %s waits beside %d free slots: %+v", name, w.free(), w.gangs[Key{Name: name}])
			}
			if len(waiting) > 0 && w.StateOf(Key{Name: name}) != Admitted && w.Why(waiting[0]).Message == "" {
				t.Fatalf("gang %s waits without a word", name)
			}
		}
		for uid := range w.pods {
			w.remove(uid)
		}
		for name := range w.specs {
			w.DeleteSpec(Key{Name: name}, w.now)
		}
		if w.Size() != 0 || !w.NextAlarm().IsZero() {
			t.Fatalf("%d entries and an alarm at %v are left", w.Size(), w.NextAlarm())
		}
	})
}

func TestTimestampIsRenewedOnlyByFailingAsAUnit(t *testing.T) {
	w := newWorld(t.Fatalf, 1)
	created := w.now
	w.group("g", 2)
	w.add("g", 1)
	w.wait(time.Minute)
	w.add("g", 1)
	w.run()
	if got := w.record("g").Status.QueueTimestamp.Time; !got.Equal(created) {
		t.Fatalf("waiting moved the timestamp from %v to %v", created, got)
	}

	w.blind = true
	for _, backoff := range []time.Duration{1, 2, 4, 4} {
		w.crash()
		w.run()
		want := w.now.Add(backoff * time.Second)
		w.crash()
		w.run()
		if got := w.record("g").Status.QueueTimestamp.Time; !got.Equal(want) || w.cycles > 0 {
			t.Fatalf("after a crash the timestamp is %v, want %v; %d cycles ran in the backoff", got, want, w.cycles)
		}
		w.wait(backoff * time.Second)
	}
}

func TestOneDeadlineRollsTheWholeAttemptBack(t *testing.T) {
	w := newWorld(t.Fatalf, 3)
	w.group("g", 3)
	w.add("g", 3)
	w.cycle()
	w.wait(59 * time.Second)
	w.cycle()
	w.wait(time.Second)
	if len(w.turnedAway) != 2 || len(w.holders) > 0 || w.StateOf(Key{Name: "g"}) != BackingOff {
		t.Fatalf("turned away %v, with %d holds left, in state %v", w.turnedAway, len(w.holders), w.StateOf(Key{Name: "g"}))
	}
}

func TestRoomWakesOneGangOfAClassAtATime(t *testing.T) {
	w := newWorld(t.Fatalf, 2)
	for i := range 50 {
		w.group(fmt.Sprint("g", i), 2)
		w.add(fmt.Sprint("g", i), 2)
		w.wait(time.Second)
	}
	w.run()
	w.cycles = 0
	for _, uid := range w.where("g0", isAlive) {
		w.finish(uid, v1.PodSucceeded)
	}
	w.run()
	if len(w.where("g1", isAlive)) != 2 || w.cycles != 3 {
		t.Fatalf("%v run after %d cycles, want g1 after its own 2 and one to find the room gone", w.where("", isAlive), w.cycles)
	}
}

func TestLongLineGetsNewNumbersRarelyAndInTheEnd(t *testing.T) {
	w := newWorld(t.Fatalf, 0)
	const gangs = 50
	for i := range gangs {
		w.group(fmt.Sprint("g", i), 2)
		w.add(fmt.Sprint("g", i), 2)
		w.wait(time.Second)
	}
	w.run()
	first, last := Key{Name: "g0"}, Key{Name: fmt.Sprint("g", gangs-1)}
	says := func(key Key) string { return w.gangs[key].why().Message }
	told := sets.New(says(last))
	for second := range 2 * gangs {
		w.Refuse(first, w.gangs[first].line.class, Refusal{Shortfall: shortOf(100 + second)}, nil, w.now)
		w.wait(time.Second)
		if !strings.HasSuffix(says(first), fmt.Sprint("needs ", 100+second)) {
			t.Fatalf("the gang that was planned says %q", says(first))
		}
		told.Insert(says(last))
	}
	w.rest()
	if len(told) != 4 || !strings.HasSuffix(says(last), "needs 199") {
		t.Fatalf("the last gang said %q, and in the end %q", sets.List(told), says(last))
	}
}

func TestGangYieldsRoomThatCameAfterItLeftTheQueue(t *testing.T) {
	w := newWorld(t.Fatalf, 0)
	w.group("old", 1)
	w.add("old", 1)
	w.run()
	w.wait(time.Second)
	w.group("young", 1)
	w.add("young", 1)
	w.NextCycle()
	w.slots = 1
	w.roomChanged(capacity.NodeChanged)
	if turn := w.Turn(Key{Name: "young"}, w.where("young", podstate.Waiting)[0], w.now); turn.Action != Park {
		t.Fatalf("the younger gang's turn is %+v", turn)
	}
}

func TestAnotherMemberPlansWhenTheWokenOneIsDeleted(t *testing.T) {
	w := newWorld(t.Fatalf, 0)
	w.group("g", 1)
	w.add("g", 1)
	w.run()
	w.add("g", 1)
	w.run()
	w.slots = 1
	w.add("g", 1)
	w.remove(w.gangs[Key{Name: "g"}].scout.pod.UID)
	w.run()
	if len(w.where("g", isAlive)) != 1 {
		t.Fatal("the gang was not woken")
	}
}

func TestEveryFeasibleGangStartsUnderAStreamOfSmallOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const longestRun, reserveAfter = 5, 3
		w := newWorld(t.Fatalf, rapid.IntRange(2, 5).Draw(t, "slots"))
		w.config.ReserveAfter, w.config.ReserveFor = reserveAfter*time.Second, time.Minute
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		sizes := rapid.SliceOfN(rapid.IntRange(2, w.slots+1), 1, 3).Draw(t, "sizes")
		ends, started := map[types.UID]int{}, sets.New[string]()
		for second := range 3 + reserveAfter + (len(sizes)+2)*(longestRun+1) {
			for len(w.where("", func(pod *v1.Pod) bool { return podstate.Waiting(pod) && pod.Name[0] == 's' })) < w.slots {
				name := fmt.Sprint("small", w.serial)
				w.group(name, 1)
				w.add(name, 1)
			}
			for i, size := range sizes {
				if second == 2 {
					w.group(fmt.Sprint("big", i), size)
					w.add(fmt.Sprint("big", i), size)
				}
			}
			if random.IntN(10) == 0 {
				w.crash()
			}
			w.run()
			for _, uid := range w.where("", isAlive) {
				started.Insert(keyOf(w.pods[uid]).Name)
				if ends[uid] == 0 {
					ends[uid] = second + 1 + random.IntN(longestRun)
				} else if ends[uid] <= second {
					w.remove(uid)
					w.run()
				}
			}
			w.wait(time.Second)
		}
		for i, size := range sizes {
			if started.Has(fmt.Sprint("big", i)) != (size <= w.slots) {
				t.Fatalf("gang %d of %v on %d slots: started is %t", i, sizes, w.slots, size > w.slots)
			}
		}
	})
}

func TestReplacementUsesTheRoomKeptOnItsOwnNode(t *testing.T) {
	for _, node := range []string{"a", "b", "c"} {
		w := newWorld(t.Fatalf, 1)
		w.group("g", 4)
		w.add("g", 1)
		w.bind(w.where("g", podstate.Waiting)[0])
		one := capacity.Resources{v1.ResourcePods: 1}
		w.KeepRoom(Key{Name: "g"}, capacity.Assignments{"1": {Node: "a", Requests: one}, "2": {Node: "b", Requests: one}, "3": {Node: "c", Requests: one}}, nil, 0, w.now)
		w.add("g", 1)
		w.Permit(Key{Name: "g"}, w.where("g", podstate.Waiting)[0], node, nil, w.now)
		if held, _ := w.HeldFrom(&v1.Pod{}, false); len(held) != 2 || held[node].For != "" {
			t.Errorf("with a replacement on %s, room is kept on %v", node, slices.Sorted(maps.Keys(held)))
		}
	}
}
