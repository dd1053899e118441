package limit

import (
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
)

// askForQuorum puts as many members in the queue as the quorum needs beside those that need no slot. It picks the
// smallest, which are the likeliest to fit.
func (l *Ledger) askForQuorum(g *gang) {
	limited := slices.DeleteFunc(g.sorted(), func(e *entry) bool { return e.stage.passedPermit() })
	var candidates, grants []*entry
	var blocked reason.Wait
	for _, e := range limited {
		if e.Blocked.Reason == "" {
			candidates = append(candidates, e)
		} else if blocked.Reason == "" || e.Blocked.Message < blocked.Message {
			blocked = e.Blocked
		}
		if e.stage == granted {
			grants = append(grants, e)
		}
	}
	_, hasSlots := g.need.choose(grants, limited)
	for _, e := range candidates {
		if e.stage == waiting || !hasSlots {
			l.giveUp(e)
		}
	}
	if hasSlots {
		l.tellGang(g, reason.Wait{})
	} else if chosen, enough := g.need.choose(lightest(candidates), limited); enough {
		g.waiter = &waiter{pods: chosen, gang: g, order: firstOrder(chosen)}
		l.addWaiter(g.waiter)
		if !g.need.Unfit {
			g.choice = newChoice(chosen)
		}
	} else {
		g.overtaken = false
		l.tellGang(g, blocked)
	}
}

// choose takes the first of some members that complete the quorum, each role's before any other. limited lists all that
// need a slot.
func (n GangNeed) choose(from, limited []*entry) (chosen []*entry, enough bool) {
	lacking := make(role.Minimums, len(n.Roles))
	for i, r := range n.Roles {
		lacking[i] = role.Minimum{Name: r.Name, Min: r.Min - r.Waiting}
	}
	for _, e := range limited {
		if i := lacking.Of(e.pod); i >= 0 {
			lacking[i].Min++
		}
	}
	var others []*entry
	for _, e := range from {
		if i := lacking.Of(e.pod); i >= 0 && lacking[i].Min > 0 {
			chosen, lacking[i].Min = append(chosen, e), lacking[i].Min-1
		} else {
			others = append(others, e)
		}
	}
	more := max(0, n.Quorum-n.Waiting+len(limited)-len(chosen))
	if more > len(others) || slices.ContainsFunc(lacking, func(r role.Minimum) bool { return r.Min > 0 }) {
		return nil, false
	}
	return append(chosen, others[:more]...), true
}

func lightest(entries []*entry) []*entry {
	slices.SortFunc(entries, weigh(entries...).compare)
	return entries
}
