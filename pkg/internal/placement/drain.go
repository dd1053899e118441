package placement

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// fitOnceDrained places the pods where the work that the scenario does without is likely to end first.
func (t *trial) fitOnceDrained() plan.Result {
	t.makeExact()
	work := t.residents(t.Without)
	drains := make([]drain, len(work))
	for node, residents := range work {
		t.setGone(true, residents...)
		drains[node] = drainOf(residents, t.shapes)
	}
	usable := sets.New[string]()
	for node := range t.nodes {
		if slices.ContainsFunc(t.shapes, func(p *probe) bool { return t.fits(p, node) }) {
			usable.Insert(t.name(node))
		}
	}
	result := plan.Result{Outcome: plan.NoFit}
	if placed := t.pack(func(a, b int) int { return drains[a].compare(drains[b]) }); placed != nil {
		result = t.result(placed)
	}
	result.Usable = usable
	return result
}

// drain says how soon a node is likely to be rid of the work that is in a gang's way.
type drain struct {
	// open counts the pods with no known end, and deadline is the last end that is known.
	open     int
	deadline int64
	// youngest is when the last of the pods was bound: what has run longest tends to end first.
	youngest int64
}

func drainOf(residents []*resident, shapes []*probe) drain {
	var d drain
	for _, r := range residents {
		pod := r.pod()
		if pod.DeletionTimestamp != nil || !competes(capacity.Requests(pod), shapes) {
			continue
		}
		bound := podstate.BoundAt(pod).Unix()
		d.youngest = max(d.youngest, bound)
		if pod.Spec.ActiveDeadlineSeconds == nil {
			d.open++
		} else {
			d.deadline = max(d.deadline, bound+*pod.Spec.ActiveDeadlineSeconds)
		}
	}
	return d
}

func competes(requests capacity.Resources, shapes []*probe) bool {
	for name := range requests {
		if name != v1.ResourcePods && slices.ContainsFunc(shapes, func(p *probe) bool { return p.requests[name] > 0 }) {
			return true
		}
	}
	return false
}

func (a drain) compare(b drain) int {
	return cmp.Or(cmp.Compare(a.open, b.open), cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.youngest, b.youngest))
}
