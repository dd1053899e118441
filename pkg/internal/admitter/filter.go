package admitter

import (
	"cmp"
	"context"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Filter is a verdict as it bears on each node. It takes no lock.
type Filter struct {
	admission.Verdict
	exclusion   placement.Exclusion
	confinement placement.Confinement
}

// NewFilter prepares a pod's verdict. With an error, the Filter is incomplete.
func NewFilter(ctx context.Context, planner *placement.Planner, pod *v1.Pod, v admission.Verdict) (*Filter, error) {
	exclusion, err := planner.Exclusion(ctx, pod, v.Reserved)
	confinement, confinementErr := planner.Confinement(pod, v.Topology)
	return &Filter{Verdict: v, exclusion: exclusion, confinement: confinement}, cmp.Or(err, confinementErr)
}

// Clone implements fwk.StateData. A Filter never changes.
func (f *Filter) Clone() fwk.StateData { return f }

// Check refuses a node that the verdict keeps its pod from.
func (f *Filter) Check(node fwk.NodeInfo) *fwk.Status {
	switch name := node.Node().Name; {
	case f.Node != "" && f.Node != name:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were not in the gang's plan")
	case f.Refusal != "":
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, f.Refusal)
	case f.Avoid.Has(name):
		return placement.Avoided()
	default:
		return cmp.Or(f.confinement.Check(node.Node()), f.exclusion.Check(node))
	}
}
