package placement

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// Shapes implements plan.Problem. It reads no claim, so pods are alike only if they name the same.
func (p *problem) Shapes() plan.Shapes {
	bare, watched := &problem{}, p.watched
	if t := p.Topology; t != nil {
		bare.Topology = &topology.Request{Constraint: t.Constraint, Annotations: t.Annotations}
	}
	// In a slice, each member has a place of its own. A Filter from outside may look at anything.
	canBeAlike := (p.Topology == nil || p.Topology.Slice.Size == 0) && !p.planner.unknownFilters.Has(p.pods[0].Spec.SchedulerName)
	shapes := plan.Shapes{ByPod: make(map[types.UID]plan.Shape, len(p.pods)), Of: func(pod *v1.Pod) (plan.Shape, bool) {
		signature, err := bare.traitsOf(pod, watched).signature()
		return plan.Shape{Traits: signature, Claims: claimsOf(pod)}, err == nil && canBeAlike
	}}
	for _, s := range p.shapes {
		first, _ := shapes.Of(s.pods[0]) // Prepare has encoded it
		for _, pod := range s.pods {
			shapes.ByPod[pod.UID] = plan.Shape{Traits: first.Traits, Claims: claimsOf(pod)}
		}
	}
	return shapes
}

// claimsOf names a pod's ResourceClaims and PersistentVolumeClaims. Those that are yet to be generated are its own.
func claimsOf(pod *v1.Pod) string {
	names := claim.Names(pod)
	if claim.Ungenerated(pod) {
		names = append(names, "pod/"+string(pod.UID))
	}
	for i := range pod.Spec.Volumes {
		if name := volumes.ClaimName(pod, &pod.Spec.Volumes[i]); name != "" {
			names = append(names, "volume/"+name)
		}
	}
	return strings.Join(names, " ")
}
