package placement

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// Preempts reports whether a profile has kube-scheduler's preemption. Muster preempts only for pods of those that do.
func Preempts(profile framework.Framework) bool {
	return slices.ContainsFunc(profile.ListPlugins().PostFilter.Enabled, func(plugin schedconfig.Plugin) bool { return plugin.Name == names.DefaultPreemption })
}

// MayPreempt implements plan.Problem. With an extender it is false, since that may still refuse the nodes.
func (p *problem) MayPreempt() bool {
	return !slices.ContainsFunc(p.shapes, func(s *shape) bool {
		profile := p.planner.profiles[s.pods[0].Spec.SchedulerName]
		return !Preempts(profile) || len(profile.Extenders()) > 0
	})
}

// Occupants implements plan.Problem.
func (p *problem) Occupants(test func(*v1.Pod) bool) (pods []*v1.Pod) {
	for _, r := range slices.Concat(p.residents(test)...) {
		pods = append(pods, r.pod())
	}
	return pods
}

// Preempt implements plan.Problem.
func (p *problem) Preempt(ctx context.Context, scenario plan.Scenario, victims plan.Victims) (plan.Result, error) {
	budgets, err := p.planner.profiles[p.pods[0].Spec.SchedulerName].SharedInformerFactory().Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything())
	if err != nil {
		return plan.Result{}, err
	}
	if p.lackOfClaims() != nil {
		return plan.Result{Outcome: plan.NoFit}, nil
	}
	t, err := newTrial(ctx, p, scenario)
	if err != nil {
		return plan.Result{}, err
	}
	pr := newPreemptor(t, victims, budgets)
	if !pr.staysAsBefore() && !pr.chooseVictims() {
		if fewer := pr.withoutNeighbours(victims); len(fewer) < len(victims) && pr.err == nil {
			return p.Preempt(ctx, scenario, fewer)
		}
		return plan.Result{Outcome: plan.NoFit}, pr.err
	}
	if own := pr.ownTeam; own != nil && own.Wastes(own.gone) && pr.err == nil {
		return p.Preempt(ctx, scenario, own.guarded(victims))
	}
	// This comes before the result, since it can give the pods other devices.
	preemption := pr.preemption()
	if t.devices != nil && t.devices.TimedOut {
		return plan.Result{Outcome: plan.NoFit}, pr.err // a victim that was not reprieved may not be needed
	}
	result := pr.result(pr.placed)
	result.Preemption = preemption
	return result, pr.err
}

// withoutNeighbours leaves out the victims that a member must be near, and their gangs.
func (pr *preemptor) withoutNeighbours(victims plan.Victims) plan.Victims {
	attracts := pr.attraction()
	if attracts == nil {
		return victims
	}
	victims = maps.Clone(victims)
	for _, v := range pr.victims {
		if _, left := victims[v.pod().UID]; !left || !attracts(v.pod()) {
			continue
		}
		delete(victims, v.pod().UID)
		for i := 0; v.gang != nil && i < len(v.gang.members); i++ {
			delete(victims, v.gang.members[i].pod().UID)
		}
	}
	return victims
}

// staysAsBefore reports whether the earlier plan holds with no further victim.
func (pr *preemptor) staysAsBefore() bool {
	if pr.placed = pr.asBefore(); pr.enough(pr.placed) && pr.enoughInTotal() {
		return true
	}
	pr.undo(pr.placed...)
	pr.placed = nil
	return false
}

// chooseVictims first sees whether the gang fits with all of them gone. It then takes the cheapest capacity until the
// gang is placed, in each domain that could hold it, and reprieves the victims that are not needed. It fails if quotas
// do not allow those that are left.
func (pr *preemptor) chooseVictims() bool {
	for _, v := range pr.victims {
		pr.take(v)
	}
	if !pr.underMax() {
		return false
	}
	if pr.placed = pr.solveInAll(anyNode, nil); pr.placed == nil {
		return false
	}
	everyone := pr.withdraw()
	var best *choice
	consider := func() {
		found := pr.takeCheapest()
		if found {
			pr.reprieve()
			found = pr.withinAllowances()
		}
		if c := pr.withdraw(); found && (best == nil || c.cost.compare(best.cost) < 0) {
			best = c
		}
	}
	for range pr.confinedTo(pr.countWithout(everyone.gone)) {
		pr.inPlay = pr.victimsInScope()
		consider()
		if pr.ordered {
			for range pr.domains {
				consider()
			}
		}
	}
	pr.inPlay = pr.victims
	if pr.resume(cmp.Or(best, everyone)); best == nil {
		pr.reprieve()
	}
	pr.reprieveByMoving()
	return pr.withinAllowances()
}

