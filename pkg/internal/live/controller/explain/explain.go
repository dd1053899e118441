// Package explain tells the pods that Muster gates why they wait, by condition and Event, and nominates the
// members of a gang that has preempted.
package explain

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/announce"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// pausePerPod spaces out the rewrites of a gang's message, so that new numbers cost at most 10 pods a second.
const pausePerPod = 100 * time.Millisecond

// Writer writes only what differs from a pod's condition.
type Writer struct {
	kube     kubernetes.Interface
	lister   corelisters.PodLister
	recorder announce.Recorder
	admitter *admitter.Admitter
	gangs    *loop.Loop[podgroup.Key]
	// nominations do not wait, since a victim may be gone in a moment.
	pods, nominations *loop.Loop[types.NamespacedName]

	mu sync.Mutex
	// quietUntil is when each gated gang's numbers may next be rewritten.
	quietUntil map[podgroup.Key]time.Time
}

// NewWriter returns a Writer.
func NewWriter(c *client.Client, lister corelisters.PodLister, recorder announce.Recorder, a *admitter.Admitter) *Writer {
	w := &Writer{kube: c.Kube, lister: lister, recorder: recorder, admitter: a, quietUntil: map[podgroup.Key]time.Time{}}
	w.gangs, w.pods = loop.New("gang conditions", w.syncGang), loop.New("pod conditions", w.syncPod).After(c.Bindings)
	w.nominations = loop.New("nominations", w.syncPod)
	return w
}

// Start begins to write.
func (w *Writer) Start(ctx context.Context) {
	w.gangs.Start(ctx, 1)
	w.pods.Start(ctx, 4)
	w.nominations.Start(ctx, 8)
}

// GangChanged has a gang's waiting members told.
func (w *Writer) GangChanged(key podgroup.Key) { w.gangs.AddAfter(key, loop.Coalesce/2) }

// PodChanged has a pod told that waits on its own.
func (w *Writer) PodChanged(pod *v1.Pod) {
	w.pods.AddAfter(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, loop.Coalesce/2)
}

// Nominate has a member's nomination written or cleared.
func (w *Writer) Nominate(pod *v1.Pod) {
	w.nominations.Add(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
}

func (w *Writer) syncGang(_ context.Context, key podgroup.Key) error {
	pods, wait := w.admitter.GatedMembers(key)
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(pods) == 0 {
		delete(w.quietUntil, key)
		return nil
	}
	quiet := w.quietUntil[key].Sub(now)
	for _, pod := range pods {
		told := podstate.Told(pod)
		nominated, _ := w.admitter.Nomination(pod)
		switch stale := pod.Status.NominatedNodeName != nominated; {
		case told.Says(wait) && !stale:
		case told.Reason == wait.Reason && quiet > 0 && !stale:
			w.gangs.AddAfter(key, quiet)
		default:
			w.pods.Add(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
			if told.Reason == wait.Reason {
				w.quietUntil[key] = now.Add(time.Duration(len(pods)) * pausePerPod)
			}
		}
	}
	return nil
}

func (w *Writer) syncPod(ctx context.Context, key types.NamespacedName) error {
	pod, err := w.lister.Pods(key.Namespace).Get(key.Name)
	if err != nil || !podstate.Waiting(pod) {
		return client.IgnoreNotFound(err)
	}
	wait := w.admitter.Why(pod.UID)
	nominated, _ := w.admitter.Nomination(pod)
	if wait.Reason == "" || podstate.Told(pod).Says(wait) && pod.Status.NominatedNodeName == nominated {
		return nil
	}
	written, err := client.SetPodCondition(ctx, w.kube, pod, v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: wait.Reason, Message: wait.Message}, nominated)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	w.recorder.Warn(written, "Scheduling", reason.Wait{Reason: "FailedScheduling", Message: wait.Message})
	return nil
}
