package placement

import (
	"math"
	"slices"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// filter is what the profile's Filters say of one more pod on a node. It does not run them where that is known.
func (t *trial) filter(p *probe, node int) *fwk.Status {
	info := t.view(node)
	// VolumeBinding's Filter leaves state for its Score.
	repeats := !t.copied[node] && !p.listens && p.volumes == nil
	if status, known := p.unchanged[node]; known && repeats {
		return t.learn(p, status)
	}
	if t.atMost(p, node) == 0 {
		return p.shortOf
	}
	if p.spread.stale && !p.state.GetSkipFilterPlugins().Has(names.PodTopologySpread) {
		p.spread.correct()
	}
	status := p.framework.RunFilterPlugins(t.ctx, p.state, p.pod, info)
	if repeats {
		p.unchanged[node] = status
	}
	return t.learn(p, status)
}

// learn notes the resources that a refusal shows the Filters to count. It does so only if nobody reads the trial's reasons.
func (t *trial) learn(p *probe, status *fwk.Status) *fwk.Status {
	if status == nil || !t.unexplained || p.devices != nil {
		return status
	}
	for _, name := range lacking(status) {
		if !slices.Contains(p.counted, name) && p.requests[name] > 0 {
			p.counted, p.shortOf = append(p.counted, name), status
		}
	}
	return status
}

// atMost bounds by those resources how many more pods of a shape a node takes.
func (t *trial) atMost(p *probe, node int) int {
	most := int64(math.MaxInt32)
	for _, name := range p.counted {
		most = min(most, max(0, freeOf(t.view(node), name))/p.requests[name])
	}
	return int(most)
}
