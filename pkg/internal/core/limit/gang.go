package limit

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
)

// Phase is what a gang wants of the ledger.
type Phase int

// The phases.
const (
	// Resting cannot start for another reason, and holds no slot.
	Resting Phase = iota
	// Asking wants its quorum's slots, at once.
	Asking
	// Admitted has started, and its members wait one by one.
	Admitted
)

// GangNeed is where a gang stands.
type GangNeed struct {
	Phase Phase
	// Quorum of the Waiting members must start together.
	Quorum, Waiting int
	Roles           []role.Need
	Promotion       int64
	// Reserve has slots kept for it as they come free.
	Reserve bool
	// Due is true while its members should come for a cycle as soon as they have their slots.
	Due bool
	// Unfit is true while it is known to lack nodes.
	Unfit bool
}

type gang struct {
	key     types.NamespacedName
	members sets.Set[*entry]
	// need is what the slots follow, and next what they will after syncGang.
	need, next GangNeed
	waiter     *waiter
	// choice is set while its quorum either waits for slots or asks for nodes.
	choice *choice
	told   reason.Wait
	// overtaken is true while it waits for slots that single pods can take first.
	overtaken bool
	// lapsed is true from when it left its slots unused until a member asks for them again, or goes.
	lapsed bool
	// reserved lists the slots that are kept for it, from the waiters behind order.
	reserved []need
	order    Order
}

func (g *gang) sorted() []*entry { return slices.SortedFunc(maps.Keys(g.members), byPod) }

func byPod(a, b *entry) int { return podstate.Compare(a.pod, b.pod) }

// SetGang takes where a gang stands. It is needed for each change, and for each of NewGangs.
func (l *Ledger) SetGang(key types.NamespacedName, need GangNeed) {
	if g := l.gangs[key]; g != nil {
		g.next = need
		l.compareNeed(g)
	}
}

func (l *Ledger) compareNeed(g *gang) {
	if next := g.next; next.Phase != g.need.Phase || (next.Phase == Asking || next.Unfit || g.need.Unfit) && !reflect.DeepEqual(next, g.need) {
		l.dirtyGangs.Insert(g)
	}
}

// NewGangs lists the gangs that a limit has come to apply to since the last call.
func (l *Ledger) NewGangs() (keys []types.NamespacedName) {
	keys, l.newGangs = l.newGangs, nil
	return keys
}

// Blocks says what a gang waits for, if it waits for slots.
func (l *Ledger) Blocks(key types.NamespacedName) reason.Wait {
	if g := l.gangs[key]; g != nil {
		return g.told
	}
	return reason.Wait{}
}

func (l *Ledger) joinGang(e *entry, at stage) {
	if e.Gang.Name == "" {
		return
	}
	e.gang = l.gangs[e.Gang]
	if e.gang == nil {
		e.gang = &gang{key: e.Gang, members: sets.New[*entry]()}
		l.gangs[e.Gang], l.newGangs = e.gang, append(l.newGangs, e.Gang)
	}
	if e.gang.members.Insert(e); !l.takesSurplus(e, at) {
		l.withdrawQuorum(e.gang)
	}
}

func (l *Ledger) leaveGang(e *entry, from stage) {
	if e.gang != nil {
		e.gang.members.Delete(e)
		l.renew(e.gang) // it may have been the only one that would have asked again
		if !l.losesSurplus(e, from) {
			l.withdrawQuorum(e.gang)
		}
		e.gang = nil
	}
}

// withdrawQuorum takes the gang out of its queue until syncGang has chosen its quorum again.
func (l *Ledger) withdrawQuorum(g *gang) {
	if g.choice = nil; g.waiter != nil {
		l.dropWaiter(g.waiter)
		g.waiter = nil
	}
	if g.need.Phase != Admitted || len(g.members) == 0 {
		l.dirtyGangs.Insert(g)
	}
}

func (l *Ledger) tellGang(g *gang, wait reason.Wait) {
	g.overtaken = g.overtaken && wait.Reason != ""
	if g.told != wait {
		g.told, l.effects.Gangs = wait, append(l.effects.Gangs, g.key)
	}
}

func (l *Ledger) syncGang(g *gang, now time.Time) {
	l.withdrawQuorum(g)
	before := g.need
	g.need, g.lapsed = g.next, g.lapsed && g.next.Due
	defer l.reserve(g)
	if g.need.Phase == Asking && !g.lapsed {
		l.askForQuorum(g)
	} else {
		l.tellGang(g, reason.Wait{})
		for _, e := range g.sorted() {
			if g.need.Phase != Admitted && (e.stage == waiting || e.stage == granted) {
				l.giveUp(e)
			}
		}
	}
	if g.need.Phase != Admitted || before.Phase != Admitted {
		l.syncUnfit(g)
	}
	if g.need.Phase == Admitted && before.Phase != Admitted {
		for _, e := range g.sorted() {
			l.enqueue(e)
		}
	}
	l.timeGrant(g, now)
	if len(g.members) == 0 {
		delete(l.gangs, g.key)
	}
}

// timeGrant bounds how long a gang has slots that its members do not come for, as when another plugin gates them.
func (l *Ledger) timeGrant(g *gang, now time.Time) {
	switch {
	case !g.need.Due || g.lapsed || g.waiter != nil || !slices.ContainsFunc(slices.Collect(maps.Keys(g.members)), func(e *entry) bool { return e.stage == granted }):
		l.gangGrants.Set(g, time.Time{})
	case !l.gangGrants.Has(g):
		l.gangGrants.Set(g, now.Add(grantTimeout))
	}
}

// renew has a gang, which may be nil, ask again for the slots that it left unused.
func (l *Ledger) renew(g *gang) {
	if g != nil && g.lapsed {
		g.lapsed = false
		l.dirtyGangs.Insert(g)
	}
}
