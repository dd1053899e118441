package placement

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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
	gang     *victimGang
	// role is nil for a pod that has none.
	role    *victimRole
	budgets []*budget
	// team is nil without a quota. holds, outranked and reclaimable are as in its Standing.
	team                   *victimTeam
	holds                  plan.Amounts
	outranked, reclaimable bool
	// borrowed and task order the victims of a reclaim.
	borrowed float64
	task     bool
}

// victimGang keeps its quorum or goes whole.
type victimGang struct {
	key types.NamespacedName
	// surplus is how many members may go without the rest, and size how many it has.
	surplus, size int
	// members lists those that may be preempted.
	members []*victim
	roles   map[string]*victimRole
}

// victimRole is the members of a gang that have one role.
type victimRole struct {
	surplus int
	members []*victim
}

func (g *victimGang) add(v *victim, standing plan.Standing) {
	v.gang, g.members = g, append(g.members, v)
	if standing.Role != "" {
		v.role = cmp.Or(g.roles[standing.Role], &victimRole{surplus: standing.RoleSurplus})
		g.roles[standing.Role], v.role.members = v.role, append(v.role.members, v)
	}
}

func countGone(victims []*victim) (gone int) {
	for _, v := range victims {
		if v.gone {
			gone++
		}
	}
	return gone
}

func (g *victimGang) broken() bool {
	for _, role := range g.roles {
		if countGone(role.members) > role.surplus {
			return true
		}
	}
	return countGone(g.members) > g.surplus
}

func (g *victimGang) brokenWith(v *victim) bool {
	was := v.gone
	defer func() { v.gone = was }()
	v.gone = true
	return g.broken()
}

func (g *victimGang) breakable() bool { return len(g.members) >= g.size }

type budget struct {
	allowed int
	covers  []*victim
}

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
	t.tracking = true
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
			pr.leaving = append(pr.leaving, &victim{resident: r})
			continue
		}
		held := capacity.Requests(r.pod())
		held[capacity.AllDevices] = int64(t.devices.Held(r.pod().UID))
		v := &victim{resident: r, priority: corehelpers.PodPriority(r.pod()), weight: held.Weight()}
		if key := standing.Gang; key.Name != "" {
			if gangs[key] == nil {
				gangs[key] = &victimGang{key: key, surplus: standing.Surplus, size: standing.Size, roles: map[string]*victimRole{}}
			}
			gangs[key].add(v, standing)
		}
		pr.joinTeam(v, standing)
		pr.victimsCount = pr.victimsCount || anyMatches(pr.counted, r.pod())
		pr.victims, pr.byNode[r.node] = append(pr.victims, v), append(pr.byNode[r.node], v)
	}
	pr.applyBudgets(budgets)
	pr.findLacks()
	pr.inPlay = pr.victims
	return pr
}

// applyBudgets follows kube-scheduler: a budget with an empty selector covers nothing, and none covers a pod that it
// has counted as disrupted.
func (l *candidates) applyBudgets(budgets []*policyv1.PodDisruptionBudget) {
	for _, pdb := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
		if err != nil || selector.Empty() {
			continue
		}
		b := &budget{allowed: int(pdb.Status.DisruptionsAllowed)}
		for _, v := range l.victims {
			if _, counted := pdb.Status.DisruptedPods[v.pod().Name]; !counted && v.pod().Namespace == pdb.Namespace && selector.Matches(labels.Set(v.pod().Labels)) {
				b.covers, v.budgets = append(b.covers, v), append(v.budgets, b)
			}
		}
	}
}

// mayAlsoTake is false for a member that would break a gang of which another member outranks the preemptor.
func (l *candidates) mayAlsoTake(v *victim) bool {
	return v.gang == nil || v.gang.breakable() || countGone(v.gang.members) < v.gang.surplus && (v.role == nil || countGone(v.role.members) < v.role.surplus)
}

