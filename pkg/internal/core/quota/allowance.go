package quota

import (
	"iter"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// Borrowers holds the namespaces that are above their min.
func (l *Ledger) Borrowers() sets.Set[string] { return l.borrowers.Clone() }

// Holds is what a pod counts for in its quota. A claim that it shares counts in part.
func (l *Ledger) Holds(uid types.UID) plan.Amounts {
	e, holds := l.pods[uid], plan.Amounts{}
	if e == nil || !e.inUse() {
		return nil
	}
	for _, named := range e.team.named {
		for _, name := range append([]v1.ResourceName{named}, l.aliases[named]...) {
			holds[named] += float64(e.requests[name])
			for _, claim := range e.claims {
				holds[named] += float64(e.team.claims[claim][name]) / float64(e.team.holders[claim])
			}
		}
	}
	return holds
}

// Stage is how sure a pod in use is to stay so.
type Stage int

// The stages.
const (
	Staying Stage = iota
	// Tentative is for a pod that waits for the rest of its gang or may not be bound, and Leaving for one that terminates or is a victim.
	Tentative
	Leaving
)

// Allowance is what a request's pods may take from a namespace, or nil if that has no quota. With reclaim, they are
// within their min and may take back what it names.
func (l *Ledger) Allowance(namespace string, d Request, reclaim bool, stageOf func(*v1.Pod) Stage) *plan.Allowance {
	if !l.Has(namespace) {
		return nil
	}
	t := l.teams[namespace]
	held := l.byStage(t, stageOf)
	if namespace == d.Holder.Namespace {
		return l.ownAllowance(t, d, held)
	}
	a := &plan.Allowance{Excess: plan.Amounts{}, Guaranteed: sets.KeySet(t.spec.Min)}
	for _, name := range t.named {
		if t.spec.Lends(name) {
			a.Excess[name] = held[Staying][name] - float64(t.spec.Min[name])
			a.Borrowed = max(a.Borrowed, l.fraction(name, a.Excess[name]))
		}
	}
	if reclaim && l.Has(d.Holder.Namespace) {
		l.claim(a, t, l.teams[d.Holder.Namespace], d)
	}
	return a
}

func (l *Ledger) byStage(t *team, stageOf func(*v1.Pod) Stage) map[Stage]plan.Amounts {
	held := map[Stage]plan.Amounts{Staying: {}, Tentative: {}, Leaving: {}}
	for _, name := range t.named {
		held[Staying][name] = float64(l.amount(t.used.of, name))
	}
	for uid, e := range t.pods {
		if !e.inUse() {
			continue
		}
		stage := Tentative
		if e.assumed || e.pod.Spec.NodeName != "" {
			stage = stageOf(e.pod)
		}
		if stage != Staying {
			held[stage].Add(l.Holds(uid), +1)
			held[Staying].Add(l.Holds(uid), -1)
		}
	}
	return held
}

// StaysOverMax reports whether a request would be above max even once the pods that are leaving have gone.
func (l *Ledger) StaysOverMax(d Request, stageOf func(*v1.Pod) Stage) bool {
	a := l.Allowance(d.Holder.Namespace, d, false, stageOf)
	return a != nil && len(a.OverMax) > 0
}

func (l *Ledger) ownAllowance(t *team, d Request, held map[Stage]plan.Amounts) *plan.Allowance {
	a := &plan.Allowance{Own: true, OverMax: plan.Amounts{}, Borrows: plan.Amounts{}, Excess: plan.Amounts{}, Guaranteed: sets.New[v1.ResourceName]()}
	leaving, blocked := held[Leaving], l.Assess(d).Blocked()
	for _, b := range l.balances(t, d, true) {
		least, named := t.spec.Min[b.name]
		a.Excess[b.name] = held[Staying][b.name] - float64(least)
		// A victim that comes back within min would reclaim from a borrower, which may preempt these pods in turn.
		if named && b.need == 0 && !blocked && l.lent(b.name, t) {
			a.Guaranteed.Insert(b.name)
		}
		if most, capped := t.spec.Max[b.name]; capped && b.need > 0 && float64(b.after()-most) > leaving[b.name] {
			a.OverMax[b.name] = float64(b.after()-most) - leaving[b.name]
		}
		if over := float64(b.after()-least) - leaving[b.name]; least > 0 && b.need > 0 && over > 0 {
			a.Borrows[b.name] = over
		}
	}
	return a
}

// Owed yields the waiting pods that ask for a resource of which their namespace, any but one, has less than its min.
func (l *Ledger) Owed(resource v1.ResourceName, except string) iter.Seq[*v1.Pod] {
	return func(yield func(*v1.Pod) bool) {
		for _, namespace := range slices.Sorted(maps.Keys(l.teams)) {
			for _, name := range append([]v1.ResourceName{resource}, l.aliases[resource]...) {
				if t := l.teams[namespace]; namespace == except || t.spec == nil || l.amount(t.used.of, name) >= t.spec.Min[name] {
					continue
				}
				for _, pod := range l.Waiting(namespace) {
					if l.Need(l.With(Request{Holder: types.NamespacedName{Namespace: namespace}}, pod))[name] > 0 && !yield(pod) {
						return
					}
				}
			}
		}
	}
}

// lent reports whether any team but one is above its min of a resource.
func (l *Ledger) lent(name v1.ResourceName, except *team) bool {
	for namespace := range l.borrowers {
		if t := l.teams[namespace]; t != except && l.aboveMin(t, name) {
			return true
		}
	}
	return false
}

// claim adds to an allowance what the claimant's min names, under any of its names.
func (l *Ledger) claim(a *plan.Allowance, victim, claimant *team, d Request) {
	for _, b := range l.balances(claimant, d, true) {
		switch _, guaranteed := claimant.spec.Min[b.name]; {
		case b.need == 0:
		case guaranteed:
			a.Claimed = append(append(a.Claimed, b.name), l.aliases[b.name]...)
		default:
			owns := func(name v1.ResourceName) bool { return victim.spec.Min[name] > 0 }
			a.ProtectsWithinMin = true
			a.LeavesQuorums = a.LeavesQuorums || owns(b.name) || slices.ContainsFunc(l.aliases[b.name], owns)
		}
	}
}
