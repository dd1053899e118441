package podgroup

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

type member struct {
	pod   *v1.Pod
	gang  *queuedPodGroup
	stage stage
	// priority, owner and jobSet are as entered in the gang's counts.
	priority             int32
	owner, jobSet        types.UID
	ready, irreplaceable bool
	// victim is true for a pod that is to be evicted with its gang, and evicting once that is under way.
	victim, evicting bool
	// former is true for a pod that was bound under an earlier PodGroup of this name.
	former bool
	// createdWithNode is true for a pod that no scheduler placed, and interrupted for one that ended without doing its share.
	createdWithNode, interrupted bool
	// restart is as entered in the gang's restarts, and superseded is true for a pod that its workload has started again without.
	restart    workload.Restart
	superseded bool
	// role, which may be nil, otherRole and annotations are as entered in the gang's rules.
	role        *roleCount
	otherRole   string
	annotations map[string]string
	// node is where the member is assumed or binding.
	node string
}

// SetPod adds or updates a member of the gang with the given key.
func (m *Manager) SetPod(key Key, pod *v1.Pod, now time.Time) {
	mem := m.members[pod.UID]
	if mem != nil && mem.gang.key != key {
		m.dropPod(pod.UID, now)
		mem = nil
	}
	g, isNew := m.gang(key), mem == nil
	if isNew {
		mem = &member{pod: pod, gang: g, createdWithNode: podstate.CreatedWithNode(pod)}
		m.members[pod.UID], g.members[pod.UID] = mem, mem
		g.counts[ignored]++
	}
	if g.restarts.note(mem, pod, now) {
		m.reviewRestarts(g, mem, now)
	}
	m.update(mem, pod, isNew, now)
}

// update takes a version of a member's pod.
func (m *Manager) update(mem *member, pod *v1.Pod, isNew bool, now time.Time) {
	g := mem.gang
	if isLive(pod) {
		mem.superseded = g.restarts.supersedes(pod)
	}
	before, wasReady, edited := mem.stage, mem.ready, placementChanged(mem.pod, pod)
	role := mem.role
	credited := m.observe(mem, pod, isNew)
	if (before == binding || before.waits()) && mem.stage.alive() && g.firstBound.Before(g.admittedAt) {
		g.firstBound = now
	}
	m.followRules(g, now)
	switch {
	case mem.stage == idle && (before != idle || edited):
		m.arrive(mem, before, now)
	case mem.stage != before || mem.ready != wasReady || credited:
		if credited && !isNew {
			g.noteWave(now)
		}
		m.depart(mem, before, now)
	case mem.role != role:
		m.abandonAttempt(g)
		m.reconsider(g, now)
	}
}

// SetPlainPod updates a pod that is in no gang, and may have been in one.
func (m *Manager) SetPlainPod(pod *v1.Pod, now time.Time) {
	m.dropPod(pod.UID, now)
}

// DeletePod removes a pod, be it a member or not.
func (m *Manager) DeletePod(uid types.UID, now time.Time) {
	m.beingPreempted.Delete(uid)
	m.undeletable.Set(uid, time.Time{})
	m.dropPod(uid, now)
}

func (m *Manager) dropPod(uid types.UID, now time.Time) {
	mem := m.members[uid]
	if mem == nil {
		return
	}
	before := mem.stage
	m.setStage(mem, ignored)
	mem.gang.counts[ignored]--
	mem.gang.credit.counted.Forget(uid)
	delete(m.members, uid)
	delete(mem.gang.members, uid)
	mem.gang.carry(mem, nil)
	m.followRules(mem.gang, now)
	m.depart(mem, before, now)
	if mem.gang.restarts.countAttempt(mem, workload.Restart{}) {
		m.reviewRestarts(mem.gang, nil, now)
	}
}

// placementChanged reports whether an update can change where the pod fits.
func placementChanged(old, pod *v1.Pod) bool {
	return old.Generation != pod.Generation || !maps.Equal(old.Labels, pod.Labels) || podstate.EndChanged(old, pod) ||
		len(old.Status.ResourceClaimStatuses) != len(pod.Status.ResourceClaimStatuses) ||
		!maps.Equal(annotation.OfGang(old.Annotations), annotation.OfGang(pod.Annotations))
}

