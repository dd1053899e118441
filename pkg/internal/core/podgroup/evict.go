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

// Eviction is the deletion of a gang's pods. It is handed out only after it is stored.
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
	g.requeue.cause, g.requeue.announced, g.admittedAt = cause, false, time.Time{}
	m.changed(g, true)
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
func (m *Manager) Stored(id subject.ID, status *v1alpha1.RunRecordStatus) {
	g := m.find(id)
	if g == nil || status.Gang == nil || status.Gang.Victims == "" {
		return
	}
	stored := tally.Split(status.Gang.Victims)
	eviction := Eviction{ID: id, Cause: g.requeue.cause, First: !g.requeue.announced}
	for uid, mem := range g.members {
		if mem.victim && !mem.evicting && stored.Has(tally.Digest(uid)) && mem.pod.DeletionTimestamp == nil && !podstate.Finished(mem.pod) {
			mem.evicting, eviction.Pods = true, append(eviction.Pods, mem.pod)
		}
	}
	if len(eviction.Pods) > 0 {
		slices.SortFunc(eviction.Pods, podstate.Compare)
		g.requeue.announced, m.effects.Evict = true, append(m.effects.Evict, eviction)
	}
}
