package podgroup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// restore takes up the history that an earlier process stored.
func (g *queuedPodGroup) restore(record *v1alpha1.RunRecord) {
	g.history = history{}
	if record == nil {
		return
	}
	// What the user did to the spec meanwhile applies to the stored state.
	defer g.follow(record)
	if record.Status.Gang == nil {
		return
	}
	status, gang := record.Status, record.Status.Gang
	g.timestamp, g.admittedAt, g.whole = TimeOf(status.QueueTimestamp), TimeOf(status.AdmittedAt), gang.Whole
	g.fixed = !g.timestamp.IsZero() && (gang.FailedAttempts > 0 || status.AdmittedAt != nil || len(gang.Succeeded) > 0 || status.RequeueState != nil)
	g.failure = failure{
		count:   gang.FailedAttempts,
		retryAt: TimeOf(gang.RetryAt),
		cause:   attemptFailed(gang.LastFailure),
	}
	if status.Reason == v1alpha1.ReasonUnschedulable {
		g.failure.cause.Reason, g.failure.cause.Facts = status.Reason, reason.Recorded(&status).Facts
	}
	g.recordSpec = recordSpec{inactive: status.Reason == v1alpha1.ReasonDeactivated, promotion: gang.Promotion}
	g.generation, g.readiness = status.ObservedGeneration, readiness{started: gang.Started, lostAt: TimeOf(gang.UnreadySince)}
	g.requeue = requeue{exhausted: gang.RequeuesExhausted, badNodes: slices.Clone(gang.BadNodes), latestBad: len(gang.BadNodes), stored: tally.Split(gang.Victims)}
	if state := status.RequeueState; state != nil {
		g.requeue.count, g.requeue.at = state.Count, TimeOf(state.RequeueAt)
	}
	if evicted := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionEvicted); evicted != nil {
		g.requeue.cause = reason.Wait{Reason: evicted.Reason, Message: evicted.Message}
	}
	g.anyFailed, g.ended = status.Reason == v1alpha1.ReasonFailed, status.Phase == v1alpha1.PhaseFinished
	g.credit = credit{byOwner: map[types.UID]int{}, complete: gang.Whole || len(gang.Succeeded) > 0, counted: tally.Restore(gang.Counted)}
	for _, entry := range gang.Succeeded {
		g.credit.byOwner[entry.Owner] = int(entry.Count)
	}
	g.credit.byRole = map[string]int{}
	for _, r := range gang.Roles {
		if r.Succeeded > 0 {
			g.credit.byRole[r.Name] = int(r.Succeeded)
		}
	}
}

// store writes the history into a record's status.
func (g *queuedPodGroup) store(status *v1alpha1.RunRecordStatus, levels topology.Levels) {
	status.QueueTimestamp, status.AdmittedAt = MicroTime(g.timestamp), MicroTime(g.admittedAt)
	status.Gang = &v1alpha1.GangStatus{
		MinMember:         int32(g.spec.MinMember),
		Promotion:         g.promotion,
		Whole:             g.whole,
		FailedAttempts:    g.failure.count,
		RetryAt:           MicroTime(g.failure.retryAt),
		LastFailure:       g.failure.cause.Message,
		Started:           g.started,
		UnreadySince:      MicroTime(g.lostAt),
		Victims:           g.victims(),
		BadNodes:          slices.Clone(g.requeue.badNodes),
		RequeuesExhausted: g.requeue.exhausted,
		Counted:           g.credit.counted.Snapshot(),
		Roles:             g.rolesToStore(),
	}
	if g.topology != (topology.Constraint{}) {
		status.Gang.Topology = &v1alpha1.TopologyStatus{Levels: slices.Clone(levels), Annotations: maps.Clone(g.spec.Annotations)}
	}
	if g.credit.total() > 0 || g.credit.complete && len(g.jobs) > 0 && g.spec.Subject.Kind != workload.KindJob {
		status.Gang.Succeeded = g.credit.snapshot()
	}
}

// rolesToStore has those with credit too, since the pods that named them may be about to come back.
func (g *queuedPodGroup) rolesToStore() (roles []v1alpha1.RoleStatus) {
	for _, r := range g.roles {
		roles = append(roles, v1alpha1.RoleStatus{Name: r.Name, Min: int32(r.Min), Succeeded: int32(g.credit.byRole[r.Name])})
	}
	for _, name := range slices.Sorted(maps.Keys(g.credit.byRole)) {
		if g.minimums.Index(name) < 0 && len(roles) < role.MostRoles {
			roles = append(roles, v1alpha1.RoleStatus{Name: name, Succeeded: int32(g.credit.byRole[name])})
		}
	}
	return roles
}

// TimeOf reads a time from a record.
func TimeOf(t *metav1.MicroTime) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

// MicroTime is a time as a record holds it.
func MicroTime(t time.Time) *metav1.MicroTime {
	if t.IsZero() {
		return nil
	}
	return &metav1.MicroTime{Time: t.Truncate(time.Microsecond)}
}

// Describe fills in the status of a gang's RunRecord. It reports whether the gang has pods of ours, and so is ours
// to keep a record of.
func (m *Manager) Describe(id subject.ID, status *v1alpha1.RunRecordStatus, now time.Time) bool {
	g := m.find(id)
	if g == nil {
		m.describeAbsent(id, status, now)
		return false
	}
	g.store(status, m.config.Levels)
	g.describeRequeue(status, now)
	if g.waiting() > 0 {
		status.Priority = g.priority()
	}
	switch phase, end := g.phase(), g.end(); {
	case len(g.members)+len(g.jobs) == 0 && status.Phase == v1alpha1.PhaseFinished:
	case end.Reason != "":
		describeEnd(status, end, now)
	case g.state == Parked:
		reason.Report(status, v1alpha1.PhaseParked, g.why())
	case phase == pgv1alpha1.PodGroupRunning:
		reason.Report(status, v1alpha1.PhaseRunning, reason.Wait{})
	case g.state == Admitted:
		reason.Report(status, v1alpha1.PhaseScheduled, g.why())
	default:
		reason.Report(status, v1alpha1.PhaseWaiting, g.why())
	}
	return g.ours() && !g.passing()
}

