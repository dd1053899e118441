package podgroup

import (
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// Eviction is the deletion of a gang's pods, which is stored first, or with an empty ID that of single ones.
type Eviction struct {
	subject.ID
	Pods  []*v1.Pod
	Cause reason.Wait
	// First is true the first time that this process hands it out.
	First bool
}

// evict ends an admitted attempt. Its members stop counting at once, so that it cannot end a second time.
func (m *Manager) evict(g *queuedPodGroup, cause reason.Wait) {
	for _, mem := range g.members {
		if mem.stage.placed() {
			m.setStage(mem, ignored)
			mem.victim = true
		}
	}
	g.requeue.cause, g.requeue.announced, g.admittedAt, g.firstBound = cause, false, time.Time{}, time.Time{}
	m.changed(g, true)
}

func (g *queuedPodGroup) victims() string {
	if g.counts[ignored] == 0 {
		return ""
	}
	var digests []string
	for uid, mem := range g.members {
		if mem.victim {
			digests = append(digests, tally.Digest(uid))
		}
	}
	slices.Sort(digests)
	return strings.Join(digests, "")
}

// storePatience is how long a preemptor waits for a victim gang's record, which may never be written.
const storePatience = 3 * time.Second

// Stored says that a status from Describe is what the record holds now. The victims in it may then be deleted.
func (m *Manager) Stored(id subject.ID, status *v1alpha1.RunRecordStatus) {
	if g := m.find(id); g != nil && status.Gang != nil && status.Gang.Victims != "" {
		m.handOut(g, status.Gang.Victims)
	}
}

func (m *Manager) expireStoring(g *queuedPodGroup, now time.Time) {
	if by := g.requeue.storeBy; !by.IsZero() && !now.Before(by) {
		g.requeue.storeBy = time.Time{}
		m.handOut(g, g.victims())
	}
}

func (m *Manager) handOut(g *queuedPodGroup, digests string) {
	due, eviction := tally.Split(digests), Eviction{ID: g.id(), Cause: g.requeue.cause, First: !g.requeue.announced}
	for _, mem := range g.at(ignored.is) {
		if mem.victim && !mem.evicting && due.Has(tally.Digest(mem.pod.UID)) && mem.pod.DeletionTimestamp == nil && !podstate.Finished(mem.pod) {
			mem.evicting, eviction.Pods = true, append(eviction.Pods, mem.pod)
		}
	}
	if len(eviction.Pods) > 0 {
		g.requeue.announced, m.effects.Evict = true, append(m.effects.Evict, eviction)
	}
}
