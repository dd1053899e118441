package limit

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// HasSlots reports whether a pod holds its slots, or needs none.
func (l *Ledger) HasSlots(uid types.UID) bool {
	e := l.entries[uid]
	return e == nil || e.stage.holdsSlots() && !e.refused
}

// Ask is called when a pod is up for a cycle. One that had given its slots back takes its old place in the queue again.
func (l *Ledger) Ask(uid types.UID, now time.Time) bool {
	if e := l.entries[uid]; e != nil {
		l.enqueue(e)
		l.dispatch(now)
	}
	return l.HasSlots(uid)
}

// Take is called in Permit, and is the last word: it refuses a grant that a lowered limit has overtaken.
func (l *Ledger) Take(uid types.UID, now time.Time) bool {
	e := l.entries[uid]
	if e == nil {
		return true
	}
	if (e.stage == granted || e.stage == bindingUnknown) && l.overtaken(e) {
		l.withdrawGrants(e)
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

func (l *Ledger) overtaken(e *entry) bool {
	return slices.ContainsFunc(e.Buckets, func(key BucketKey) bool {
		return l.bucket(key).free() < 0 && (!key.Limit.PerRun || !e.Run.started)
	})
}

// withdrawGrants sends the pod back to its queue, and with it those that share its run's or its gang's grant.
func (l *Ledger) withdrawGrants(e *entry) {
	var withdrawn []*entry
	for _, other := range l.entries {
		if other.stage == granted && (other == e || e.Run != nil && other.Run == e.Run || e.gang != nil && other.gang == e.gang) {
			withdrawn = append(withdrawn, other)
		}
	}
	slices.SortFunc(withdrawn, byPod)
	for _, other := range withdrawn {
		l.giveUp(other)
	}
	for _, other := range withdrawn {
		l.enqueue(other)
	}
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

// NoNode is called when a cycle ends without a node. The pod gives its slots back, unless it is preempting, or its
// gang's attempt goes on.
func (l *Ledger) NoNode(uid types.UID, preempting bool, now time.Time) {
	switch e := l.entries[uid]; {
	case e == nil || e.stage != granted || e.gang != nil && e.gang.need.Phase == Asking:
	case preempting:
		l.grants.Set(e, now.Add(preemptionTimeout))
	default:
		l.giveUp(e)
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
