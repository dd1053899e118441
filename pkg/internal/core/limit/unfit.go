package limit

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Autoscalers add a node for each pod that says Unschedulable. A pod that fits nowhere passes its slots on, so in a full
// cluster every waiter would come to say so. Only those may that a limit would let run if they had nodes.

// askPatience is how long pods ask before those that were withheld go first, so that one which no new node could fit does
// not silence its limit. An autoscaler gives a node as long.
const askPatience = 15 * time.Minute

// unfit is a pod, or a gang's quorum, that found no node. It holds no slot.
type unfit struct {
	waiter
	// keys lists its buckets, each once, and asks is true while it may say Unschedulable.
	keys []BucketKey
	asks bool
	// inVain is true if its pods had asked for long when it was made.
	inVain bool
}

// demand is what a bucket's pods ask of an autoscaler.
type demand struct {
	unfit sets.Set[*unfit]
	// asked counts, by run, the pods that ask, and askedPods all of them.
	asked     map[*Run]int
	askedPods int
	// askedInVain counts those of them that have done so for long.
	askedInVain int
	// grantees holds the pods that have a slot and are not firm. They may well be the same pods, trying again.
	grantees sets.Set[*entry]
}

// Withheld is what a pod that lacks a node must say in place of Unschedulable. It is empty if it may say that.
func (l *Ledger) Withheld(uid types.UID) reason.Wait {
	e := l.entries[uid]
	if e == nil || e.unfit == nil || e.withheldBy.Limit == nil {
		return reason.Wait{}
	}
	return reason.Withheld(e.unfit.lacks(e.withheldBy))
}

func (l *Ledger) countGrantee(b *bucket, e *entry, delta int) {
	switch {
	case e.firm():
		l.unbalance(b)
	case delta < 0:
		b.grantees.Delete(e)
		l.dirty.Insert(b)
	case b.grantees == nil:
		b.grantees = sets.New(e)
	default:
		b.grantees.Insert(e)
	}
}

// spare is how many more pods, or runs, may ask for nodes. It is negative if too many do.
func (b *bucket) spare() int {
	if !b.Limit.PerRun {
		return b.Limit.max - b.used + len(b.grantees) - b.askedPods
	}
	trying := sets.New[*Run]()
	for e := range b.grantees {
		if !e.Run.HoldsSlot(b.BucketKey) {
			trying.Insert(e.Run)
		}
	}
	spare := b.Limit.max - b.used + len(trying)
	for run := range b.asked {
		if !run.HoldsSlot(b.BucketKey) {
			spare--
		}
	}
	return spare
}

// adds is how much of a bucket's spare it would take to ask.
func (u *unfit) adds(b *bucket) int {
	pods, runs := 0, sets.New[*Run]()
	for _, e := range u.pods {
		if !slices.Contains(e.Buckets, b.BucketKey) {
			continue
		}
		if pods++; b.Limit.PerRun && !e.Run.HoldsSlot(b.BucketKey) && b.asked[e.Run] == 0 {
			runs.Insert(e.Run)
		}
	}
	if b.Limit.PerRun {
		return len(runs)
	}
	return pods
}

// addUnfit takes pods that need nodes together. A blocked one has another cause to tell of.
func (l *Ledger) addUnfit(pods ...*entry) {
	if len(pods) == 0 || pods[0].Blocked.Reason != "" || pods[0].firm() {
		return
	}
	u := &unfit{waiter: waiter{pods: pods, order: firstOrder(pods)}, inVain: pods[0].inVain}
	for _, e := range pods {
		e.unfit = u
		for _, key := range e.Buckets {
			if slices.Contains(u.keys, key) {
				continue
			}
			b := l.bucket(key)
			if b.unfit == nil {
				b.unfit, b.asked = sets.New[*unfit](), map[*Run]int{}
			}
			b.unfit.Insert(u)
			u.keys = append(u.keys, key)
		}
	}
	l.judge(u)
	for _, key := range u.keys {
		if b := l.bucket(key); !u.asks && !u.inVain && b.askedInVain > 0 {
			l.unbalance(b)
		}
	}
}

// timeAsking starts the patience of the pods that ask for the first time.
func (l *Ledger) timeAsking(now time.Time) {
	for _, e := range l.asking {
		if e.unfit != nil && !e.inVain && !l.patience.Has(e) {
			l.patience.Set(e, now.Add(askPatience))
		}
	}
	l.asking = nil
}

