package podgroup

import (
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// hasStarted reports whether the gang is admitted. Members that were created with a node admit it only if they are all
// that it needs.
func (g *queuedPodGroup) hasStarted() bool {
	return g.placed() > g.createdWithNode || g.placed() > 0 && (g.admitted || g.whole)
}

// needed is how many members must be placed at once for the work that has begun to go on. Where its Jobs say how many
// pods they still need, that wins.
func (g *queuedPodGroup) needed() int {
	if job, known := g.jobs[g.spec.Subject.UID]; known {
		return min(g.spec.MinMember, job.Needs(g.credit.total()))
	}
	byJobs, byCredit, allJobs := 0, g.spec.MinMember, g.credit.complete && len(g.credit.byOwner) > 0
	for owner, succeeded := range g.credit.byOwner {
		job, known := g.jobs[owner]
		byJobs, byCredit = byJobs+job.Needs(succeeded), byCredit-succeeded-job.FailedIndexes
		allJobs = allJobs && (known || workload.IsJobSet(owner))
	}
	if allJobs {
		return min(g.spec.MinMember, byJobs)
	}
	return max(0, byCredit)
}

// continues reports whether the members that wait go on with the work that has begun.
func (g *queuedPodGroup) continues() bool {
	for owner := range g.owners {
		if g.credit.covers(owner, g.spec.MinMember) {
			return true
		}
	}
	return g.spec.Subject.Kind == workload.KindJob
}

// newcomers counts the pods of the waiting owners that have no part in that work yet.
func (g *queuedPodGroup) newcomers() (pods int) {
	for owner, waiting := range g.owners {
		if _, joined := g.credit.byOwner[owner]; !joined && !workload.IsJobSet(owner) && owner != g.spec.Subject.UID {
			pods += max(waiting, g.jobs[owner].Needs(0))
		}
	}
	return pods
}

// quorum is how many members a new attempt must place.
func (g *queuedPodGroup) quorum() int {
	need := g.spec.MinMember
	if g.continues() {
		need = min(need, g.needed()+g.newcomers())
	}
	return max(need-g.createdWithNode-g.leftovers(func(*member) bool { return true }), g.shortBy(g.quorumOf, nobody), 1)
}

// countsLeftover reports whether a pod that outlived an earlier PodGroup counts. It does so only for its own controller's replacements.
func (g *queuedPodGroup) countsLeftover(mem *member) bool {
	return mem.stage == leftover && mem.owner != "" && g.owners[mem.owner] > 0
}

func (g *queuedPodGroup) leftovers(test func(*member) bool) (members int) {
	if g.counts[leftover] == 0 {
		return 0
	}
	for _, mem := range g.members {
		if g.countsLeftover(mem) && test(mem) {
			members++
		}
	}
	return members
}

// missing is how many members an admitted gang lacks.
func (g *queuedPodGroup) missing() int { return g.lacks(g.needed(), (*headcount).placed) }

// noteBound records that a member was seen on its node, whoever's attempt put it there.
func (g *queuedPodGroup) noteBound(mem *member) {
	if g.spec == nil {
		return
	}
	// One that was created with its node may be the first of new work, which gets no credit.
	if mem.createdWithNode && !g.hasStarted() && !g.credit.covers(mem.owner, g.spec.MinMember) && !g.credit.covers(mem.jobSet, 0) {
		if g.alive() < g.spec.MinMember || g.shortBy(func(r *roleCount) int { return r.Min }, (*headcount).alive) > 0 {
			return
		}
		g.credit.forget()
	}
	g.credit.join(mem)
	if !g.whole && g.lacks(g.needed(), (*headcount).alive) == 0 {
		g.whole, g.credit.complete, g.failure = true, true, failure{}
	}
	if g.admittedAt.IsZero() && g.hasStarted() {
		g.admittedAt = podstate.BoundAt(mem.pod)
	}
}