// observe brings a member in line with its pod. firstSight is true when the pod is new to this PodGroup. It
// reports whether the gang got credit for it.
func (m *Manager) observe(mem *member, pod *v1.Pod, firstSight bool) (credited bool) {
	g := mem.gang
	if podstate.Finished(pod) && (mem.stage == ignored && firstSight && !mem.interrupted || !podstate.Finished(mem.pod)) {
		mem.interrupted = g.interrupts(mem.pod, pod)
	}
	mem.pod = pod
	if firstSight && g.spec != nil && pod.Spec.NodeName != "" && podstate.BoundAt(pod).Before(g.spec.Created) {
		mem.former = true
	}
	if firstSight && len(g.requeue.stored) > 0 && g.requeue.stored.Has(tally.Digest(pod.UID)) {
		mem.victim = true
	}
	g.anyFailed = g.anyFailed || mem.stage != failed && stageOf(mem) == failed
	m.setStage(mem, stageOf(mem))
	if mem.stage == schedulingGated || mem.stage.waits() || mem.stage.placed() {
		g.carry(mem, pod.Annotations)
	} else {
		g.carry(mem, nil)
	}
	if podstate.Finished(pod) && podstate.EndedAt(pod).After(g.lastEnd) {
		g.lastEnd = podstate.EndedAt(pod)
	}
	if !mem.former && mem.stage != ignored {
		g.followEarliest(pod)
	}
	credited = pod.Status.Phase == v1.PodSucceeded && g.spec != nil && g.credit.add(mem, !firstSight)
	if credited {
		m.changed(g, true)
	}
	if mem.stage.alive() {
		g.noteBound(mem)
	}
	return credited
}

// interrupts reports whether a pod, which has just been seen finished, ended because it was told to. Its controller
// replaces such a pod whatever its exit code, unless that is a Job which counts it. last is its version before.
func (g *queuedPodGroup) interrupts(last, pod *v1.Pod) bool {
	deleted := podstate.EndedOnDeletion(pod) || last.DeletionTimestamp != nil && !podstate.Finished(last)
	if pod.Status.Phase == v1.PodFailed {
		return deleted
	}
	return pod.Spec.RestartPolicy == v1.RestartPolicyAlways || deleted && !g.jobs[podstate.Owner(pod)].CountsDeleted
}

// arrive handles a member that has begun to wait, or was edited while it waits.
func (m *Manager) arrive(mem *member, from stage, now time.Time) {
	g := mem.gang
	g.startOver(mem, g.waiting() == 1)
	before, gate := g.state, g.gateRevision
	m.reconsiderFor(mem, from, now)
	if g.state == before && m.MayRun(g.key, mem.pod.UID) {
		m.wake(mem.pod)
	}
	if g.gateRevision == gate {
		m.explain(mem)
	}
}

// depart handles a member that left a stage other than by the scheduler's own steps.
func (m *Manager) depart(mem *member, from stage, now time.Time) {
	g := mem.gang
	if g.representative == mem {
		g.representative = nil
		if g.state == Queued {
			m.wakeRepresentative(g)
		}
	}
	if from == assumed {
		m.effects.Reject = append(m.effects.Reject, mem.pod.UID)
	}
	switch {
	case from == binding && mem.stage == ignored:
		m.loseNode(mem, now)
	case from.waits() && mem.pod.Spec.NodeName != "":
		m.takeNode(mem, mem.pod.Spec.NodeName)
	}
	if (from.waits() || mem.createdWithNode) && g.attempt != nil {
		m.review(g, memberLeft(mem), now)
	}
	if from.waits() || g.state.AwaitsPlan() {
		m.reconsiderFor(mem, from, now)
	} else {
		m.settle(g, now)
	}
	if from.waits() || from.placed() {
		g.noteEnd()
	}
}

func (m *Manager) takeNode(mem *member, node string) {
	mem.node, m.effects.Moves = node, append(m.effects.Moves, Move{Order: mem.gang.order(), Pod: mem.pod, Node: node, Further: mem.gang.admitted})
}

// loseNode has the capacity of a member that did not get bound kept, if the gang is short without it.
func (m *Manager) loseNode(mem *member, now time.Time) {
	g := mem.gang
	if until := g.admittedAt.Add(m.timeout(g)); g.spec != nil && !g.whole && g.missing() > 0 && now.Before(until) {
		order := g.order()
		order.Priority = mem.priority
		g.lostNode, m.effects.Moves = true, append(m.effects.Moves, Move{Order: order, Pod: mem.pod, Node: mem.node, KeepUntil: until})
	}
}
