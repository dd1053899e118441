package podgroup

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// LeftShort lists the gangs that an earlier process began to bind and did not finish, with their missing members.
// A member that does not exist is stood in for by a copy of a bound one.
func (m *Manager) LeftShort() map[Key][]*v1.Pod {
	short := map[Key][]*v1.Pod{}
	for key, g := range m.gangs {
		if g.state != Admitted || g.whole || g.missing() == 0 {
			continue
		}
		pods := g.waitingPods()
		for _, mem := range g.at(stage.alive) {
			for len(pods) < min(g.missing(), maxStandIns) {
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
func (m *Manager) KeepRoom(key Key, assignments capacity.Assignments, priority int32, now time.Time) {
	if g := m.gangs[key]; g != nil && g.state == Admitted && !g.whole {
		m.setHolds(g, holds{assignments: assignments, until: now.Add(m.timeout(g)), priority: priority})
		m.settle(g, now)
	}
}

// Driver is a started gang whose minResources asks for more than its members have taken.
type Driver struct {
	Pod  *v1.Pod
	Want capacity.Resources
}

// Drivers lists the gangs for whose later pods an earlier process still kept room.
func (m *Manager) Drivers(now time.Time) map[Key]Driver {
	drivers := map[Key]Driver{}
	for key, g := range m.gangs {
		if g.state != Admitted || g.spec.MinMember != 1 || !now.Before(g.admittedAt.Add(m.timeout(g))) {
			continue
		}
		driver := Driver{Want: capacity.FromList(g.spec.MinResources)}
		for _, mem := range g.at(stage.alive) {
			driver.Want.Take(capacity.Requests(mem.pod))
			driver.Pod = mem.pod.DeepCopy()
			driver.Pod.Spec.NodeName = ""
		}
		if len(driver.Want) > 0 && driver.Pod != nil {
			drivers[key] = driver
		}
	}
	return drivers
}

// KeepHeadroom holds room for a gang from Drivers, for the rest of its time.
func (m *Manager) KeepHeadroom(key Key, spare capacity.ByNode, priority int32, now time.Time) {
	if g := m.gangs[key]; g != nil && g.state == Admitted {
		m.setHolds(g, holds{spare: spare, until: g.admittedAt.Add(m.timeout(g)), priority: priority})
		m.settle(g, now)
	}
}
