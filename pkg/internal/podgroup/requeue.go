package podgroup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/tally"
	"github.com/muster-scheduler/muster/pkg/internal/why"
)

// badNodesKept bounds the nodes that a retry avoids.
const badNodesKept = 256

// requeue is a gang's run of evictions for not getting ready.
type requeue struct {
	count int32
	// at is when the backoff ends, and cause is the reason for the last eviction.
	at    time.Time
	cause why.Wait
	// exhausted is true once the limit is passed, until the user resumes the gang.
	exhausted bool
	// badNodes are where members did not get ready, in the latest attempt and then the earlier ones.
	badNodes  []string
	latestBad int
	// stored holds the digests of the victims that an earlier process chose.
	stored sets.Set[string]
	// announced is true once the eviction has had its Event.
	announced bool
}

// Eviction is the deletion of a gang's pods. It is handed out only after it is stored.
type Eviction struct {
	Identity
	Pods  []*v1.Pod
	Cause why.Wait
	// First is true the first time that this process hands it out.
	First bool
}

// expireReadiness evicts a gang whose time to get ready is up.
func (m *Manager) expireReadiness(g *queuedPodGroup, now time.Time) {
	if by := g.readyBy(); by.IsZero() || now.Before(by) {
		return
	}
	policy, r := g.spec.Ready, &g.requeue
	culprit, nodes := g.diagnose()
	waited := "within " + policy.Timeout.String()
	if g.started {
		waited = "again within " + policy.RecoveryTimeout.String()
	}
	cause := why.Waitf(v1alpha1.ReasonPodsReadyTimeout, "%d of %d members were ready %s; %s", g.ready+g.credit.total(), g.spec.MinMember, waited, culprit)
	r.blame(nodes)
	if r.exhausted = policy.Limit >= 0 && r.count >= policy.Limit; !r.exhausted {
		r.count = max(r.count, r.count+1) // stays at the largest int32
		r.at = now.Add(backoff.Jitter(policy.Backoff.Delay(r.count), fmt.Sprint(g.spec.Subject.UID, r.count)))
		if !policy.KeepPlace {
			g.renewTimestamp(r.at)
		}
	}
	m.totals.TimedOut++
	m.evict(g, cause)
}

// evict ends an admitted attempt. Its members stop counting at once, so that it cannot end a second time.
func (m *Manager) evict(g *queuedPodGroup, cause why.Wait) {
	for _, mem := range g.members {
		if mem.stage >= binding && mem.stage <= running {
			m.setStage(mem, ignored)
			mem.victim = true
		}
	}
	g.requeue.cause, g.requeue.announced, g.admittedAt = cause, false, time.Time{}
	m.changed(g, true)
}

func (r *requeue) blame(nodes []string) {
	latest := sets.New(nodes...)
	all := append(sets.List(latest), slices.DeleteFunc(r.badNodes, latest.Has)...)
	r.badNodes, r.latestBad = all[:min(len(all), badNodesKept)], min(len(latest), badNodesKept)
}

// avoidances lists the sets of nodes to do without, largest first.
func (r *requeue) avoidances() []sets.Set[string] {
	var list []sets.Set[string]
	if len(r.badNodes) > 0 {
		list = append(list, sets.New(r.badNodes...))
	}
	if r.latestBad > 0 && r.latestBad < len(r.badNodes) {
		list = append(list, sets.New(r.badNodes[:r.latestBad]...))
	}
	return list
}

func (g *queuedPodGroup) victims() string {
	var digests []string
	for uid, mem := range g.members {
		if mem.victim {
			digests = append(digests, tally.Digest(uid))
		}
	}
	slices.Sort(digests)
	return strings.Join(digests, "")
}

// Stored says that a status from Describe is what the record holds now. The victims in it may then be deleted.
func (m *Manager) Stored(id Identity, status *v1alpha1.RunRecordStatus) {
	g := m.find(id)
	if g == nil || status.Gang == nil || status.Gang.Victims == "" {
		return
	}
	stored := tally.Split(status.Gang.Victims)
	eviction := Eviction{Identity: id, Cause: g.requeue.cause, First: !g.requeue.announced}
	for uid, mem := range g.members {
		if mem.victim && !mem.evicting && stored.Has(tally.Digest(uid)) && mem.pod.DeletionTimestamp == nil && !podstate.Finished(mem.pod) {
			mem.evicting, eviction.Pods = true, append(eviction.Pods, mem.pod)
		}
	}
	if len(eviction.Pods) > 0 {
		g.requeue.announced, m.effects.Evict = true, append(m.effects.Evict, eviction)
	}
}

