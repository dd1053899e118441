package admission

import (
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// hope adds to the shortfall of a gang that also plans without the work below a priority, to preempt it or to wait it
// out. A new node may let that succeed, and so may the departure of any other pod.
type hope struct {
	capacity.Shortfall
	below int64
	// armed is true once there is such work. protected is true when some of it could not be preempted, as is so for the
	// members of an attempt until they are bound.
	armed, protected bool
	// preempts is true for the former, which reservations can be in the way of. raised is true once a change has given hope.
	preempts, raised bool
	// freed is true once the shortfall has seen room, which such work may then take before the gang's turn comes.
	freed bool
}

func (h *hope) beside(shortfall capacity.Shortfall) capacity.Shortfall {
	if h == nil || shortfall == nil {
		return shortfall
	}
	h.Shortfall = shortfall
	return h
}

func (h *hope) Causes() capacity.Causes {
	causes := h.Shortfall.Causes().With(capacity.NominationEnded) | capacity.OnANode
	if h.protected {
		causes = causes.With(capacity.MoreVictims)
	}
	if h.protected || !h.armed {
		causes = causes.With(capacity.PodBound)
	}
	return causes
}

func (h *hope) Observe(change capacity.Change) capacity.Hint {
	hint, hopeful := h.Shortfall.Observe(change), false
	switch change.Cause {
	case capacity.NodeChanged:
		hopeful = h.armed
	case capacity.PodLeft:
		hopeful = h.armed && (h.protected || !gives(change.Pod, h.below)) && h.Concerns(change.Node)
	case capacity.RolledBack:
		hopeful = h.armed && h.Concerns(change.Node)
	case capacity.NominationEnded:
		hopeful = h.armed
	case capacity.MoreVictims:
		hopeful = h.protected
	case capacity.PodBound:
		lower := int64(corehelpers.PodPriority(change.Pod)) < h.below
		h.armed, hopeful = h.armed || lower, lower && (h.protected || h.freed && !h.armed)
	default:
	}
	h.freed = h.freed || hint >= capacity.Possible
	if h.raised = h.raised || hopeful; hopeful {
		return max(hint, capacity.Possible)
	}
	return hint
}

func (h *hope) Recount(now capacity.Present) capacity.Hint {
	hint := h.Shortfall.Recount(now)
	h.freed = h.freed || now.Released
	if h.raised = h.raised || h.preempts && h.armed && now.Released; h.raised {
		return max(hint, capacity.Possible)
	}
	return hint
}
