package harness

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// whole checks P1. A reservation is not in the stream, but its consequence is: when a gang's first member binds, a
// quorum exists, and binds too, except for members that are deleted meanwhile. It judges an event by the members
// that there were until then, and so sees it before the world does.
type whole struct {
	world *world
	gangs map[types.NamespacedName]*watchedGang
	// born holds when each pod was created. The scheduler that bound one knew of every pod's event until then.
	born  map[types.UID]time.Time
	heard []hearing
}

// hearing says that by a time the scheduler had heard of the events up to another.
type hearing struct{ at, upTo time.Time }

type watchedGang struct {
	// minMember is the least that the PodGroup has had, since its stream is not ordered with the pods'.
	minMember int
	excused   bool
	// forfeited is the credit that went with the last PodGroup, and deleted is when.
	credit, forfeited *credit
	deleted           time.Time
	// lost holds when unbound members went away, and emptied when the last live member of the admitted gang did.
	lost     []loss
	emptied  time.Time
	attempts []*watchedAttempt
}

type loss struct {
	at   time.Time
	role string
}

type watchedAttempt struct {
	at time.Time
	// existed, bound and lost count members; credit is by how many the quorum is lowered.
	existed, bound, lost, credit int
	first                        string
	// roles is how many of each have yet to be bound or lost. It is empty for a gang that has credit, or members with nodes.
	roles map[string]int
}

func (g *watchedGang) account(pod *v1.Pod) {
	if n := len(g.attempts); n > 0 {
		g.attempts[n-1].roles[roleOf(pod)]--
	}
}

func newWhole(w *world) *whole {
	return &whole{world: w, gangs: map[types.NamespacedName]*watchedGang{}, born: map[types.UID]time.Time{}}
}

func (w *whole) gang(namespace, name string) *watchedGang {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if w.gangs[key] == nil {
		w.gangs[key] = &watchedGang{credit: newCredit(), forfeited: newCredit()}
	}
	return w.gangs[key]
}

func (w *whole) podGroup(group *pgv1alpha1.PodGroup, deleted bool, at time.Time) {
	g := w.gang(group.Namespace, group.Name)
	if size := int(group.Spec.MinMember); g.minMember == 0 || size > 0 && size < g.minMember {
		g.minMember = size
	}
	if deleted {
		g.credit, g.forfeited, g.deleted = newCredit(), g.credit, at
	}
}

func (w *whole) pod(e Event) {
	pod := e.Pod()
	if e.Old == nil {
		w.born[pod.UID] = e.At
	}
	if e.IsBinding() && isMusters(pod) {
		w.heard = append(w.heard, hearing{e.At, w.born[pod.UID]})
	}
	members := w.world.gangOf(pod)
	if members == nil {
		return
	}
	g := w.gang(pod.Namespace, members.key.Name)
	g.credit.meet(pod)
	if e.IsBinding() {
		w.bind(g, members, e)
		g.account(pod)
		g.credit.admit(pod, members.alive)
	}
	if w.world.earns(e) {
		g.credit.succeeded[ownerOf(pod)]++
	}
	switch {
	case isAlive(e.New) || waits(e.New):
	case members.waiting[pod.UID] != nil:
		g.lost = append(g.lost, loss{e.At, roleOf(pod)})
		g.account(pod)
		if a := g.open(); a != nil {
			a.lost++
		}
	case members.alive[pod.UID] != nil && len(members.alive) == 1 && members.admitted:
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

// known is the time up to which the scheduler must have known of every pod's event when it decided on a binding.
func (w *whole) known(binding Event) time.Time {
	known := binding.At.Add(-w.world.Lag)
	for _, h := range w.heard {
		if h.upTo.After(known) && binding.At.Sub(h.at) > inFlight {
			known = h.upTo
		}
	}
	return known
}

func (w *whole) bind(g *watchedGang, members *gang, e Event) {
	if a := g.open(); a != nil {
		a.bound++
		return
	}
	known := w.known(e)
	if members.admitted || g.emptied.After(known) && w.born[e.New.UID].Before(g.emptied) {
		return // a replacement or a spare
	}
	// Those that are alive were created with a node, and so have a place.
	a := &watchedAttempt{at: e.At, first: e.New.Name, bound: 1 + len(members.alive), existed: len(members.waiting) + len(members.alive)}
	a.credit = g.credit.of(members.waiters(), g.minMember, w.world.jobs)
	if e.At.Sub(g.deleted) < w.world.Lag {
		a.credit += g.forfeited.of(members.waiters(), g.minMember, w.world.jobs)
	}
	if a.roles = minimumsOf(e.New); a.credit+len(members.alive) > 0 {
		clear(a.roles)
	}
	for _, lost := range g.lost {
		if lost.at.After(known) {
			a.existed, a.lost = a.existed+1, a.lost+1
			a.roles[lost.role]--
		}
	}
	g.attempts = append(g.attempts, a)
}

func (w *whole) violations(time.Time) []string {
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
			for role, lacking := range a.roles {
				if lacking > 0 && !g.excused {
					found = append(found, fmt.Sprintf("P1: gang %s started without %d of the role %s", key, lacking, role))
				}
			}
		}
	}
	return found
}
