package podgroup

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// jobs holds, by UID, the Jobs whose pods are a gang's members.
type jobs map[types.UID]workload.Job

// SetJob takes what a Job of a gang says, or with nil that it is gone. The gang need not exist.
func (m *Manager) SetJob(key Key, uid types.UID, job *workload.Job, now time.Time) {
	old, known := m.jobs[key][uid]
	switch {
	case job == nil && len(m.jobs[key]) == 1 && known:
		delete(m.jobs, key)
	case job == nil:
		delete(m.jobs[key], uid)
	case known && old == *job:
		return
	case m.jobs[key] == nil:
		m.jobs[key] = jobs{uid: *job}
	default:
		m.jobs[key][uid] = *job
	}
	g := m.gangs[key]
	if g == nil {
		// The record of a Job outlasts its pods, and with them a restart.
		if name := cmp.Or(job, &old).Name; key.Name == workload.GangName(workload.KindJob, name) {
			id := subject.ID{Namespace: key.Namespace, Subject: v1alpha1.Subject{Kind: workload.KindJob, Name: name, UID: uid}}
			m.effects.Changed = append(m.effects.Changed, Change{key, subject.Change{ID: id}})
		}
		return
	}
	before := m.Get(key)
	if g.jobs = m.jobs[key]; job == nil {
		g.forgetJob(uid)
	}
	if known {
		g.ended = g.ended || len(g.jobs) == 0
		g.noteEnd()
	}
	// A Job that is scaled may run indexes again that have succeeded.
	if known && job != nil && (job.Completions != old.Completions || job.Succeeded < old.Succeeded) && g.credit.byOwner[uid] > job.Succeeded {
		g.credit.byOwner[uid] = job.Succeeded
	}
	if after := m.Get(key); after.Quorum == before.Quorum && slices.Equal(after.Roles, before.Roles) {
		m.settle(g, now)
		return
	}
	m.abandonAttempt(g)
	m.reconsider(g, now)
}

// outcome says what has become of the Jobs. It is empty while one of them is to make pods. succeeded counts the pods of
// those that ran last, and so makes up for a late status. Other Jobs matter only if they are newer.
func (all jobs) outcome(succeeded map[types.UID]int) reason.Wait {
	uids := slices.SortedFunc(maps.Keys(all), func(a, b types.UID) int { return cmp.Compare(all[a].Name, all[b].Name) })
	var suspended reason.Wait
	newest := int64(math.MinInt64)
	for _, uid := range uids {
		job := all[uid]
		if _, ran := succeeded[uid]; ran {
			newest = max(newest, job.Created)
		}
		switch {
		case job.Complete || job.Failed || job.Completions > 0 && succeeded[uid] >= job.Completions:
		case job.Suspended:
			suspended = reason.Waitf(v1alpha1.ReasonSuspended, "Job %s is suspended, or scaled to 0", job.Name)
		default:
			return reason.Wait{}
		}
	}
	uids = slices.DeleteFunc(uids, func(uid types.UID) bool {
		_, ran := succeeded[uid]
		return !ran && all[uid].Created <= newest
	})
	if i := slices.IndexFunc(uids, func(uid types.UID) bool { return all[uid].Failed }); i >= 0 {
		return cmp.Or(suspended, reason.Waitf(v1alpha1.ReasonFailed, "Job %s failed", all[uids[i]].Name))
	}
	return cmp.Or(suspended, reason.Waitf(v1alpha1.ReasonSucceeded, "Job %s succeeded", all[uids[0]].Name))
}

// lastOutcome is that of the Jobs which ran in a stored gang, if they have ended. An operator may delete the PodGroup as
// soon as they have. Members of other owners are then cut short, unless they are the workers of an MPIJob.
func (all jobs) lastOutcome(stored *v1alpha1.GangStatus) reason.Wait {
	ran, succeeded := jobs{}, map[types.UID]int{}
	var others, launcher bool
	for _, entry := range ptr.Deref(stored, v1alpha1.GangStatus{}).Succeeded {
		if job, known := all[entry.Owner]; known {
			ran[entry.Owner], succeeded[entry.Owner] = job, int(entry.Count)
			launcher = launcher || job.OwnerKind == "MPIJob"
		} else if !workload.IsJobSet(entry.Owner) {
			others = true
		}
	}
	if len(ran) > 0 && (launcher || !others) {
		if end := ran.outcome(succeeded); end.Reason != v1alpha1.ReasonSuspended {
			return end
		}
	}
	return reason.Wait{}
}
