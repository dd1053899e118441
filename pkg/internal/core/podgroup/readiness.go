package podgroup

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// ReadyPolicy says what happens to a gang that is placed and does not get ready.
type ReadyPolicy struct {
	// Timeout runs from admission, and RecoveryTimeout from losing readiness. 0 turns either off.
	Timeout, RecoveryTimeout time.Duration
	Backoff                  backoff.Exponential
	// Limit is how many requeues are allowed; negative means any number.
	Limit int32
	// KeepPlace leaves a requeued gang its timestamp.
	KeepPlace bool
	// Asked is true when the PodGroup itself sets Timeout, and both then apply to any pods. RecoveryAsked is so for the other alone.
	Asked, RecoveryAsked bool
}

// readiness is how an admitted attempt is doing.
type readiness struct {
	// started is true once minMember members were ready or had succeeded, and lostAt is set while fewer are since.
	started bool
	lostAt  time.Time
}

func isReady(pod *v1.Pod) bool {
	c := podstate.Condition(pod, v1.PodReady)
	return c != nil && c.Status == v1.ConditionTrue
}

// recreating lists the kinds of owner that are known to replace a deleted pod. Others, such as a SparkApplication, may fail.
var recreating = []string{
	"Job", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "CloneSet", "RayCluster",
	"MPIJob", "PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob",
}

// comesBack reports whether deleting a pod has it recreated, at no cost to its workload's result. Tekton and Argo
// would fail the task.
func comesBack(pod *v1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && slices.Contains(recreating, owner.Kind) &&
		pod.Labels["tekton.dev/taskRun"] == "" && pod.Labels["workflows.argoproj.io/workflow"] == ""
}

// mustBeReady counts a success as ready, since a Job that runs in waves always has a pod that is starting. It is at
// least 1, since a later wave owes nothing to the first.
func (g *queuedPodGroup) mustBeReady() int {
	return max(1, min(g.needed(), g.spec.MinMember-g.credit.total()))
}

// unready is how many more members must be ready.
func (g *queuedPodGroup) unready() int {
	return g.lacks(g.mustBeReady(), func(h *headcount) int { return h.ready })
}

// noteWave starts the timeout anew when a member's success leaves only pods of a later wave, of which none is ready.
func (g *queuedPodGroup) noteWave(now time.Time) {
	if g.admitted && g.ready == 0 && g.placed() > 0 && g.credit.total() >= g.spec.MinMember {
		g.readiness, g.admittedAt = readiness{}, now
	}
}

// followReadiness notes a change of an admitted gang's readiness.
func (m *Manager) followReadiness(g *queuedPodGroup, now time.Time) {
	if g.spec == nil || !g.admitted {
		return
	}
	before := g.readiness
	if g.unready() == 0 {
		g.readiness, g.requeue.badNodes = readiness{started: true}, nil
	} else if g.started && g.lostAt.IsZero() {
		g.lostAt = now
	}
	if g.readiness != before {
		m.changed(g, g.spec.Ready.timed())
	}
}

func (p ReadyPolicy) timed() bool { return p.Timeout > 0 || p.RecoveryTimeout > 0 }

// readyBy is when an admitted gang that is not ready is evicted, or zero. A slow binding is not the members' doing, so
// their time runs from the first.
func (g *queuedPodGroup) readyBy() time.Time {
	if g.state != Admitted || !g.started && g.alive() == 0 {
		return time.Time{}
	}
	policy := g.spec.Ready
	switch applies := g.irreplaceable == 0 || policy.Asked; {
	case !g.started && policy.Timeout > 0 && !g.admittedAt.IsZero() && applies:
		return slices.MaxFunc([]time.Time{g.admittedAt, g.firstBound}, time.Time.Compare).Add(policy.Timeout)
	case !g.lostAt.IsZero() && policy.RecoveryTimeout > 0 && (applies || policy.RecoveryAsked):
		return g.lostAt.Add(policy.RecoveryTimeout)
	}
	return time.Time{}
}

// diagnose names the member most likely to blame, and the nodes to avoid. Members that never started come before
// those that run, which may only be waiting for them.
func (g *queuedPodGroup) diagnose() (culprit string, nodes []string) {
	var stuck, unready []*member
	for _, mem := range g.members {
		switch {
		case !mem.stage.alive() || mem.ready:
		case mem.stage == bound || podstate.WaitingContainer(mem.pod) != nil:
			stuck = append(stuck, mem)
		default:
			unready = append(unready, mem)
		}
	}
	if len(stuck) == 0 {
		stuck = unready
	}
	if len(stuck) == 0 {
		return fmt.Sprintf("%d members are missing", g.unready()), nil
	}
	for _, mem := range stuck {
		nodes = append(nodes, mem.pod.Spec.NodeName)
	}
	pod := slices.MinFunc(stuck, func(a, b *member) int { return cmp.Compare(a.pod.Name, b.pod.Name) }).pod
	return podstate.WhyNotReady(pod).Message, nodes
}