// take removes a victim, and its whole gang if that loses its quorum. It returns those whom it removed.
func (pr *preemptor) take(v *victim) []*victim {
	if v.gone || !pr.mayAlsoTake(v) {
		return nil
	}
	taken := []*victim{v}
	if pr.setVictims(true, taken); v.gang != nil && v.gang.broken() {
		taken = append(taken, slices.DeleteFunc(slices.Clone(v.gang.members), func(m *victim) bool { return m.gone })...)
		pr.setVictims(true, taken)
	}
	return taken
}

// cost is the price of some victims, in the order in which it counts.
type cost struct {
	// borrowed is the least among them, and task is true if any is one. Both are zero unless they are reclaimed.
	borrowed   float64
	task       bool
	violations int
	// priority is the highest among them, and lower than any for none.
	priority   int64
	breaksGang bool
	pods       int
	// oldest is when the first of them was bound: evicting younger pods loses less work.
	oldest int64
}

func (a cost) compare(b cost) int {
	return cmp.Or(a.compareHarm(b), compareBool(a.breaksGang, b.breaksGang), cmp.Compare(a.pods, b.pods), cmp.Compare(b.oldest, a.oldest))
}

// compareHarm is by who the victims are, and not how many.
func (a cost) compareHarm(b cost) int {
	return cmp.Or(cmp.Compare(b.borrowed, a.borrowed), compareBool(a.task, b.task), cmp.Compare(a.violations, b.violations), cmp.Compare(a.priority, b.priority))
}

// costOf prices victims that are marked as gone, with the rest of each gang that they break.
func (l *candidates) costOf(victims []*victim) cost {
	c := cost{borrowed: math.Inf(1), priority: math.MinInt64, oldest: math.MaxInt64}
	all := sets.New(victims...)
	for _, v := range victims {
		if v.gang != nil && v.gang.broken() {
			c.breaksGang = true
			all.Insert(slices.DeleteFunc(slices.Clone(v.gang.members), func(m *victim) bool { return m.gone })...)
		}
	}
	budgets := sets.New[*budget]()
	for v := range all {
		c.pods, c.priority, c.oldest = c.pods+1, max(c.priority, int64(v.priority)), min(c.oldest, podstate.BoundAt(v.pod()).Unix())
		c.borrowed, c.task = min(c.borrowed, v.borrowed), c.task || v.task
		budgets.Insert(v.budgets...)
	}
	for b := range budgets {
		before, added := 0, 0
		for _, v := range b.covers {
			if all.Has(v) {
				added++
			} else if v.gone {
				before++
			}
		}
		c.violations += min(added, max(0, before+added-b.allowed))
	}
	return c
}

// sortByCost puts the cheapest victims first, and of equal ones those that free most.
func (l *candidates) sortByCost(victims []*victim) {
	alone := map[*victim]cost{}
	for _, v := range victims {
		was := v.gone
		v.gone = true
		alone[v], v.gone = l.costOf([]*victim{v}), was
	}
	slices.SortFunc(victims, func(a, b *victim) int {
		x, y := alone[a], alone[b]
		return cmp.Or(x.compareHarm(y), compareBool(x.breaksGang, y.breaksGang),
			cmp.Compare(b.weight, a.weight), cmp.Compare(y.oldest, x.oldest), cmp.Compare(a.pod().Name, b.pod().Name))
	})
}

// units lists the victims taken, the dearest first: each broken gang as one, and the others alone.
func (l *candidates) units() [][]*victim {
	var units [][]*victim
	costs := map[*victim]cost{}
	for _, v := range l.inPlay {
		unit := []*victim{v}
		if v.gone && v.gang != nil && v.gang.broken() {
			unit = v.gang.members
		}
		if v.gone && unit[0] == v {
			units, costs[v] = append(units, unit), l.costOf(unit)
		}
	}
	slices.SortStableFunc(units, func(a, b []*victim) int {
		x, y := costs[a[0]], costs[b[0]]
		return cmp.Or(y.compareHarm(x), cmp.Compare(y.pods, x.pods), cmp.Compare(a[0].weight, b[0].weight))
	})
	return units
}
