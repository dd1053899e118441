package podgroup

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/room"
	"github.com/muster-scheduler/muster/pkg/internal/tally"
	"github.com/muster-scheduler/muster/pkg/internal/why"
)

// restore takes up the history that an earlier process stored.
func (g *queuedPodGroup) restore(record *v1alpha1.RunRecord) {
	g.history = history{}
	if record == nil {
		return
	}
	// What the user did to spec.active meanwhile applies to the stored state.
	defer g.setActive(record.IsActive(), record.Generation)
	if record.Status.Gang == nil {
		return
	}
	status, gang := record.Status, record.Status.Gang
	g.timestamp, g.admittedAt, g.whole = timeOf(status.QueueTimestamp), timeOf(status.AdmittedAt), gang.Whole
	g.fixed = !g.timestamp.IsZero() && (gang.FailedAttempts > 0 || status.AdmittedAt != nil || len(gang.Succeeded) > 0 || status.RequeueState != nil)
	g.failure = failure{
		count:   gang.FailedAttempts,
		retryAt: timeOf(gang.RetryAt),
		cause:   Failure{Message: gang.LastFailure, NoRoom: status.Reason == v1alpha1.ReasonUnschedulable},
	}
	g.generation, g.readiness = status.ObservedGeneration, readiness{started: gang.Started, lostAt: timeOf(gang.UnreadySince)}
	g.requeue = requeue{exhausted: gang.RequeuesExhausted, badNodes: slices.Clone(gang.BadNodes), latestBad: len(gang.BadNodes), stored: tally.Split(gang.Victims)}
	if state := status.RequeueState; state != nil {
		g.requeue.count, g.requeue.at = state.Count, timeOf(state.RequeueAt)
	}
	if evicted := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionEvicted); evicted != nil {
		g.requeue.cause = why.Wait{Reason: evicted.Reason, Message: evicted.Message}
	}
	g.reservedUntil = timeOf(gang.ReservedUntil)
	g.credit = credit{byOwner: map[types.UID]int{}, counted: tally.Restore(gang.Counted)}
	for _, entry := range gang.Succeeded {
		g.credit.byOwner[entry.Owner] = int(entry.Count)
	}
}

// store writes the history into a record's status.
func (g *queuedPodGroup) store(status *v1alpha1.RunRecordStatus) {
	status.QueueTimestamp, status.AdmittedAt = microTime(g.timestamp), microTime(g.admittedAt)
	status.Gang = &v1alpha1.GangStatus{
		MinMember:         int32(g.spec.MinMember),
		Whole:             g.whole,
		FailedAttempts:    g.failure.count,
		RetryAt:           microTime(g.failure.retryAt),
		LastFailure:       g.failure.cause.Message,
		Started:           g.started,
		UnreadySince:      microTime(g.lostAt),
		Victims:           g.victims(),
		ReservedUntil:     microTime(g.reservedUntil),
		BadNodes:          slices.Clone(g.requeue.badNodes),
		RequeuesExhausted: g.requeue.exhausted,
		Succeeded:         g.credit.snapshot(),
		Counted:           g.credit.counted.Snapshot(),
	}
}

func timeOf(t *metav1.MicroTime) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

func microTime(t time.Time) *metav1.MicroTime {
	if t.IsZero() {
		return nil
	}
	return &metav1.MicroTime{Time: t.Truncate(time.Microsecond)}
}

// LeftShort lists the gangs that an earlier process began to bind and did not finish, with their missing members.
// A member that does not exist is stood in for by a copy of a bound one.
func (m *Manager) LeftShort() map[Key][]*v1.Pod {
	short := map[Key][]*v1.Pod{}
	for key, g := range m.gangs {
		if g.state != Admitted || g.whole || g.missing() == 0 {
			continue
		}
		pods := g.waitingPods()
		for _, mem := range g.members {
			for (mem.stage == bound || mem.stage == running) && len(pods) < min(g.missing(), maxStandIns) {
				standIn := mem.pod.DeepCopy()
				standIn.UID, standIn.Spec.NodeName = types.UID(fmt.Sprintf("%s-%d", mem.pod.UID, len(pods))), ""
				pods = append(pods, standIn)
			}
		}
		short[key] = pods[:min(len(pods), g.missing())]
	}
	return short
}

// maxStandIns bounds the work that one PodGroup with a huge minMember can cause.
const maxStandIns = 10000

// KeepRoom holds room for the missing members of a gang from LeftShort, for as long as an attempt may take.
func (m *Manager) KeepRoom(key Key, spots room.Spots, priority int32, now time.Time) {
	if g := m.gangs[key]; g != nil && g.state == Admitted && !g.whole {
		m.setHolds(g, holds{spots: spots, until: now.Add(m.timeout(g)), priority: priority})
		m.settle(g, now)
	}
}

// Lacks reports whether an admitted gang has fewer than minMember members.
func (m *Manager) Lacks(key Key) bool {
	g := m.gangs[key]
	return g != nil && g.state == Admitted && g.missing() > 0
}

// Driver is a started gang whose minResources asks for more than its members have taken.
type Driver struct {
	Pod  *v1.Pod
	Want room.Resources
}

// Drivers lists the gangs for whose later pods an earlier process still kept room.
func (m *Manager) Drivers(now time.Time) map[Key]Driver {
	drivers := map[Key]Driver{}
	for key, g := range m.gangs {
		if g.state != Admitted || g.spec.MinMember != 1 || !now.Before(g.admittedAt.Add(m.timeout(g))) {
			continue
		}
		driver := Driver{Want: room.FromList(g.spec.MinResources)}
		for _, mem := range g.members {
			if mem.stage == bound || mem.stage == running {
				driver.Want.Take(room.Requests(mem.pod))
				driver.Pod = mem.pod.DeepCopy()
				driver.Pod.Spec.NodeName = ""
			}
		}
		if len(driver.Want) > 0 && driver.Pod != nil {
			drivers[key] = driver
		}
	}
	return drivers
}

// KeepSpare holds room for a gang from Drivers, for the rest of its time.
func (m *Manager) KeepSpare(key Key, spare room.Spare, priority int32, now time.Time) {
	if g := m.gangs[key]; g != nil && g.state == Admitted {
		m.setHolds(g, holds{spare: spare, until: g.admittedAt.Add(m.timeout(g)), priority: priority})
		m.settle(g, now)
	}
}
