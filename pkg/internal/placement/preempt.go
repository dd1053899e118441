package placement

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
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

// Preempt implements plan.Problem. It first sees whether the gang fits with all victims gone, then takes the cheapest
// capacity until the gang is placed, and last reprieves each victim that turns out not to be needed.
func (p *problem) Preempt(ctx context.Context, scenario plan.Scenario, victims plan.Victims) (plan.Result, error) {
	budgets, err := p.planner.profiles[p.pods[0].Spec.SchedulerName].SharedInformerFactory().Policy().V1().PodDisruptionBudgets().Lister().List(labels.Everything())
	if err != nil {
		return plan.Result{}, err
	}
	all := newPreemptor(newTrial(ctx, p, scenario), victims, budgets)
	for _, v := range slices.Concat(all.byNode...) {
		all.take(v)
	}
	all.placed = all.pack(func(int, int) int { return 0 })
	if all.placed == nil {
		return plan.Result{Outcome: plan.NoFit}, all.err
	}
	best := all
	if few := newPreemptor(newTrial(ctx, p, scenario), victims, budgets); few.takeCheapest() {
		best = few
	}
	best.reprieve()
	result := best.result(best.placed)
	result.Preemption = best.preemption()
	return result, best.err
}

type preemptor struct {
	*trial
	candidates
	placed []step
}

// offer is capacity on a node for so many pods, at the price of its first victims.
type offer struct {
	node, victims, copies int
	cost
}

// takeCheapest reports whether it placed the gang.
func (pr *preemptor) takeCheapest() bool {
	for _, p := range pr.shapes {
		left := pr.wanted(p, pr.placed)
		offers, seen := make([][]offer, len(pr.nodes)), slices.Repeat([]int{-1}, len(pr.nodes))
		for left > 0 && pr.err == nil {
			best := pr.bestOffer(p, left, offers, seen)
			if best == nil {
				break
			}
			for _, v := range pr.byNode[best.node][:best.victims] {
				pr.take(v)
				pr.touch(v, seen)
			}
			steps := pr.fill(p, best.node, left)
			if len(steps) == 0 {
				return false
			}
			pr.placed, left = append(pr.placed, steps...), left-len(steps)
		}
	}
	return pr.enough(pr.placed) && pr.enoughInTotal()
}

// bestOffer renews the offers of the nodes that have changed since they were seen, and returns the cheapest, or nil.
func (pr *preemptor) bestOffer(p *probe, left int, offers [][]offer, seen []int) (best *offer) {
	for node := range pr.nodes {
		if seen[node] != pr.revisions[node] || pr.entangled {
			offers[node] = pr.offers(p, node, left)
			seen[node] = pr.revisions[node]
		}
		for i := range offers[node] {
			if o := &offers[node][i]; best == nil || o.compare(best, left) < 0 {
				best = o
			}
		}
	}
	return best
}

// touch outdates the offers whose price a victim has changed: those of its gang's nodes and its budgets' nodes.
func (pr *preemptor) touch(v *victim, seen []int) {
	var others []*victim
	if v.gang != nil {
		others = v.gang.members
	}
	for _, budget := range v.budgets {
		others = slices.Concat(others, budget.covers)
	}
	for _, other := range others {
		seen[other.node] = -1
	}
}

func (o *offer) compare(other *offer, left int) int {
	// Victims per pod placed, cross-multiplied.
	perPod := func(o, per *offer) int { return o.pods * min(per.copies, left) }
	return cmp.Or(
		cmp.Compare(o.violations, other.violations), cmp.Compare(o.priority, other.priority), compareBool(o.breaksGang, other.breaksGang),
		cmp.Compare(perPod(o, other), perPod(other, o)), cmp.Compare(other.oldest, o.oldest))
}

// offers lists what a node gives as its victims are taken, cheapest first.
func (pr *preemptor) offers(p *probe, node, most int) []offer {
	pr.sortVictims(node)
	var offers []offer
	var tried []*victim
	for taken, had := 0, 0; had < most; taken++ {
		if copies := pr.copies(p, node, most); copies > had {
			had, offers = copies, append(offers, offer{node: node, victims: taken, copies: copies, cost: pr.costOf(tried)})
		}
		if taken == len(pr.byNode[node]) || had == 0 && barsNode(p.rejections[node]) {
			break
		}
		if v := pr.byNode[node][taken]; !v.gone && pr.mayAlsoTake(v) {
			tried = append(tried, v)
			pr.setGone(true, v.resident)
		}
	}
	for _, v := range tried {
		pr.setGone(false, v.resident)
	}
	return offers
}

// enoughInTotal checks minResources, of which the placed pods are a part.
func (pr *preemptor) enoughInTotal() bool {
	if len(pr.MinResources) == 0 {
		return true
	}
	pr.undo(pr.placed...)
	defer pr.redo(pr.placed)
	return pr.lackOfMinResources() == nil
}

// reprieve gives back whom it can, the dearest first.
func (pr *preemptor) reprieve() {
	for _, unit := range pr.units() {
		pr.reprieveIfPossible(unit)
	}
}

func (pr *preemptor) reprieveIfPossible(unit []*victim) {
	affected := slices.DeleteFunc(slices.Clone(pr.placed), func(st step) bool {
		return !pr.entangled && !slices.ContainsFunc(unit, func(v *victim) bool { return v.node == st.node })
	})
	pr.undo(affected...)
	for _, v := range unit {
		pr.setGone(false, v.resident)
	}
	fits := true
	for _, st := range affected {
		fits = fits && pr.fits(st.probe, st.node)
		pr.redo([]step{st})
	}
	if fits && pr.enoughInTotal() {
		return
	}
	for _, v := range unit {
		pr.setGone(true, v.resident)
	}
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
		for _, v := range unit {
			wait(v.pod())
		}
	}
	for _, r := range pr.leaving {
		if slices.ContainsFunc(pr.placed, func(st step) bool { return st.node == r.node }) {
			wait(r.pod())
		}
	}
	return out
}
