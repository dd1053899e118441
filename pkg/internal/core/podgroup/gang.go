package podgroup

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// MaxAttemptTimeout leaves a minute below the framework's own limit on Permit, so that the gang's deadline always
// comes before any member's.
const MaxAttemptTimeout = 14 * time.Minute

// queuedPodGroup is one gang: its members, its state and its place in the queue.
type queuedPodGroup struct {
	key Key
	// spec is given, the one from SetSpec, with what the rules add to its MinMember and its Problem.
	spec, given *Spec
	rules
	members  map[types.UID]*member
	jobs     jobs
	restarts restarts
	headcount
	// priorities and owners count the members that wait for a node.
	priorities map[int32]int
	owners     map[types.UID]int

	// irreplaceable counts the placed members that nothing would recreate.
	irreplaceable int

	// reported is the state of the last Transition.
	state, reported State
	// admitted is true from its start, while a member is alive or binding.
	admitted bool
	history

	attempt *attempt
	blocked Blocked
	// representative is the member that asked for the last plan, and is woken for the next.
	representative *member
	revision       uint64
	// refused is set from when a plan has found that the gang does not fit, until its next revision.
	refused *refused

	gateCause    gateCause
	gateRevision uint64
}

// history is what a gang has been through under one PodGroup.
type history struct {
	timestamp time.Time
	// fixed is true once the timestamp no longer follows the earliest member.
	fixed bool
	// firstBound is when this process saw the first binding since admittedAt.
	admittedAt, firstBound time.Time
	// whole is true once minMember members of the latest attempt were bound.
	whole bool
	// lostNode is true once a member of the latest attempt was not bound to the node that it was released for.
	lostNode bool
	failure  failure
	credit   credit
	readiness
	requeue requeue
	recordSpec
	// generation is that of the record's spec last seen.
	generation int64
	// lastEnd is when the last member finished, and anyFailed is true while a failure has left the latest attempt short.
	lastEnd   time.Time
	anyFailed bool
	// ended is true from when its work was over until the next member comes, and lastOwner is the owner of the last.
	ended     bool
	lastOwner types.UID
}

func newQueuedPodGroup(key Key) *queuedPodGroup {
	return &queuedPodGroup{
		key:        key,
		members:    map[types.UID]*member{},
		restarts:   newRestarts(),
		rules:      rules{carried: annotation.Members{}},
		priorities: map[int32]int{},
		owners:     map[types.UID]int{},
	}
}

// id has an empty Subject while there is no PodGroup.
func (g *queuedPodGroup) id() subject.ID {
	if g.spec == nil {
		return subject.ID{Namespace: g.key.Namespace}
	}
	return subject.ID{Namespace: g.key.Namespace, Subject: g.spec.Subject}
}

// priority is the highest among the members that wait.
func (g *queuedPodGroup) priority() int32 {
	var highest int32
	first := true
	for priority := range g.priorities {
		if first || priority > highest {
			highest, first = priority, false
		}
	}
	return highest
}

func (m *Manager) timeout(g *queuedPodGroup) time.Duration {
	if g.spec != nil && g.spec.Timeout > 0 {
		return min(g.spec.Timeout, MaxAttemptTimeout)
	}
	return min(m.config.AttemptTimeout, MaxAttemptTimeout)
}

// at lists the members whose stage passes a test, by name, so that no effect follows the order of a map.
func (g *queuedPodGroup) at(test func(stage) bool) []*member {
	var found []*member
	for _, mem := range g.members {
		if test(mem.stage) {
			found = append(found, mem)
		}
	}
	slices.SortFunc(found, func(a, b *member) int { return podstate.Compare(a.pod, b.pod) })
	return found
}
