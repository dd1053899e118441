package podgroup

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

func (g *queuedPodGroup) awaitsClaims() bool { return g.attempt != nil && len(g.attempt.claims) > 0 }

// mayRun is true when the members may have scheduling cycles.
func (g *queuedPodGroup) mayRun() bool { return g.state.mayRun() && !g.awaitsClaims() }

// Claims is what a gang needs of the writer of claims.
type Claims struct {
	// Unsettled lists those that its attempt waits for.
	Unsettled []claim.Write
	// InUse is true while members may be on their way to a binding with what was allocated for them, and Started while
	// one is alive.
	InUse, Started bool
}

// Claims says what is to become of a gang's claims.
func (m *Manager) Claims(key Key) Claims {
	switch g := m.gangs[key]; {
	case g == nil:
		return Claims{}
	case g.attempt != nil:
		return Claims{Unsettled: slices.Clone(g.attempt.claims), InUse: true}
	default:
		return Claims{InUse: g.counts[binding] > 0 || g.evictedAmidBinding(), Started: g.admitted}
	}
}

// evictedAmidBinding reports whether a victim's binding may still succeed, as it can until the pod is deleted.
func (g *queuedPodGroup) evictedAmidBinding() bool {
	if g.counts[ignored] == 0 {
		return false
	}
	for _, mem := range g.members {
		if mem.victim && mem.node != "" && mem.pod.Spec.NodeName == "" && mem.pod.DeletionTimestamp == nil {
			return true
		}
	}
	return false
}

// SettleClaims takes claims that are allocated or bound. The members have their cycles once all are.
func (m *Manager) SettleClaims(key Key, settled sets.Set[types.UID], now time.Time) {
	g := m.gangs[key]
	if g == nil || !g.awaitsClaims() {
		return
	}
	g.attempt.claims = slices.DeleteFunc(slices.Clone(g.attempt.claims), func(w claim.Write) bool { return settled.Has(w.UID()) })
	if !g.awaitsClaims() {
		m.wakeMembers(g)
	}
	m.settle(g, now)
}

// FailClaim rolls back the attempt that waits for a claim, if one still does.
func (m *Manager) FailClaim(key Key, uid types.UID, cause string, now time.Time) {
	g := m.gangs[key]
	if g == nil || !g.awaitsClaims() {
		return
	}
	if i := slices.IndexFunc(g.attempt.claims, func(w claim.Write) bool { return w.UID() == uid }); i >= 0 {
		g.attempt.cause = reason.Waitf(v1alpha1.ReasonWaitingForClaims, "%s: %s", g.attempt.claims[i], cause)
		m.rollBack(g, now)
		m.settle(g, now)
	}
}
