package admitter

import (
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Filter refuses a node that a verdict keeps its pod from. It takes no lock.
func Filter(v admission.Verdict, node fwk.NodeInfo) *fwk.Status {
	switch name := node.Node().Name; {
	case v.Node != "" && v.Node != name:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were not in the gang's plan")
	case v.Avoid.Has(name):
		return placement.Avoided()
	default:
		return placement.RespectReservations(v.Reserved, v.Requests, node)
	}
}
