package explain

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// New numbers go to podsAtOnce members of a gang at a time, with a pause for each, so that they cost at most 10 pods a
// second however large it is. A new reason goes to all at once.
const (
	podsAtOnce  = 20
	pausePerPod = 100 * time.Millisecond
)

// members is what the Admitter says of a gang's.
type members interface {
	GatedMembers(podgroup.Key) []*v1.Pod
	Nomination(*v1.Pod) (node string, forGang bool)
}

// told is how far the members of a gated gang have been told why. It spares looking at all for a change of one.
type told struct {
	// gate is the one with which all were last compared.
	gate podgroup.Gate
	// unchecked is true while a nomination may be wrong, and mixed once a member was given another message than the gate's.
	unchecked, mixed bool
	// outdated lists the members that then had old numbers. They get new ones from quietUntil on.
	outdated   []types.NamespacedName
	quietUntil time.Time
}

// next lists the members to write now, and says after how long to ask again, if at all.
func (t *told) next(m members, key podgroup.Key, gate podgroup.Gate, now time.Time) (due []types.NamespacedName, again time.Duration) {
	quiet := now.Before(t.quietUntil)
	if t.unchecked || gate.Revision != t.gate.Revision || gate.Reason != t.gate.Reason || !quiet && len(t.outdated) == 0 && t.behind(gate) {
		due = t.compare(m, key, gate)
	}
	if n := min(podsAtOnce, len(t.outdated)); n > 0 && !quiet {
		due, t.outdated, t.quietUntil = append(due, t.outdated[:n]...), t.outdated[n:], now.Add(time.Duration(n)*pausePerPod)
	}
	if len(t.outdated) > 0 || t.behind(gate) {
		again = t.quietUntil.Sub(now)
	}
	return due, again
}

func (t *told) behind(gate podgroup.Gate) bool { return t.mixed || !t.gate.Says(gate.Wait) }

// compare looks at every member, and lists those that cannot wait.
func (t *told) compare(m members, key podgroup.Key, gate podgroup.Gate) (due []types.NamespacedName) {
	// Those that were waiting for new numbers keep their turn, so that all get one however often the gang changes.
	earlier, outdated := t.outdated, sets.New[types.NamespacedName]()
	var all []types.NamespacedName
	*t = told{gate: gate, quietUntil: t.quietUntil}
	for _, pod := range m.GatedMembers(key) {
		nominated, _ := m.Nomination(pod)
		switch says := podstate.Told(pod); {
		case pod.Status.NominatedNodeName != nominated:
			due, t.unchecked = append(due, keyOf(pod)), true
		case says.Reason != gate.Reason:
			due = append(due, keyOf(pod))
		case !says.Says(gate.Wait):
			all = append(all, keyOf(pod))
			outdated.Insert(keyOf(pod))
		}
	}
	for _, pod := range slices.Concat(earlier, all) {
		if outdated.Has(pod) {
			outdated.Delete(pod)
			t.outdated = append(t.outdated, pod)
		}
	}
	return due
}

// wrote takes what a member was told, and reports whether that calls for comparing all again: the gang's message may be
// back to the gate's before next has seen the other.
func (t *told) wrote(wait reason.Wait) bool {
	if t.mixed || wait.Reason != t.gate.Reason || wait.Says(t.gate.Wait) {
		return false
	}
	t.mixed = true
	return true
}