func (l *Ledger) askedInVain(e *entry) {
	if e.inVain = true; e.unfit != nil && !e.unfit.inVain {
		l.setAsks(e.unfit, false)
		e.unfit.inVain = true
		l.judge(e.unfit)
	}
}

func (l *Ledger) forgetUnfit(e *entry) {
	u := e.unfit
	if u == nil {
		return
	}
	l.setAsks(u, false)
	for _, key := range u.keys {
		l.bucket(key).unfit.Delete(u)
		l.dirty.Insert(l.bucket(key))
	}
	for _, other := range u.pods {
		other.unfit = nil
	}
}

// syncUnfit has a gang's quorum ask as one, since nodes for a part of each of two gangs may start neither.
func (l *Ledger) syncUnfit(g *gang) {
	var lacking []*entry
	quorum := g.need.Quorum - g.need.Waiting
	for _, e := range g.sorted() {
		l.forgetUnfit(e)
		if g.need.Unfit && !e.firm() {
			if quorum++; e.Blocked.Reason == "" {
				lacking = append(lacking, e)
			}
		}
	}
	if lacking = lightest(lacking); g.need.Phase == Resting && quorum > 0 && quorum <= len(lacking) {
		g.choice = newChoice(lacking[:quorum])
	}
	quorum = min(max(quorum, 0), len(lacking))
	l.addUnfit(lacking[:quorum]...)
	for _, e := range lacking[quorum:] {
		l.addUnfit(e)
	}
}

func (l *Ledger) setAsks(u *unfit, asks bool) {
	if u.asks == asks {
		return
	}
	u.asks = asks
	delta := sign(asks)
	if asks {
		l.asking = append(l.asking, u.pods...)
	}
	for _, e := range u.pods {
		for _, key := range e.Buckets {
			b := l.bucket(key)
			if b.askedPods += delta; u.inVain {
				b.askedInVain += delta
			}
			if b.asked[e.Run] += delta; b.asked[e.Run] == 0 {
				delete(b.asked, e.Run)
			}
			if !asks {
				l.unbalance(b)
			}
		}
	}
}

// judge lets pods ask if each of their buckets can spare that. A single pod then needs a cycle to say so.
func (l *Ledger) judge(u *unfit) {
	var full BucketKey
	for _, key := range u.keys {
		b := l.bucket(key)
		if more := u.adds(b); more > 0 && more > b.spare() && (full.Limit == nil || key == u.pods[0].withheldBy) {
			full = key
		}
	}
	l.setAsks(u, full.Limit == nil)
	for _, e := range u.pods {
		switch {
		case e.withheldBy == full:
		case u.asks && (e.gang == nil || e.gang.need.Phase == Admitted):
			l.effects.Activate = append(l.effects.Activate, e.pod)
		default:
			l.effects.Explain = append(l.effects.Explain, e.pod)
		}
		e.withheldBy = full
	}
}

func (l *Ledger) unbalance(b *bucket) {
	if len(b.unfit) > 0 {
		l.unbalanced.Insert(b)
	}
}

// misjudged lists those of a bucket's pods that should perhaps begin, or cease, to ask.
func (b *bucket) misjudged() (list []*unfit) {
	spare := b.spare()
	for u := range b.unfit {
		if u.asks && (spare < 0 || u.inVain) || !u.asks && (spare > 0 || b.Limit.PerRun || b.askedInVain > 0 && !u.inVain) {
			list = append(list, u)
		}
	}
	return list
}

// balance judges those again, in order.
func (l *Ledger) balance() {
	for len(l.unbalanced) > 0 {
		again := sets.New[*unfit]()
		for b := range l.unbalanced {
			again.Insert(b.misjudged()...)
		}
		ordered := slices.SortedFunc(maps.Keys(again), func(a, b *unfit) int {
			return cmp.Or(sign(a.inVain)-sign(b.inVain), a.compare(&b.waiter))
		})
		asked := slices.DeleteFunc(slices.Clone(ordered), func(u *unfit) bool { return !u.asks })
		for _, u := range asked {
			l.setAsks(u, false)
		}
		clear(l.unbalanced)
		for _, u := range ordered {
			l.judge(u)
		}
		// One that no longer asks leaves room in its other buckets.
		for _, u := range asked {
			for i := 0; !u.asks && i < len(u.keys); i++ {
				l.unbalance(l.bucket(u.keys[i]))
			}
		}
	}
}

func sign(positive bool) int {
	if positive {
		return +1
	}
	return -1
}
