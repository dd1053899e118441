package sim

import (
	"cmp"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// asking lists the pods that say Unschedulable, once the scheduler's writer has told each what it waits for.
func (w *world) asking(test func(*v1.Pod) bool) []*v1.Pod {
	return w.where("", func(pod *v1.Pod) bool {
		return podstate.Waiting(pod) && test(pod) && cmp.Or(w.Admitter().Why(pod.UID), podstate.Told(pod)).Reason == v1alpha1.ReasonUnschedulable
	})
}

// askForNodes fails unless exactly n of the pods do.
func (w *world) askForNodes(n int, uids ...types.UID) {
	w.t.Helper()
	w.run()
	if got := len(w.asking(func(pod *v1.Pod) bool { return slices.Contains(uids, pod.UID) })); got != n {
		w.t.Fatalf("%d of %v say Unschedulable, want %d:\n%s", got, uids, n, w.describe())
	}
}

func TestNoMorePodsAskForNodesThanTheLimitHasFreeSlots(t *testing.T) {
	w := newWorld(t, "{}", 0)
	w.limit(5)
	pods := w.plain("big", 100, limited)
	w.askForNodes(5, pods...)
	w.askForNodes(5, pods[:5]...)
	w.says(pods[5], "those that wait for a node count too")

	small := w.plain("small", 2, limited, gpus(0))
	w.bound(2, small...)
	w.askForNodes(3, pods...)
	w.end(small[0])
	w.askForNodes(4, pods...)
	w.Remove(pods[0])
	w.askForNodes(4, pods...)
	w.limit(2)
	w.askForNodes(1, pods...)
	w.Restart()
	w.askForNodes(1, pods...)

	w.SetNode(nodeOf("bought", 8))
	w.bound(1, pods...)
	w.askForNodes(0, pods...)
}

func TestPodThatMayNotAskForANodeStillTakesOneThatComes(t *testing.T) {
	w := newWorld(t, "{}", 0)
	w.limit(1)
	huge, small := w.plain("huge", 1, limited, gpus(64)), w.plain("small", 1, limited)
	w.askForNodes(0, small...)
	w.SetNode(nodeOf("new", 8))
	w.bound(1, small...)
	w.askForNodes(0, huge...)
}

func TestOnlyTheRunsThatCouldStartAskForNodes(t *testing.T) {
	w := newWorld(t, "{}", 0)
	a, b := w.submit("a", queueing), w.submit("b", queueing)
	first := []types.UID{a.pod, a.task(), a.task()}
	w.askForNodes(3, first...)
	w.askForNodes(0, b.pod)
	a.abort()
	w.askForNodes(1, b.pod)
}

func TestGangAsksForNodesWithItsWholeQuorumOrNotAtAll(t *testing.T) {
	w := newWorld(t, "{}", 0)
	w.limit(5)
	a, b := w.gang("a", 3, limited), w.gang("b", 3, limited, gpus(2))
	w.askForNodes(3, a...)
	w.askForNodes(0, b...)
	a = append(a, w.members("a", 4, limited)...)
	w.askForNodes(5, slices.Concat(a, b)...)
	for _, uid := range a {
		w.Remove(uid)
	}
	w.askForNodes(3, b...)
}

func TestGangThatDoesNotComeForItsSlotsGivesThemBack(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.limit(2)
	members := w.gang("g", 2, limited)
	// Another plugin gates them.
	for _, uid := range members {
		w.dequeue(uid)
	}
	others := w.plain("other", 2, limited)
	w.wait(4 * time.Second)
	w.bound(0, others...)
	w.wait(time.Second)
	w.bound(2, others...)

	w.enqueue(members[0])
	w.says(members[1], "waits for 2 slots")
	w.end(others...)
	w.bound(2, members...)
}

func TestPodThatNoNodeCouldFitSilencesTheOthersOnlyForAWhile(t *testing.T) {
	w := newWorld(t, "{}", 0)
	w.limit(1)
	huge, small := w.plain("huge", 1, limited, gpus(64)), w.plain("small", 1, limited)
	w.wait(14 * time.Minute)
	w.askForNodes(1, huge...)
	w.wait(time.Minute)
	w.askForNodes(0, huge...)
	w.askForNodes(1, small...)
	w.wait(time.Hour)
	w.askForNodes(1, slices.Concat(huge, small)...)
	w.askForNodes(1, w.plain("new", 1, limited)...)
}

func TestPodThatLacksANodeIsWokenThoughItsEditCameEarly(t *testing.T) {
	w := newWorld(t, "{}", 0)
	w.limit(1)
	uid := w.plain("p", 1, limited)[0]
	w.run()
	// kube-scheduler's handler sees the edit first, and queues the pod again.
	pod := w.pods[uid].DeepCopy()
	pod.ResourceVersion, pod.Annotations, w.pods[uid] = w.nextVersion(), map[string]string{"x": "y"}, pod
	w.enqueue(uid)
	w.admitter.Step(admission.PodChanged{Pod: pod})
	w.SetNode(nodeOf("new", 8))
	w.bound(1, uid)
}
