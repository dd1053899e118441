package podgroup

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Why says what a gated member waits for. It is empty for any other pod.
func (m *Manager) Why(uid types.UID) reason.Wait {
	if mem := m.members[uid]; mem != nil && mem.stage.waits() && !mem.gang.mayRun() {
		return mem.gang.why()
	}
	return reason.Wait{}
}

// Gate is why the members of a gang may not run.
type Gate struct {
	reason.Wait
	// Revision changes with anything but the words of the message. Until then, Effects.Explain has each member that needs telling.
	Revision uint64
}

// gateCause is what a gang's Gate has a revision for.
type gateCause struct {
	state    State
	capacity string
	claims   bool
}

// followGate gives the gang's Gate a new revision if it needs one.
func (m *Manager) followGate(g *queuedPodGroup) {
	if cause := (gateCause{g.state, g.blocked.Capacity.Reason, g.awaitsClaims()}); cause != g.gateCause {
		m.revision++
		g.gateCause, g.gateRevision = cause, m.revision
	}
}

// explain has a member told why it waits, if it is gated. It may be new, or say what kube-scheduler wrote of a failed cycle.
func (m *Manager) explain(mem *member) {
	if mem.stage.waits() && !mem.gang.mayRun() {
		m.effects.Explain = append(m.effects.Explain, mem.pod)
	}
}

// Gate is empty for a gang that may run, or of which no member waits.
func (m *Manager) Gate(key Key) Gate {
	if g := m.gangs[key]; g != nil && !g.mayRun() && g.waiting() > 0 {
		return Gate{Wait: g.why(), Revision: g.gateRevision}
	}
	return Gate{}
}

// Gated lists the members that wait with a gang which may not run.
func (m *Manager) Gated(key Key) []*v1.Pod {
	if g := m.gangs[key]; g != nil && !g.mayRun() {
		return g.waitingPods()
	}
	return nil
}

func (g *queuedPodGroup) why() reason.Wait {
	name := g.key.Name
	if g.awaitsClaims() && g.state == Placing {
		return reason.Waitf(v1alpha1.ReasonWaitingForClaims, "gang %s has its room, and waits for %s", name, g.attempt.claims[0])
	}
	switch g.state {
	case Missing:
		if kind, object, implied := strings.Cut(name, "/"); implied {
			return reason.Waitf(v1alpha1.ReasonPodGroupNotFound, "%s %q, which gives the size of the gang, is not found in namespace %s", kind, object, g.key.Namespace)
		}
		return reason.Waitf(v1alpha1.ReasonPodGroupNotFound, "PodGroup %q does not exist in namespace %s", name, g.key.Namespace)
	case Invalid:
		return reason.Waitf(v1alpha1.ReasonInvalidPodGroup, "gang %s cannot be scheduled: %s", name, g.spec.Problem)
	case Parked:
		return g.whyParked()
	case Requeueing:
		return reason.Waitf(v1alpha1.ReasonPodsReadyTimeout, "gang %s is backing off until %s, for requeue %d: %s",
			name, g.requeue.at.UTC().Format(time.RFC3339), g.requeue.count, g.requeue.cause.Message)
	case Incomplete:
		return reason.Waitf(v1alpha1.ReasonWaitingForMembers, "gang %s waits for members: %s", name, g.census())
	case BackingOff:
		return g.failure.cause.Prefixf("gang %s failed attempt %d and tries again at %s: ", name, g.failure.count, g.failure.retryAt.UTC().Format(time.RFC3339))
	case Limited:
		return g.blocked.Slots
	case Unschedulable:
		return g.whyUnschedulable()
	case Admitted:
		if g.blocked.Capacity.Reason != "" && g.counts[idle] > 0 {
			return g.blocked.Capacity.Prefixf("gang %s lacks %d of %d members: ", name, g.missing(), g.spec.MinMember)
		}
		return reason.Wait{}
	default:
		return reason.Waitf(v1alpha1.ReasonQueued, "gang %s waits for its turn", name)
	}
}

func (g *queuedPodGroup) census() string {
	text := cmp.Or(g.missingRoles(), fmt.Sprintf("%d of %d members exist", g.waiting(), g.quorum()))
	if n := g.counts[schedulingGated]; n > 0 {
		text += fmt.Sprintf(", not counting %d with scheduling gates", n)
	}
	if n := g.spec.MinMember - g.quorum(); n > 0 {
		text += fmt.Sprintf(" (minMember %d, less %d that have ended or have a node)", g.spec.MinMember, n)
	}
	return text
}

func (g *queuedPodGroup) whyUnschedulable() reason.Wait {
	switch why, name := g.blocked.Capacity, g.key.Name; why.Reason {
	case v1alpha1.ReasonWaitingForClaims:
		return why.Prefixf("gang %s cannot start: ", name)
	case v1alpha1.ReasonQuotaExceeded:
		return why.Prefixf("gang %s waits for its quota: ", name)
	case v1alpha1.ReasonWaitingForTopology:
		return why.Prefixf("gang %s waits until %s for the level that it prefers: ", name, g.prefersUntil().UTC().Format(time.RFC3339))
	default:
		return why.Prefixf("gang %s waits for room: ", name)
	}
}

func (g *queuedPodGroup) whyParked() reason.Wait {
	const resume = "set spec.active to true in its RunRecord to resume it"
	if g.requeue.exhausted {
		return reason.Waitf(v1alpha1.ReasonRequeuingLimitExceeded, "gang %s is parked after %d requeues; %s. Last time, %s",
			g.key.Name, g.requeue.count, resume, g.requeue.cause.Message)
	}
	return reason.Waitf(v1alpha1.ReasonDeactivated, "gang %s is parked; %s", g.key.Name, resume)
}

// cause is why the gang has come to its state from the one last reported.
func (g *queuedPodGroup) cause() string {
	switch state := g.state; {
	case state == Incomplete && g.reported == Admitted && g.admittedAt.IsZero() && g.requeue.cause.Reason != "":
		return g.requeue.cause.Message
	case state == Incomplete && g.reported == Admitted:
		return "no member is alive any more"
	case state == Placing:
		return fmt.Sprintf("an attempt has begun, for a quorum of %d", g.quorum())
	case state == Admitted:
		return fmt.Sprintf("%d of its %d members have nodes", g.placed(), g.placed()+g.waiting())
	default:
		return g.why().Message
	}
}