// SetActive takes a record's spec.active. A later generation that is active has been resumed, which resets the count.
func (m *Manager) SetActive(id Identity, active bool, generation int64, now time.Time) {
	if g := m.find(id); g != nil && g.setActive(active, generation) {
		if !active {
			m.abandonAttempt(g)
		}
		m.changed(g, true)
		m.reconsider(g, now)
	}
}

func (g *queuedPodGroup) setActive(active bool, generation int64) (changed bool) {
	if active && generation > max(g.generation, 1) || active && g.inactive {
		g.requeue.count, g.requeue.at, g.requeue.exhausted = 0, time.Time{}, false
		g.failure, changed = failure{}, true
	}
	changed = changed || g.inactive == active
	g.inactive, g.generation = !active, generation
	return changed
}

func (g *queuedPodGroup) whyPaused() why.Wait {
	const resume = "set spec.active to true in its RunRecord to resume it"
	if g.requeue.exhausted {
		return why.Waitf(v1alpha1.ReasonRequeuingLimitExceeded, "gang %s is parked after %d requeues; %s. Last time, %s",
			g.key.Name, g.requeue.count, resume, g.requeue.cause.Message)
	}
	return why.Waitf(v1alpha1.ReasonDeactivated, "gang %s is parked; %s", g.key.Name, resume)
}

// describeRequeue sets the conditions, in Kueue's words.
func (g *queuedPodGroup) describeRequeue(status *v1alpha1.RunRecordStatus, now time.Time) {
	r := &g.requeue
	if status.RequeueState = nil; r.count > 0 {
		status.RequeueState = &v1alpha1.RequeueState{Count: r.count}
		if now.Before(r.at) {
			status.RequeueState.RequeueAt = microTime(r.at)
		}
	}
	g.describeReadiness(status, now)
	if r.cause.Reason == "" {
		return
	}
	if g.admittedAt.IsZero() {
		why.SetCondition(status, v1alpha1.ConditionEvicted, true, r.cause, now)
	} else {
		why.SetCondition(status, v1alpha1.ConditionEvicted, false, why.Wait{Reason: v1alpha1.ReasonAdmitted, Message: r.cause.Message}, now)
	}
	switch {
	case g.state == Paused || g.state == Requeueing:
		why.SetCondition(status, v1alpha1.ConditionRequeued, false, g.why(), now)
	case r.cause.Reason == v1alpha1.ReasonPreempted:
		why.SetCondition(status, v1alpha1.ConditionRequeued, true, r.cause, now)
	case r.count == 0:
		why.SetCondition(status, v1alpha1.ConditionRequeued, true, why.Wait{Reason: v1alpha1.ReasonReactivated, Message: "the gang was resumed"}, now)
	default:
		why.SetCondition(status, v1alpha1.ConditionRequeued, true, why.Wait{Reason: v1alpha1.ReasonBackoffFinished, Message: "the backoff is over"}, now)
	}
}

func (g *queuedPodGroup) describeReadiness(status *v1alpha1.RunRecordStatus, now time.Time) {
	before := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionPodsReady)
	ready, wait := false, why.Waitf(v1alpha1.ReasonWaitForStart, "fewer than %d members are ready or have succeeded", g.spec.MinMember)
	switch {
	case !g.admitted && (before == nil || g.credit.total() >= g.spec.MinMember):
		return
	case g.started && g.lostAt.IsZero():
		ready, wait = true, why.Waitf(v1alpha1.ReasonStarted, "%d members are ready or have succeeded", g.spec.MinMember)
		if before != nil && (before.Reason == v1alpha1.ReasonWaitForRecovery || before.Reason == v1alpha1.ReasonRecovered) {
			wait.Reason = v1alpha1.ReasonRecovered
		}
	case g.started:
		wait.Reason = v1alpha1.ReasonWaitForRecovery
	}
	why.SetCondition(status, v1alpha1.ConditionPodsReady, ready, wait, now)
}
