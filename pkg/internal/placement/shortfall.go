package placement

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
)

// shortfall is why a gang does not fit. It follows the cluster's changes by arithmetic alone, at the
// cost of one node each, so that the gang is planned again only when that can succeed.
type shortfall struct {
	why reason.Wait
	// domains is set with a topology.
	domains  *domainShortfall
	minimums deficit
	reserved capacity.Reservations
	shapes   []*supply
	// totals is set instead of shapes when minResources was lacking.
	totals *totals
	// causes are the changes of which arithmetic cannot tell the effect.
	causes capacity.Causes
	// interest narrows those that are an object's.
	interest interest
	// rough is true when more than resources kept pods off a node, so that arithmetic promises little.
	rough bool
	// devices is set if the pods lack any.
	devices *devices.Shortage
	// selectors pick the pods whose binding can help.
	selectors []labels.Selector

	// lacked is how many pods found no place by the plan's own counts.
	lacked int
	// hopes holds the nodes on which hope has rested since the last Recount, and keptOut those that a reservation refused.
	hopes, keptOut sets.Set[string]
	// beyond is the most that a change has promised which arithmetic cannot follow.
	beyond capacity.Hint
}

var _ capacity.Shortfall = (*shortfall)(nil)

func (t *trial) shortfall(best []step) *shortfall {
	if t.hindered {
		t.rejectBeside(best)
	}
	interest := t.interest()
	s := &shortfall{why: t.explain().Prefixf("%d of %d fit, ", t.fitting(best), t.Min()), rough: t.hindered, selectors: t.selectors(), minimums: t.minimums(), reserved: t.reserved, causes: interest.causes(), interest: interest}
	s.hopes, s.keptOut = sets.New[string](), sets.New[string]()
	if t.sawNominated {
		s.causes = s.causes.With(capacity.NominationEnded)
	}
	if t.hindered {
		s.causes = s.causes.With(neighbourly...)
	}
	// A node is refused for the first of its causes, which may hide what the claims lack.
	if t.ordered && len(t.demands.devices)+len(t.demands.volumes) > 0 {
		s.causes = s.causes.With(claimCauses...)
	}
	// A change does not tell how many devices its node has free, and any node may have a resource from a DRA driver.
	scarce := t.scarce()
	s.rough = s.rough || slices.ContainsFunc(scarce, t.inventory.Serves)
	scarce = slices.DeleteFunc(scarce, t.inventory.Serves)
	if slices.ContainsFunc(t.shapes, (*probe).lacksDevices) {
		s.devices, s.rough = t.shortage(t.deficitAfter(best).total()), true
		s.causes = s.causes.With(claimCauses...)
	}
	for _, p := range t.shapes {
		sup := t.supplyOf(p, scarce)
		if p.reach != nil {
			// A node may get the labels that the volumes ask for.
			s.causes = s.causes.With(capacity.NodeChanged)
		}
		s.causes, s.rough = s.causes|p.hidden, s.rough || p.hidden != 0
		for node, status := range p.rejections {
			if barsNode(status) {
				sup.barred.Insert(t.name(node))
			} else if status.Plugin() == reservedPlugin {
				s.keptOut.Insert(t.name(node))
			}
			s.causes = s.causes.With(causesOf(status)...)
			s.rough = s.rough || !barsNode(status) && status.Plugin() != names.NodeResourcesFit && status.Plugin() != reservedPlugin
		}
		s.shapes = append(s.shapes, sup)
	}
	s.lacked = s.lacking()
	return s
}

// fitting is how many of the pods that a quorum needs are placed.
func (t *trial) fitting(placed []step) int { return t.Min() - t.deficitAfter(placed).total() }

// neighbourly lists the changes that can satisfy an affinity or a spread constraint.
var neighbourly = []capacity.Cause{capacity.PodLeft, capacity.RolledBack, capacity.NodeChanged, capacity.PodBound, capacity.NeighboursChanged}

// rejectBeside notes why the pods that a placement leaves out fit nowhere.
func (t *trial) rejectBeside(placed []step) {
	t.redo(placed...)
	for _, p := range t.shapes {
		for i, nodes := 0, t.reachable(p.shape); i < len(nodes) && p.left() > 0; i++ {
			t.fits(p, nodes[i])
		}
	}
	t.undo(placed...)
}

func barsNode(status *fwk.Status) bool {
	if status == nil {
		return false
	}
	switch status.Plugin() {
	case names.NodeUnschedulable, names.NodeName, names.TaintToleration, names.NodeAffinity, topologyPlugin:
		return true
	default:
		return false
	}
}

// causesOf lists the changes that may undo a refusal in ways that arithmetic on one node does not show.
func causesOf(status *fwk.Status) []capacity.Cause {
	switch {
	case barsNode(status), status.Plugin() == names.NodePorts, status.Plugin() == reservedPlugin, status.Plugin() == names.NodeResourcesFit:
		return nil
	case status.Plugin() == names.InterPodAffinity, status.Plugin() == names.PodTopologySpread:
		return neighbourly
	default:
		return claimCauses
	}
}

// claimCauses lists the changes of pods and nodes that can give a pod its devices or volumes.
var claimCauses = []capacity.Cause{capacity.PodLeft, capacity.RolledBack, capacity.NodeChanged}

// Concerns implements capacity.Shortfall.
func (s *shortfall) Concerns(node string) bool {
	return s.totals != nil || slices.ContainsFunc(s.shapes, func(sup *supply) bool { return !sup.bars(node) })
}

// Why implements capacity.Shortfall.
func (s *shortfall) Why() reason.Wait { return s.why }

// scarce lists the resources that a Filter found lacking, or that are reserved, in order of name.
func (t *trial) scarce() []v1.ResourceName {
	scarce := sets.New[v1.ResourceName]()
	for _, p := range t.shapes {
		for node, status := range p.rejections {
			scarce.Insert(lacking(status)...)
			if status.Plugin() == reservedPlugin {
				scarce.Insert(slices.Collect(maps.Keys(t.reserved[t.name(node)].Resources))...)
			}
		}
	}
	return sets.List(scarce)
}
