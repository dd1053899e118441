package sim

import (
	"math"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
)

// stuckGang is a world with one admitted gang, g, that is never ready.
func stuckGang(t tester, policy podgroup.ReadyPolicy) (*world, []types.UID) {
	w := newWorld(t, "{}", 2)
	w.config.Ready, w.config.Ready.Asked = policy, true
	gang := w.gang("g", 2)
	w.bound(2, gang...)
	return w, gang
}

var twoToEight = backoff.Exponential{Base: 2 * time.Second, Max: 8 * time.Second}

func TestEachAttemptIsCountedOnceWheneverTheSchedulerCrashes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keepPlace := rapid.Bool().Draw(t, "keepPlace")
		w, gang := stuckGang(t, podgroup.ReadyPolicy{Timeout: 30 * time.Second, Backoff: twoToEight, Limit: 4, KeepPlace: keepPlace})
		// The crash comes after any amount of the work that is due.
		wait := func(d time.Duration) {
			w.Skip(d)
			for steps := rapid.IntRange(-3, 3).Draw(t, "steps before the crash"); steps >= 0; steps-- {
				if steps == 0 {
					w.Restart()
				} else if pending := w.Pending(); len(pending) > 0 {
					w.do(pending[0])
				}
			}
			w.run()
		}
		for n, gap := range []time.Duration{2, 4, 8, 8, 0} {
			wait(29 * time.Second)
			w.bound(2, gang...)
			wait(time.Second)
			w.bound(0, gang...)
			gang = w.members("g", 2)
			if gap == 0 {
				break
			}
			status := w.status("g")
			delay, place := status.RequeueState.RequeueAt.Sub(w.Now()), status.RequeueState.RequeueAt.Time
			if keepPlace {
				place = Epoch
			}
			if int(status.RequeueState.Count) != n+1 || delay < gap*time.Second || delay >= gap*1010*time.Millisecond || !status.QueueTimestamp.Time.Equal(place) {
				t.Fatalf("requeue %d has count %d, waits %v, and has the timestamp %v", n+1, status.RequeueState.Count, delay, status.QueueTimestamp)
			}
			wait(gap*time.Second - time.Millisecond)
			w.bound(0, gang...)
			wait(time.Second + time.Millisecond)
		}
		wait(time.Hour)
		w.bound(0, gang...)
		if status := w.status("g"); status.Phase != v1alpha1.PhaseParked {
			t.Fatalf("past the limit the gang is %+v", status)
		}
	})
}

func TestRequeueCountOfAnySizeWaitsTheMaximum(t *testing.T) {
	for _, count := range []int32{100, math.MaxInt32} {
		w, _ := stuckGang(t, podgroup.ReadyPolicy{Timeout: time.Second, Backoff: twoToEight, Limit: -1})
		w.Record(podgroup.Key{Name: "g"}).Status.RequeueState = &v1alpha1.RequeueState{Count: count}
		w.Restart()
		w.wait(time.Second)
		if delay := w.status("g").RequeueState.RequeueAt.Sub(w.Now()); delay.Truncate(time.Second) != 8*time.Second {
			t.Errorf("after %d requeues the wait is %v", count, delay)
		}
	}
}

func TestVictimCountsAsSucceededOnlyIfItWasDoneBeforeItsDeletion(t *testing.T) {
	for deleted, want := range map[*metav1.Time]int{nil: 1, {}: 0} {
		w, gang := stuckGang(t, podgroup.ReadyPolicy{Timeout: time.Second, Limit: -1})
		w.Skip(time.Second)
		w.Remove(gang[1])
		replacement := w.members("g", 1)
		w.Edit(gang[0], func(pod *v1.Pod) { pod.DeletionTimestamp, pod.Status.Phase = deleted, v1.PodSucceeded })
		w.bound(want, replacement...)
	}
}

func TestReplacementIsNotEvictedAloneForThePodsOfAnEarlierPodGroup(t *testing.T) {
	w := newWorld(t, "{}", 4)
	old, foreign := w.gang("g", 3, ownedBy("Job", "j")), w.members("g", 1, ownedBy("Job", "other"))
	w.wait(time.Second)
	w.DeleteGang(podgroup.Key{Name: "g"})
	w.config.Ready = podgroup.ReadyPolicy{Timeout: 30 * time.Second, Backoff: twoToEight, Limit: -1}
	w.group("g", 3)
	w.Remove(old[0])
	replacement := w.members("g", 1, ownedBy("Job", "j"))
	w.bound(1, replacement...)
	w.Start(replacement[0])

	w.wait(30 * time.Second)
	w.bound(0, old[1], old[2], replacement[0])
	w.bound(1, foreign...)
	if got := w.status("g").Message; !strings.Contains(got, "pod g-002 on node n0") {
		t.Errorf("the record blames no stuck pod: %s", got)
	}
}

func TestReadinessTimeoutRunsFromTheFirstBinding(t *testing.T) {
	w := newWorld(t, "{podsReady: {timeout: 10s}}", 2)
	gang := w.gang("g", 2, ownedBy("Job", "j"))
	for len(w.pending(Bind)) < 2 {
		w.do(Work{Kind: Cycle})
	}
	w.Skip(30 * time.Second)
	w.wait(9 * time.Second)
	w.bound(2, gang...)
	w.wait(2 * time.Second)
	w.bound(0, gang...)
}

func TestBindingsThatShowLateCountOneRequeue(t *testing.T) {
	w := newWorld(t, "{podsReady: {timeout: 10s}}")
	gang := w.gang("g", 3, ownedBy("Job", "j"))
	w.wait(time.Minute)
	for _, uid := range gang {
		w.Edit(uid, func(pod *v1.Pod) {
			pod.Spec.NodeName = "unheard-of"
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(Epoch)}}
		})
		w.wait(time.Millisecond)
	}
	if w.wait(11 * time.Second); w.status("g").RequeueState.Count != 1 {
		t.Errorf("it has %+v", w.status("g").RequeueState)
	}
}