// describeAbsent is for a gang of which this process has seen no pod, or which is gone. Its Jobs may still be there.
func (m *Manager) describeAbsent(id subject.ID, status *v1alpha1.RunRecordStatus, now time.Time) {
	key, _ := id.Gang()
	_, exists := m.jobs[key][id.Subject.UID]
	switch {
	case status.Phase == v1alpha1.PhaseFinished:
	case exists || id.Subject.Kind == workload.KindJobSet && len(m.jobs[key]) > 0 && m.gangs[key] == nil:
		if end := m.jobs[key].outcome(nil); end.Reason != "" {
			describeEnd(status, end, now)
		}
	default:
		deleted := reason.Waitf(v1alpha1.ReasonDeleted, "%s was deleted", id.Subject.Kind)
		describeEnd(status, cmp.Or(m.jobs[key].lastOutcome(status.Gang), deleted), now)
	}
}

func describeEnd(status *v1alpha1.RunRecordStatus, end reason.Wait, now time.Time) {
	if end.Reason == v1alpha1.ReasonSuspended {
		reason.Report(status, v1alpha1.PhaseWaiting, end)
	} else {
		reason.Finish(status, end.Reason, end.Message, now)
	}
}

// describeRequeue sets the conditions, in Kueue's words.
func (g *queuedPodGroup) describeRequeue(status *v1alpha1.RunRecordStatus, now time.Time) {
	r := &g.requeue
	status.RequeueState = nil
	if r.count > 0 {
		status.RequeueState = &v1alpha1.RequeueState{Count: r.count}
		if now.Before(r.at) {
			status.RequeueState.RequeueAt = MicroTime(r.at)
		}
	}
	g.describeReadiness(status, now)
	if r.cause.Reason == "" {
		return
	}
	if g.admittedAt.IsZero() {
		reason.SetCondition(status, v1alpha1.ConditionEvicted, true, r.cause, now)
	} else {
		reason.SetCondition(status, v1alpha1.ConditionEvicted, false, reason.Wait{Reason: v1alpha1.ReasonAdmitted, Message: r.cause.Message}, now)
	}
	switch {
	case g.state == Parked || g.state == Requeueing:
		reason.SetCondition(status, v1alpha1.ConditionRequeued, false, g.why(), now)
	case r.cause.Reason == v1alpha1.ReasonPreempted:
		reason.SetCondition(status, v1alpha1.ConditionRequeued, true, r.cause, now)
	case r.count == 0:
		reason.SetCondition(status, v1alpha1.ConditionRequeued, true, reason.Wait{Reason: v1alpha1.ReasonReactivated, Message: "the gang was resumed"}, now)
	default:
		reason.SetCondition(status, v1alpha1.ConditionRequeued, true, reason.Wait{Reason: v1alpha1.ReasonBackoffFinished, Message: "the backoff is over"}, now)
	}
}

func (g *queuedPodGroup) describeReadiness(status *v1alpha1.RunRecordStatus, now time.Time) {
	before := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionPodsReady)
	ready, wait := false, reason.Waitf(v1alpha1.ReasonWaitForStart, "fewer than %d members are ready or have succeeded", g.spec.MinMember)
	if i := slices.IndexFunc(g.roles, func(r *roleCount) bool { return r.ready < g.neededOf(r) }); i >= 0 {
		wait.Message = fmt.Sprintf("fewer than %d members of the role %s are ready or have succeeded", g.roles[i].Min, g.roles[i].Name)
	}
	switch {
	case !g.admitted && (before == nil || g.credit.total() >= g.spec.MinMember):
		return
	case g.started && g.lostAt.IsZero():
		ready, wait = true, reason.Waitf(v1alpha1.ReasonStarted, "%d members are ready or have succeeded", g.spec.MinMember)
		if before != nil && (before.Reason == v1alpha1.ReasonWaitForRecovery || before.Reason == v1alpha1.ReasonRecovered) {
			wait.Reason = v1alpha1.ReasonRecovered
		}
	case g.started:
		wait.Reason = v1alpha1.ReasonWaitForRecovery
	}
	reason.SetCondition(status, v1alpha1.ConditionPodsReady, ready, wait, now)
}

// PayerOf is the gang that a member's usage is charged to, or empty.
func (m *Manager) PayerOf(uid types.UID) subject.ID {
	if mem := m.members[uid]; mem != nil && mem.gang.spec != nil && !mem.former {
		return mem.gang.id()
	}
	return subject.ID{}
}

// KeyOf is that of a member's gang, or empty.
func (m *Manager) KeyOf(uid types.UID) Key {
	if mem := m.members[uid]; mem != nil {
		return mem.gang.key
	}
	return Key{}
}

// HasWork reports whether a gang has members or Jobs, and whether any member has yet to finish.
func (m *Manager) HasWork(key Key) (some, unfinished bool) {
	g := m.gangs[key]
	if g == nil {
		return len(m.jobs[key]) > 0, false
	}
	return len(g.members)+len(g.jobs) > 0, g.placed()+g.waiting()+g.counts[schedulingGated] > 0
}

// LastEnd is when the last of a gang's members finished, or zero.
func (m *Manager) LastEnd(id subject.ID) time.Time {
	if g := m.find(id); g != nil {
		return g.lastEnd
	}
	return time.Time{}
}
