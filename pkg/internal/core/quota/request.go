package quota

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Request is what some pods of one namespace ask of its quota together.
type Request struct {
	// Holder names the namespace, and the promise that is the pods' own.
	Holder types.NamespacedName
	// Below is the priority below which they may preempt.
	Below int64

	requests capacity.Resources
	claims   sets.Set[string]
	// unsettled lists the pods that may be in use already, after a binding whose outcome is not known.
	unsettled []*entry
	// only is set for a single pod, which may have a part in its gang's promise.
	only *entry
}

func (d *Request) addClaim(name string) {
	if d.claims == nil {
		d.claims = sets.New[string]()
	}
	d.claims.Insert(name)
}

// With returns a request with more pods.
func (l *Ledger) With(d Request, pods ...*v1.Pod) Request {
	earlier := d.requests
	d.requests, d.claims, d.unsettled = capacity.Resources{}, maps.Clone(d.claims), slices.Clip(d.unsettled)
	d.requests.Add(earlier)
	for _, pod := range pods {
		e := l.pods[pod.UID]
		if e == nil {
			e = &entry{pod: pod, claims: claim.Names(pod)}
		}
		d.requests.Add(e.load().requests)
		for _, name := range e.claims {
			d.addClaim(name)
		}
		if d.only = nil; earlier == nil && len(pods) == 1 {
			d.only = e
		}
		if e.inUse() {
			d.unsettled = append(d.unsettled, e)
		}
	}
	return d
}

// need is what a request adds to a team's use, which has each claim once.
func (t *team) need(d Request) capacity.Resources {
	if len(d.claims) == 0 {
		return d.requests
	}
	need := maps.Clone(d.requests)
	for name := range d.claims {
		if t.holders[name] == 0 {
			need.Add(t.claims[name])
		}
	}
	return need
}

// Assessment is how a request stands with its quota. The zero value is that of a namespace without one.
type Assessment struct {
	plan.Share
	// Why is set if the quota holds the pods.
	Why reason.Wait
	// MayPreempt is true if they might then stay under max without their namespace's pods of lower priority.
	MayPreempt bool
}

// Blocked reports whether the quota keeps the pods from starting.
func (a Assessment) Blocked() bool { return a.Why.Reason != "" }

// balance is one named resource, as a request meets it.
type balance struct {
	name      v1.ResourceName
	use, need int64
}

func (b balance) after() int64 { return plus(b.use, b.need) }

// balances counts the promises to others as use, unless they are to be left out.
func (l *Ledger) balances(t *team, d Request, promises bool) []balance {
	need, own := t.need(d), sums(nil)
	if p := l.promises[d.Holder]; p != nil {
		own = p.total
	} else if e := d.only; e != nil && e.promise != nil {
		own = sums{}
		own.add(e.promise.pods[e], +1)
	}
	use := func(name v1.ResourceName) int64 {
		used := t.used.of(name)
		for _, e := range d.unsettled {
			if e.inUse() {
				used = max(0, used-e.requests[name])
			}
		}
		if promises {
			used = plus(used, t.promised.of(name)-own.of(name))
		}
		return used
	}
	balances := make([]balance, len(t.named))
	for i, name := range t.named {
		balances[i] = balance{name, l.amount(use, name), l.amount(func(name v1.ResourceName) int64 { return need[name] }, name)}
	}
	return balances
}

// Assess sets a request against its quota.
func (l *Ledger) Assess(d Request) Assessment {
	if !l.Has(d.Holder.Namespace) {
		return Assessment{}
	}
	t := l.teams[d.Holder.Namespace]
	return l.assess(t, d, l.balances(t, d, true))
}

func (l *Ledger) assess(t *team, d Request, balances []balance) (a Assessment) {
	var guaranteed, borrows, hopeless bool
	for _, b := range balances {
		if t.spec.Lends(b.name) && b.use > t.spec.Min[b.name] {
			a.Borrowed = max(a.Borrowed, l.fraction(b.name, float64(b.use-t.spec.Min[b.name])))
		}
		if b.need == 0 {
			continue
		}
		if least, named := t.spec.Min[b.name]; named {
			guaranteed, borrows = true, borrows || b.after() > least
		}
		most, capped := t.spec.Max[b.name]
		switch problem := t.spec.Invalid[b.name]; {
		case problem != "":
			return Assessment{Why: reason.InvalidQuota(t.spec.Name, b.name, problem)}
		case !capped || b.after() <= most:
			continue
		case !a.Blocked() || b.need > most && !a.Why.Oversized:
			a.Why = reason.OverQuota(t.spec.Name, b.name, capacity.Format(b.name, b.need), capacity.Format(b.name, most), b.need > most)
		}
		hopeless = hopeless || b.need > most || !l.hasBelow(t, d.Below, b.name, b.after()-most)
	}
	a.WithinMin, a.MayPreempt = guaranteed && !borrows && !a.Blocked(), a.Blocked() && !hopeless
	return a
}

// hasBelow reports whether a team's pods below a priority may hold so much. Which of them have its claims is not counted.
func (l *Ledger) hasBelow(t *team, below int64, name v1.ResourceName, amount int64) bool {
	found := false
	for priority, held := range t.byPriority {
		if int64(priority) < below {
			found, amount = true, max(0, amount-l.amount(held.of, name))
		}
	}
	return found && (amount == 0 || len(t.holders) > 0)
}

// Refuses is the last word on a pod that has a node. One that was promised its charge need not leave room for the
// promises to others, and answers for the pods that were promised with it, so that a lowered max stops a whole attempt.
func (l *Ledger) Refuses(pod *v1.Pod) reason.Wait {
	e := l.pods[pod.UID]
	if !l.Has(pod.Namespace) {
		return reason.Wait{}
	}
	t, d := e.team, l.With(Request{}, pod)
	for _, b := range l.balances(t, d, false) {
		if most, capped := t.spec.Max[b.name]; e.promise != nil && capped && b.use > most && b.need == 0 && l.amount(e.promise.asked.of, b.name) > 0 {
			return reason.OverQuota(t.spec.Name, b.name, capacity.Format(b.name, l.amount(e.promise.asked.of, b.name)), capacity.Format(b.name, most), false)
		}
	}
	return l.assess(t, d, l.balances(t, d, e.promise == nil)).Why
}

// Need is what a request asks of the resources that its quota names.
func (l *Ledger) Need(d Request) capacity.Resources {
	if !l.Has(d.Holder.Namespace) {
		return nil
	}
	need := capacity.Resources{}
	for _, b := range l.balances(l.teams[d.Holder.Namespace], d, false) {
		need[b.name] = b.need
	}
	return need
}

// Shape is the same for two single pods of a namespace that its quota cannot tell apart, given their request.
func (l *Ledger) Shape(d Request, pod *v1.Pod) string {
	if d.only.promise != nil || len(d.unsettled) > 0 {
		return string(pod.UID)
	}
	t := l.teams[pod.Namespace]
	// What a claim adds changes when it comes to be known, or when another pod that shares it is charged.
	changing := slices.DeleteFunc(sets.List(d.claims), func(name string) bool {
		shared := func(c v1.PodResourceClaim) bool { return ptr.Deref(c.ResourceClaimName, "") == name }
		return t.claims[name] != nil && !slices.ContainsFunc(pod.Spec.ResourceClaims, shared)
	})
	return fmt.Sprint(d.Below, l.Need(d), changing)
}