func anyNode(int, int) int { return 0 }

// choice is a placement and its victims.
type choice struct {
	placed []step
	gone   []*victim
	cost   cost
}

// withdraw takes the placement and its victims back, and returns them.
func (pr *preemptor) withdraw() *choice {
	c := &choice{placed: pr.placed, gone: slices.DeleteFunc(slices.Clone(pr.inPlay), func(v *victim) bool { return !v.gone })}
	c.cost = costOf(c.gone)
	pr.undo(pr.placed...)
	pr.placed = nil
	pr.setVictims(false, c.gone)
	return c
}

func (pr *preemptor) resume(c *choice) {
	pr.setVictims(true, c.gone)
	pr.placed = c.placed
	pr.redo(pr.placed...)
}

// countWithout counts capacity with some victims gone, and lists the domains that may then take the gang. Without a
// topology that is one nil domain.
func (pr *preemptor) countWithout(victims []*victim) []*topology.Domain {
	domains := []*topology.Domain{nil}
	if pr.ordered || pr.topology != nil && len(pr.MinResources) > 0 {
		pr.setVictims(true, victims)
		defer pr.setVictims(false, victims)
	}
	if pr.ordered {
		pr.countCapacity()
	}
	if pr.topology != nil {
		domains = pr.domainsAt(pr.Topology.Binding())
	}
	return domains
}

// victimsInScope lists those on the nodes that the shapes are confined to, and the rest of their gangs.
func (pr *preemptor) victimsInScope() (victims []*victim) {
	if pr.topology == nil {
		return pr.victims
	}
	widest := slices.MinFunc(pr.shapes, func(a, b *probe) int { return cmp.Compare(a.home.Depth, b.home.Depth) }).home.Nodes
	if len(widest) == len(pr.nodes) || !pr.underMax() {
		return pr.victims
	}
	gangs := sets.New[*victimGang]()
	for _, node := range widest {
		for _, v := range pr.byNode[node] {
			if v.gang == nil {
				victims = append(victims, v)
			} else if !gangs.Has(v.gang) {
				victims = append(victims, v.gang.members...)
				gangs.Insert(v.gang)
			}
		}
	}
	return victims
}

func (pr *preemptor) preemption() (out plan.Preemption) {
	wait := func(pod *v1.Pod) {
		out.Leaving++
		out.Grace = max(out.Grace, time.Duration(min(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0), math.MaxInt32))*time.Second)
	}
	for _, unit := range pr.units() {
		if gang := unit[0].gang; gang != nil && gang.broken() {
			out.Gangs = append(out.Gangs, gang.key)
		} else {
			out.Pods = append(out.Pods, unit[0].pod())
		}
		if unit[0].reclaimable && unit[0].borrowed > 0 {
			out.Reclaimed = out.Reclaimed.Union(sets.New(unit[0].pod().Namespace))
		}
		for _, v := range unit {
			wait(v.pod())
		}
	}
	index := pr.indexPlaced()
	for _, v := range pr.leaving {
		if !pr.keepsPlacement(index, []*victim{v}) {
			wait(v.pod())
		}
	}
	if len(pr.ended) > 0 && out.Leaving == 0 && !pr.keepsPlacementBesideEnded() {
		out.Leaving = len(pr.ended)
	}
	return out
}

type preemptor struct {
	*trial
	candidates
	placed []step
	// counted picks the pods that the members' terms and constraints count, and victimsCount is true if any victim is one.
	counted      []labels.Selector
	victimsCount bool
}
