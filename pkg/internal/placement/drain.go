package placement

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// fitOnceDrained places the pods where the work that the scenario does without is likely to end first.
func (t *trial) fitOnceDrained() plan.Result {
	work := t.residents(t.Without)
	t.freeEnded(t.devices.Ended(), true)
	t.setGone(true, slices.Concat(work...)...)
	usable := t.usable()
	result := plan.Result{Outcome: plan.NoFit}
	if !usable.HasAny(t.Held...) {
		if placed := t.placeOnceDrained(work); placed != nil {
			result = t.result(placed)
		}
	}
	result.Usable = usable
	return result
}

func (t *trial) usable() sets.Set[string] {
	if !t.ListsUsable {
		return nil
	}
	usable := sets.New[string]()
	for _, p := range t.shapes {
		restore := p.relax()
		for _, node := range p.scope {
			if !usable.Has(t.name(node)) && (t.fits(p, node) || t.mayOpen(p, node)) {
				usable.Insert(t.name(node))
			}
		}
		restore()
	}
	return usable
}

// placeOnceDrained takes the work that is gone, by node. It returns nil if it finds no way.
func (t *trial) placeOnceDrained(work [][]*resident) []step {
	if t.AsBefore && len(t.Earlier) > 0 && t.lackOfMinResources(t.all) == nil {
		placed := t.asBefore()
		if t.enough(placed) {
			return placed
		}
		t.undo(placed...)
	}
	drains := make([]drain, len(work))
	for node, residents := range work {
		drains[node] = t.drainOf(residents)
	}
	inTheWay := func(placed []step) (pods int) {
		nodes := sets.New[int]()
		for _, st := range placed {
			if !nodes.Has(st.node) {
				nodes.Insert(st.node)
				pods += drains[st.node].pods
			}
		}
		return pods
	}
	return t.solveInAll(func(a, b int) int { return drains[a].compare(drains[b]) }, inTheWay)
}

// mayOpen reports whether a node that has just refused a pod may take it at a known time, which an estimate would count on.
func (t *trial) mayOpen(p *probe, node int) bool {
	return p.rejections[node].Code() == fwk.Unschedulable &&
		slices.ContainsFunc(t.view(node).GetPods(), func(pod fwk.PodInfo) bool { return !t.Ends[pod.GetPod().UID].IsZero() })
}

// fitBesideNeighbours tries again with the pods that a member must be near, if the scenario did without any.
func (p *problem) fitBesideNeighbours(ctx context.Context, scenario plan.Scenario, refusal plan.Result) (plan.Result, error) {
	ends, attracts := scenario.Without, p.attraction()
	if attracts == nil || len(p.Occupants(func(pod *v1.Pod) bool { return attracts(pod) && ends(pod) })) == 0 {
		return refusal, nil
	}
	scenario.Without = func(pod *v1.Pod) bool { return ends(pod) && !attracts(pod) }
	return p.Fit(ctx, scenario)
}

// drain says how soon a node is likely to be rid of the work that is in a gang's way.
type drain struct {
	// open counts those of the pods that have no known end, and deadline is the last end that is known.
	pods, open int
	deadline   int64
	// youngest is when the last of the pods was bound: what has run longest tends to end first.
	youngest int64
}

func (t *trial) drainOf(residents []*resident) drain {
	var d drain
	for _, r := range residents {
		pod := r.pod()
		if pod.DeletionTimestamp != nil || !competes(r, t.shapes) && t.devices.Held(pod.UID) == 0 {
			continue
		}
		d.pods++
		d.youngest = max(d.youngest, podstate.BoundAt(pod).Unix())
		if end, known := t.Ends[pod.UID]; known {
			d.deadline = max(d.deadline, end.Unix())
		} else {
			d.open++
		}
	}
	return d
}

func competes(r *resident, shapes []*probe) bool {
	requested := r.CalculateResource().Resource
	for _, p := range shapes {
		for name := range p.requests {
			if amountOf(requested, name) > 0 {
				return true
			}
		}
	}
	return podstate.Exclusive(r.pod())
}

func (a drain) compare(b drain) int {
	return cmp.Or(cmp.Compare(a.open, b.open), cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.youngest, b.youngest))
}
