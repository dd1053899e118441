package podgroup

import (
	"math"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// stuckGang is a world with one admitted gang, g, that is never ready.
func stuckGang(t *testing.T, policy ReadyPolicy) *world {
	w := newWorld(t.Fatalf, 2)
	w.ready = policy
	w.group("g", 2)
	w.add("g", 2)
	w.run()
	return w
}

// evict stores the record, and deletes the pods that the Manager then hands out.
func (w *world) evict() int {
	w.Stored(subject.ID{Subject: w.specs["g"].Subject}, &w.record("g").Status)
	evicted := 0
	for _, eviction := range w.Drain().Evict {
		for _, pod := range eviction.Pods {
			w.remove(pod.UID)
			evicted++
		}
	}
	return evicted
}

func TestEachAttemptIsCountedOnceWheneverTheSchedulerCrashes(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		keepPlace := rapid.Bool().Draw(r, "keepPlace")
		w := stuckGang(t, ReadyPolicy{Timeout: 30 * time.Second, Backoff: backoff.Exponential{Base: 2 * time.Second, Max: 8 * time.Second}, Limit: 4, Asked: true, KeepPlace: keepPlace})
		w.fatalf = r.Fatalf
		created := w.now
		wait := func(d time.Duration) {
			if rapid.Bool().Draw(r, "crash") {
				w.crash()
			}
			w.wait(d)
			w.run()
		}
		for n, gap := range []time.Duration{2, 4, 8, 8, 0} {
			wait(29 * time.Second)
			if w.evict() > 0 {
				r.Fatalf("attempt %d was evicted early", n+1)
			}
			wait(time.Second)
			wait(0)
			if evicted := w.evict(); evicted != 2 {
				r.Fatalf("attempt %d lost %d pods", n+1, evicted)
			}
			w.add("g", 2)
			status := w.record("g").Status
			if gap == 0 {
				break
			}
			delay, place := status.RequeueState.RequeueAt.Sub(w.now), status.RequeueState.RequeueAt.Time
			if keepPlace {
				place = created
			}
			if int(status.RequeueState.Count) != n+1 || delay < gap*time.Second || delay >= gap*1010*time.Millisecond || !status.QueueTimestamp.Time.Equal(place) {
				r.Fatalf("requeue %d has count %d, waits %v, and has the timestamp %v", n+1, status.RequeueState.Count, delay, status.QueueTimestamp)
			}
			wait(delay - time.Millisecond)
			if len(w.where("g", isAlive)) > 0 {
				r.Fatalf("requeue %d did not wait", n+1)
			}
			wait(time.Second)
			w.now = w.now.Truncate(time.Microsecond)
		}
		wait(time.Hour)
		if w.record("g").Status.Phase != v1alpha1.PhaseParked || len(w.where("g", isAlive)) > 0 {
			r.Fatalf("past the limit the gang is %+v", w.record("g").Status)
		}
	})
}

func TestRequeueCountOfAnySizeWaitsTheMaximum(t *testing.T) {
	for _, count := range []int32{100, math.MaxInt32} {
		w := stuckGang(t, ReadyPolicy{Timeout: time.Second, Backoff: backoff.Exponential{Base: 2 * time.Second, Max: 8 * time.Second}, Limit: -1, Asked: true})
		w.gangs[Key{Name: "g"}].requeue.count = count
		w.wait(time.Second)
		if delay := w.record("g").Status.RequeueState.RequeueAt.Sub(w.now); delay.Truncate(time.Second) != 8*time.Second {
			t.Errorf("after %d requeues the wait is %v", count, delay)
		}
	}
}

func TestVictimCountsAsSucceededOnlyIfItWasDoneBeforeItsDeletion(t *testing.T) {
	for deleted, wantAlive := range map[*metav1.Time]int{nil: 1, {}: 0} {
		w := stuckGang(t, ReadyPolicy{Timeout: time.Second, Limit: -1, Asked: true})
		w.wait(time.Second)
		first := w.where("g", isAlive)[0]
		w.remove(w.where("g", isAlive)[1])
		w.add("g", 1)
		w.pods[first].DeletionTimestamp = deleted
		w.finish(first, v1.PodSucceeded)
		w.run()
		if len(w.where("g", isAlive)) != wantAlive {
			t.Errorf("deleted at %v: %v are alive, want %d", deleted, w.where("g", isAlive), wantAlive)
		}
	}
}
