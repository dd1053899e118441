package harness

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// Event is one change to a pod. Old is nil for a creation, and New for a deletion.
type Event struct {
	Old, New *v1.Pod
	At       time.Time
}

// Pod is the latest version that the event has.
func (e Event) Pod() *v1.Pod {
	if e.New != nil {
		return e.New
	}
	return e.Old
}

// IsBinding reports whether a scheduler gave the pod its node in this event.
func (e Event) IsBinding() bool {
	return e.Old != nil && e.New != nil && e.Old.Spec.NodeName == "" && e.New.Spec.NodeName != ""
}

// Life is what the watch has shown of one pod. A zero time has not come.
type Life struct {
	Pod                            *v1.Pod
	Created, Bound, Ended, Deleted time.Time
	// Rank is the place of its binding among all, from 1.
	Rank int
}

// History records the watch stream of all pods.
type History struct {
	mu          sync.Mutex
	lives       map[types.UID]*Life
	order       []types.UID
	bindings    int
	subscribers []func(Event)
}

// Watch starts a History that runs until ctx ends.
func (c *Cluster) Watch(ctx context.Context) (*History, error) {
	h := &History{lives: map[types.UID]*Life{}}
	return h, follow(ctx, coreinformers.NewPodInformer(c.Kube, metav1.NamespaceAll, 0, nil), func(old, pod *v1.Pod) {
		h.record(Event{Old: old, New: pod, At: time.Now()})
	})
}

// follow runs an informer, and calls back with nil for the side of a change on which the object does not exist.
func follow[T metav1.Object](ctx context.Context, informer cache.SharedInformer, changed func(old, current T)) error {
	var none T
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(oldObj, newObj any) {
			if old, current := oldObj.(T), newObj.(T); old.GetUID() == current.GetUID() {
				changed(old, current)
			} else {
				changed(old, none)
				changed(none, current)
			}
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			changed(obj.(T), none)
		},
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	starting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if !cache.WaitFor(starting, "", registration.HasSyncedChecker()) {
		return errors.New("the watch did not start")
	}
	return nil
}

func (h *History) record(e Event) {
	pod := e.Pod()
	h.mu.Lock()
	life := h.lives[pod.UID]
	if life == nil {
		life = &Life{Created: e.At}
		h.lives[pod.UID], h.order = life, append(h.order, pod.UID)
	}
	life.Pod = pod
	if life.Bound.IsZero() && pod.Spec.NodeName != "" {
		h.bindings++
		life.Bound, life.Rank = e.At, h.bindings
	}
	if life.Ended.IsZero() && (e.New == nil || Finished(pod)) {
		life.Ended = e.At
	}
	if e.New == nil {
		life.Deleted = e.At
	}
	subscribers := h.subscribers
	h.mu.Unlock()
	for _, subscriber := range subscribers {
		subscriber(e)
	}
}

// Subscribe has fn called for each later event, in order.
func (h *History) Subscribe(fn func(Event)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.subscribers = append(slices.Clone(h.subscribers), fn)
}

// Of is the life of a pod. Its Pod is nil if the watch has not shown it.
func (h *History) Of(uid types.UID) Life {
	h.mu.Lock()
	defer h.mu.Unlock()
	if life := h.lives[uid]; life != nil {
		return *life
	}
	return Life{}
}

// All lists every pod's life, in order of creation.
func (h *History) All() []Life {
	h.mu.Lock()
	defer h.mu.Unlock()
	lives := make([]Life, len(h.order))
	for i, uid := range h.order {
		lives[i] = *h.lives[uid]
	}
	return lives
}

// Bindings counts the pods that have had a node.
func (h *History) Bindings() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.bindings
}
