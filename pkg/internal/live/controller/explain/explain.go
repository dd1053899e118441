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
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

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
	// told holds the gangs that are gated.
	told map[podgroup.Key]*told
}

// NewWriter returns a Writer.
func NewWriter(c *client.Client, lister corelisters.PodLister, recorder announce.Recorder, a *admitter.Admitter) *Writer {
	w := &Writer{kube: c.Kube, lister: lister, recorder: recorder, admitter: a, told: map[podgroup.Key]*told{}}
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

// PodChanged has a pod told that waits on its own, or has joined a gang that waits.
func (w *Writer) PodChanged(pod *v1.Pod) {
	w.pods.AddAfter(keyOf(pod), loop.Coalesce/2)
}

// Nominate has a member's nomination written or cleared.
func (w *Writer) Nominate(pod *v1.Pod) {
	w.nominations.Add(keyOf(pod))
	w.note(pod, func(t *told) bool {
		t.unchecked = true
		return false
	})
}

func keyOf(pod *v1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

func (w *Writer) syncGang(_ context.Context, key podgroup.Key) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	gate := w.admitter.Gate(key)
	if gate.Reason == "" {
		delete(w.told, key)
		return nil
	}
	if w.told[key] == nil {
		w.told[key] = &told{}
	}
	due, again := w.told[key].next(w.admitter, key, gate, time.Now())
	for _, pod := range due {
		w.pods.Add(pod)
	}
	if again > 0 {
		w.gangs.AddAfter(key, again)
	}
	return nil
}

// note edits what is known of a pod's gang, if that is gated, and has it looked at if the edit says so.
func (w *Writer) note(pod *v1.Pod, edit func(*told) bool) {
	key, _ := subject.GangOf(pod)
	w.mu.Lock()
	defer w.mu.Unlock()
	if t := w.told[key]; t != nil && edit(t) {
		w.GangChanged(key)
	}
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
	w.note(pod, func(t *told) bool { return t.wrote(wait) })
	w.recorder.Warn(written, "Scheduling", reason.Wait{Reason: "FailedScheduling", Message: wait.Message})
	return nil
}
