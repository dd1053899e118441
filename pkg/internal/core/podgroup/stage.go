package podgroup

import (
	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// stage is where a member stands. The stages from idle to binding are the scheduler's steps with an unbound pod;
// the rest are read from the pod.
type stage int

const (
	// ignored is a terminating, evicted or superseded pod, one that ended for that reason, or one that ran under an earlier PodGroup of this name and has ended.
	ignored stage = iota
	schedulingGated
	idle
	// deferred waits in this attempt for a sibling to have a node first.
	deferred
	// skipped takes no further part in this attempt.
	skipped
	// assumed has a node and waits in Permit.
	assumed
	// rejected was turned away from Permit, and has not yet given up its node.
	rejected
	binding
	bound
	running
	// leftover is alive, and was bound under an earlier PodGroup of this name.
	leftover
	succeeded
	failed
	stageCount
)

func (s stage) is(other stage) bool { return s == other }
func (s stage) waits() bool         { return s >= idle && s <= rejected }
func (s stage) alive() bool         { return s == bound || s == running }

// tentative is true for a member that has a node which it may yet give up.
func (s stage) tentative() bool { return s == assumed || s == rejected || s == binding }

// placed is true for a member that is alive, or whose binding is on its way.
func (s stage) placed() bool { return s == binding || s.alive() }

func stageOf(mem *member) stage {
	pod := mem.pod
	switch {
	case mem.victim, mem.interrupted, mem.superseded, podstate.Finished(pod) && mem.former:
		return ignored
	case pod.Status.Phase == v1.PodSucceeded:
		return succeeded
	case pod.Status.Phase == v1.PodFailed:
		return failed
	case pod.DeletionTimestamp != nil:
		return ignored
	case mem.former && (pod.Spec.NodeName != "" || mem.stage == binding):
		return leftover
	case pod.Status.Phase == v1.PodRunning:
		return running
	case pod.Spec.NodeName != "":
		return bound
	case len(pod.Spec.SchedulingGates) > 0:
		return schedulingGated
	case mem.stage.waits() || mem.stage == binding:
		return mem.stage
	default:
		return idle
	}
}

// setStage is the one place that changes a member's stage, and so keeps every count right.
func (m *Manager) setStage(mem *member, to stage) {
	m.count(mem, -1)
	mem.stage, mem.priority, mem.owner = to, corehelpers.PodPriority(mem.pod), podstate.Owner(mem.pod)
	mem.jobSet = workload.JobSetOf(mem.pod)
	mem.role, mem.otherRole = mem.gang.roleOf(mem)
	mem.ready = isReady(mem.pod) && (to.alive() || to == leftover && mem.owner != "")
	mem.irreplaceable = to.placed() && !comesBack(mem.pod)
	m.count(mem, +1)
}

func (m *Manager) count(mem *member, delta int) {
	g := mem.gang
	g.add(mem, delta)
	g.countRole(mem, delta)
	if mem.stage.placed() {
		adjust(m.placed, mem.priority, delta)
	}
	if mem.stage == assumed || mem.stage == rejected {
		adjust(m.inAttempts, mem.priority, delta)
	}
	if mem.irreplaceable {
		g.irreplaceable += delta
	}
	if mem.stage.waits() {
		adjust(g.priorities, mem.priority, delta)
		adjust(g.owners, mem.owner, delta)
	}
	if mem.stage.waits() && mem.jobSet != "" {
		adjust(g.owners, mem.jobSet, delta)
	}
	if mem.stage.tentative() {
		m.tentative += delta
	}
}

func adjust[K comparable](counts map[K]int, key K, delta int) {
	counts[key] += delta
	if counts[key] == 0 {
		delete(counts, key)
	}
}
