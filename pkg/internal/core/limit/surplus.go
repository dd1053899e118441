package limit

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
)

// Choosing a gang's quorum costs in proportion to its members. One that would not be chosen comes and goes without that.

// choice is the members that wait for slots, or ask for nodes, as a gang's quorum.
type choice struct {
	chosen sets.Set[*entry]
	// last is the heaviest of them.
	last *entry
}

func newChoice(chosen []*entry) *choice {
	if len(chosen) == 0 {
		return nil
	}
	weights := weigh(chosen...)
	return &choice{chosen: sets.New(chosen...), last: slices.MaxFunc(chosen, weights.compare)}
}

// weights holds those of some pods' requests.
type weights map[*entry]float64

func weigh(entries ...*entry) weights {
	w := make(weights, len(entries))
	for _, e := range entries {
		w[e] = capacity.Requests(e.pod).Weight()
	}
	return w
}

// compare puts first the member that is chosen first.
func (w weights) compare(a, b *entry) int {
	return cmp.Or(cmp.Compare(w[a], w[b]), a.Order.compare(b.Order), byPod(a, b))
}

// idle is true for a gang that wants neither slots nor nodes.
func (g *gang) idle() bool { return g.need.Phase == Resting && !g.need.Unfit }

// takesSurplus reports whether a member that has joined at some stage leaves the gang's choice as it is, and takes it if so.
func (l *Ledger) takesSurplus(e *entry, at stage) bool {
	g := e.gang
	switch {
	case g.idle():
		return true
	case g.choice == nil || at != resting || e.Blocked.Reason != "" || weigh(e, g.choice.last).compare(e, g.choice.last) < 0:
		return false
	case g.need.Unfit:
		l.addUnfit(e)
	}
	l.recount(e, +1)
	return true
}

// losesSurplus is the same for a member that has left.
func (l *Ledger) losesSurplus(e *entry, from stage) bool {
	g := e.gang
	if g.idle() {
		return len(g.members) > 0
	}
	if g.choice == nil || from != resting || g.choice.chosen.Has(e) {
		return false
	}
	l.recount(e, -1)
	return true
}

// recount has the gang's need follow a surplus member. If SetGang then says otherwise, its quorum is chosen again after all.
func (l *Ledger) recount(e *entry, delta int) {
	need := &e.gang.need
	minimums := make(role.Minimums, len(need.Roles))
	for i, r := range need.Roles {
		minimums[i] = r.Minimum
	}
	need.Waiting += delta
	if i := minimums.Of(e.pod); i >= 0 {
		need.Roles = slices.Clone(need.Roles)
		need.Roles[i].Waiting += delta
	}
	l.recounted.Insert(e.gang)
}

// checkRecounted is for those of which SetGang has said nothing, as when a limit comes to select a member.
func (l *Ledger) checkRecounted() {
	for g := range l.recounted {
		l.compareNeed(g)
	}
	clear(l.recounted)
}
