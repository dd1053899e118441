package harness

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// lag is how long before a binding another event may have happened, and still be unknown to the scheduler.
const lag = time.Second

// whole checks P1. A reservation is not in the stream, but its consequence is: when a gang's first member binds, a
// quorum exists, and binds too, except for members that are deleted meanwhile.
type whole struct {
	gangs map[types.NamespacedName]*watchedGang
}

type watchedGang struct {
	// minMember is the least that the PodGroup has had, since its stream is not ordered with the pods'.
	minMember      int
	excused        bool
	waiting, alive map[types.UID]*v1.Pod
	succeeded      map[types.UID]int
	// lost holds when unbound members went away, and emptied when the last live member did.
	lost     []time.Time
	emptied  time.Time
	born     map[types.UID]time.Time
	attempts []*watchedAttempt
}

type watchedAttempt struct {
	at time.Time
	// existed, bound and lost count members; credit counts those that succeeded before.
	existed, bound, lost, credit int
	first                        string
}

func newWhole() *whole { return &whole{gangs: map[types.NamespacedName]*watchedGang{}} }

func (w *whole) gang(namespace, name string) *watchedGang {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if w.gangs[key] == nil {
		w.gangs[key] = &watchedGang{
			waiting: map[types.UID]*v1.Pod{}, alive: map[types.UID]*v1.Pod{}, succeeded: map[types.UID]int{}, born: map[types.UID]time.Time{},
		}
	}
	return w.gangs[key]
}

func (w *whole) podGroup(group *pgv1alpha1.PodGroup, deleted bool) {
	g := w.gang(group.Namespace, group.Name)
	if size := int(group.Spec.MinMember); g.minMember == 0 || size > 0 && size < g.minMember {
		g.minMember = size
	}
	if deleted {
		clear(g.succeeded)
	}
}

func ownerOf(pod *v1.Pod) types.UID {
	if ref := metav1.GetControllerOf(pod); ref != nil {
		return ref.UID
	}
	return ""
}

func (w *whole) pod(e Event) {
	pod := e.Pod()
	name := pod.Labels[pgv1alpha1.PodGroupLabel]
	if name == "" {
		return
	}
	g := w.gang(pod.Namespace, name)
	if e.Old == nil {
		g.born[pod.UID] = e.At
	}
	if e.IsBinding() {
		g.bind(e)
	}
	if e.New != nil && pod.Status.Phase == v1.PodSucceeded && (e.Old == nil || !Finished(e.Old)) {
		g.succeeded[ownerOf(pod)]++
	}
	wasWaiting, wasAlive := g.waiting[pod.UID] != nil, g.alive[pod.UID] != nil
	delete(g.waiting, pod.UID)
	delete(g.alive, pod.UID)
	live := e.New != nil && pod.DeletionTimestamp == nil && !Finished(pod)
	switch {
	case live && pod.Spec.NodeName != "":
		g.alive[pod.UID] = pod
	case live && len(pod.Spec.SchedulingGates) == 0:
		g.waiting[pod.UID] = pod
	case wasWaiting:
		g.lost = append(g.lost, e.At)
		if a := g.open(); a != nil {
			a.lost++
		}
	case wasAlive && len(g.alive) == 0:
		g.emptied = e.At
	}
}

// open is the attempt that is still short of its quorum, or nil.
func (g *watchedGang) open() *watchedAttempt {
	if n := len(g.attempts); n > 0 && g.attempts[n-1].bound+g.attempts[n-1].lost < g.quorum(g.attempts[n-1]) {
		return g.attempts[n-1]
	}
	return nil
}

func (g *watchedGang) quorum(a *watchedAttempt) int { return max(1, g.minMember-a.credit) }

func (g *watchedGang) bind(e Event) {
	if a := g.open(); a != nil {
		a.bound++
		return
	}
	if len(g.alive) > 0 || e.At.Sub(g.emptied) < lag && g.born[e.New.UID].Before(g.emptied) {
		return // a replacement or a spare
	}
	a := &watchedAttempt{at: e.At, first: e.New.Name, bound: 1, existed: len(g.waiting)}
	owners := map[types.UID]bool{}
	for _, pod := range g.waiting {
		owners[ownerOf(pod)] = true
	}
	for owner := range owners {
		if owner == "" && g.succeeded[owner] >= g.minMember {
			delete(g.succeeded, owner)
		}
		a.credit += g.succeeded[owner]
	}
	for _, at := range g.lost {
		if e.At.Sub(at) < lag {
			a.existed, a.lost = a.existed+1, a.lost+1
		}
	}
	g.attempts = append(g.attempts, a)
}

func (w *whole) violations() []string {
	var found []string
	for key, g := range w.gangs {
		for _, a := range g.attempts {
			switch need := g.quorum(a); {
			case g.minMember == 0:
				found = append(found, fmt.Sprintf("P1: %s of gang %s was bound without a usable PodGroup", a.first, key))
			case a.existed < need:
				found = append(found, fmt.Sprintf("P1: %s of gang %s was bound when %d of %d members existed", a.first, key, a.existed, need))
			case a.bound+a.lost < need && !g.excused:
				found = append(found, fmt.Sprintf("P1: gang %s has %d of %d members bound", key, a.bound, need))
			}
		}
	}
	return found
}
