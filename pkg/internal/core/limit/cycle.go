package limit

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// HasSlots reports whether a pod holds its slots, or needs none.
func (l *Ledger) HasSlots(uid types.UID) bool {
	e := l.entries[uid]
	return e == nil || e.stage.holdsSlots() && !e.refused && e.Blocked.Reason == ""
}

// Ask is called when a pod is up for a cycle. One that had given its slots back takes its old place in the queue again.
func (l *Ledger) Ask(uid types.UID, now time.Time) bool {
	if e := l.entries[uid]; e != nil {
		l.renew(e.gang)
		l.enqueue(e)
		l.dispatch(now)
	}
	return l.HasSlots(uid)
}

// AskForGang is called before a gang is planned. The member whose cycle it is may need no slot, and so never Ask.
func (l *Ledger) AskForGang(key types.NamespacedName, now time.Time) {
	l.renew(l.gangs[key])
	l.dispatch(now)
}

// Take is called in Permit, and is the last word: it refuses a grant that a lowered limit has overtaken.
func (l *Ledger) Take(uid types.UID, now time.Time) bool {
	e := l.entries[uid]
	if e == nil {
		return true
	}
	if (e.stage == granted || e.stage == bindingUnknown) && l.overLimit(e) {
		l.withdrawGrants(func(other *entry) bool {
			return other == e || e.Run != nil && other.Run == e.Run || e.gang != nil && other.gang == e.gang
		})
		if e.stage == bindingUnknown {
			e.refused = true
			return false
		}
	}
	if !l.Ask(uid, now) {
		return false
	}
	if e.stage != bound {
		l.setStage(e, assumed)
	}
	return true
}

// OverLimit reports whether a pod that has passed Permit has slots that a lowered limit no longer has.
func (l *Ledger) OverLimit(pod *v1.Pod) bool {
	e := l.entries[pod.UID]
	return e != nil && l.overLimit(e)
}

func (l *Ledger) overLimit(e *entry) bool {
	return slices.ContainsFunc(e.Buckets, func(key BucketKey) bool {
		return l.bucket(key).free() < 0 && (!key.Limit.PerRun || !e.Run.started)
	})
}

// withdrawGrants sends the granted pods that pass a test back to their queues.
func (l *Ledger) withdrawGrants(test func(*entry) bool) {
	var withdrawn []*entry
	for _, e := range l.entries {
		if e.stage == granted && test(e) {
			withdrawn = append(withdrawn, e)
		}
	}
	slices.SortFunc(withdrawn, byPod)
	for _, e := range withdrawn {
		l.giveUp(e)
	}
	for _, e := range withdrawn {
		l.enqueue(e)
	}
}

// Revoked reports whether a pod was blocked after it passed Permit. A gang's members go on, since some may be bound.
func (l *Ledger) Revoked(uid types.UID) bool {
	e := l.entries[uid]
	return e != nil && e.Blocked.Reason != "" && e.gang == nil
}

// Sending is called just before a pod's binding is sent.
func (l *Ledger) Sending(uid types.UID) {
	if e := l.entries[uid]; e != nil {
		e.sent = true
		e.bindings++
		e.Run.start()
	}
}

// Unreserve is called when a pod that passed Permit gives up its node.
func (l *Ledger) Unreserve(uid types.UID) {
	if e := l.entries[uid]; e != nil && e.stage == assumed {
		l.giveUp(e)
	}
}

// Outcome is how a cycle ended without a node.
type Outcome int

// The outcomes.
const (
	// Erred says nothing of the nodes.
	Erred Outcome = iota
	// Unfit found none that fits.
	Unfit
	// Preempting waits for its victims to exit.
	Preempting
)

// NoNode is called when a cycle ends without a node. The pod gives its slots back, unless it is preempting, or its
// gang's attempt goes on.
func (l *Ledger) NoNode(uid types.UID, outcome Outcome, now time.Time) {
	e := l.entries[uid]
	if e == nil || e.stage.passedPermit() || e.gang != nil && e.gang.need.Phase != Admitted {
		return
	}
	if e.stage == granted && outcome == Preempting {
		l.forgetUnfit(e)
		l.count(e, -1)
		e.preempting = true
		l.count(e, +1)
		l.grants.Set(e, now.Add(preemptionTimeout))
		return
	}
	if e.stage == granted {
		l.giveUp(e)
	}
	if outcome != Erred && e.unfit == nil {
		l.addUnfit(e)
	}
	if e.unfit != nil && !e.unfit.asks {
		l.effects.Explain = append(l.effects.Explain, e.pod)
	}
}

// UnknownBinding identifies the failed binding that a live read is about to settle. It is 0 if there is none.
func (l *Ledger) UnknownBinding(uid types.UID) int {
	if e := l.entries[uid]; e != nil && e.stage == bindingUnknown {
		return e.bindings
	}
	return 0
}

// Unbound is the answer to Verify when a live read, begun after UnknownBinding, found the pod without a node.
func (l *Ledger) Unbound(uid types.UID, binding int) {
	if e := l.entries[uid]; binding != 0 && l.UnknownBinding(uid) == binding {
		e.sent, e.refused = false, false
		l.giveUp(e)
		l.enqueue(e)
	}
}
