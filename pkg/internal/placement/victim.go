package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// victim is a pod that may be preempted.
type victim struct {
	*resident
	priority int32
	weight   float64
	boundAt  int64
	// supposed is true while it is gone only for an offer. alone is what it, or its unit, cost when it was last sorted.
	supposed bool
	alone    cost
	gang     *victimGang
	// role is nil for a pod that has none.
	role    *surplus
	budgets []*budget
	// repels lists the domains that it may keep members out of.
	repels []labelValue
	// team is nil without a quota. holds, outranked and reclaimable are as in its Standing.
	team                   *victimTeam
	holds                  plan.Amounts
	outranked, reclaimable bool
	// borrowed and task order the victims of a reclaim.
	borrowed float64
	task     bool
}

// taken reports whether it is gone for more than an offer's sake.
func (v *victim) taken() bool { return v.gone && !v.supposed }

// candidates holds the possible victims.
type candidates struct {
	// inPlay lists those of the victims that may be taken now.
	victims, inPlay []*victim
	byNode          [][]*victim
	// leaving are the pods that are on their way out already. Their capacity is there for the waiting.
	leaving []*victim
	// ended are the pods that have left, and whose devices are about to be freed.
	ended []types.UID
	// teams holds the namespaces that have quotas, of which ownTeam is the preemptor's, or nil. sufficient has what a node does not lack.
	teams      map[*plan.Allowance]*victimTeam
	ownTeam    *victimTeam
	sufficient map[onNode]bool
}

func newPreemptor(t *trial, victims plan.Victims, budgets []*policyv1.PodDisruptionBudget) *preemptor {
	t.tracking, t.unexplained = true, true
	pr := &preemptor{trial: t, counted: t.selectors(), candidates: candidates{byNode: make([][]*victim, len(t.nodes))}}
	pr.teams, pr.sufficient = map[*plan.Allowance]*victimTeam{}, map[onNode]bool{}
	eligible := t.residents(func(pod *v1.Pod) bool {
		_, found := victims[pod.UID]
		return found
	})
	pr.ended = t.devices.Ended()
	t.freeEnded(pr.ended, true)
	gangs := map[types.NamespacedName]*victimGang{}
	for _, r := range slices.Concat(eligible...) {
		standing := victims[r.pod().UID]
		if standing.Leaving {
			pr.setGone(true, r)
			pr.leaving = append(pr.leaving, &victim{resident: r, repels: t.repelledIn(r)})
			continue
		}
		held := r.requests()
		held[capacity.AllDevices] = int64(t.devices.Held(r.pod().UID))
		v := &victim{resident: r, priority: corehelpers.PodPriority(r.pod()), weight: held.Weight(), boundAt: podstate.BoundAt(r.pod()).Unix(), repels: t.repelledIn(r)}
		if key := standing.Gang; key.Name != "" {
			if gangs[key] == nil {
				gangs[key] = newVictimGang(standing)
			}
			gangs[key].add(v, standing)
		}
		pr.joinTeam(v, standing)
		pr.victimsCount = pr.victimsCount || anyMatches(pr.counted, r.pod())
		pr.victims, pr.byNode[r.node] = append(pr.victims, v), append(pr.byNode[r.node], v)
	}
	pr.applyBudgets(budgets)
	pr.findSufficient()
	pr.inPlay = pr.victims
	return pr
}

// mayAlsoTake is false for a member that would break a gang of which another member outranks the preemptor.
func (v *victim) mayAlsoTake() bool {
	return v.gang == nil || v.gang.breakable() || !v.gang.usedUp() && !v.role.usedUp()
}

// take removes a victim, and its whole gang if that loses its quorum. It returns those whom it removed.
func (pr *preemptor) take(v *victim) []*victim {
	if v.gone || !v.mayAlsoTake() {
		return nil
	}
	taken := []*victim{v}
	if pr.setVictims(true, taken); v.gang != nil && v.gang.broken() {
		taken = append(taken, slices.DeleteFunc(slices.Clone(v.gang.members), func(m *victim) bool { return m.gone })...)
		pr.setVictims(true, taken)
	}
	return taken
}

// setVictims takes victims, or gives them back.
func (pr *preemptor) setVictims(gone bool, victims []*victim) {
	for _, v := range victims {
		if v.gone == gone {
			continue
		}
		for _, b := range v.budgets {
			b.taken += sign(gone)
		}
		if pr.move(gone, v); v.gang != nil {
			v.gang.rest = nil
		}
	}
}

// suppose takes a victim only to see what that gives, or ends that. Prices stay as they are.
func (pr *preemptor) suppose(gone bool, v *victim) {
	v.supposed = gone
	pr.move(gone, v)
}

func (pr *preemptor) move(gone bool, v *victim) {
	if v.gang != nil {
		v.gang.count(v, sign(gone))
		v.gang.holds.Add(v.holds, float64(sign(gone)))
	}
	if v.team != nil {
		v.team.gone.Add(v.holds, float64(sign(gone)))
	}
	pr.setGone(gone, v.resident)
}

func sign(gone bool) int {
	if gone {
		return +1
	}
	return -1
}
