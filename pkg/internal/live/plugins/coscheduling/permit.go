package coscheduling

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// permitMargin keeps a member's own timeout behind the gang's deadline, so that none times out alone.
const permitMargin = 30 * time.Second

// Permit has a member wait until a quorum has nodes, and then releases them all.
func (p *Plugin) Permit(_ context.Context, _ fwk.CycleState, pod *v1.Pod, node string) (*fwk.Status, time.Duration) {
	key, member := subject.GangOf(pod)
	if !member {
		return nil, 0
	}
	exists := func(name string, uid types.UID) bool {
		current := p.current(pod.Namespace, name, uid)
		return current != nil && podstate.Waiting(current)
	}
	stillWaits := func(name string, uid types.UID) bool { return exists(name, uid) && p.handle.GetWaitingPod(uid) != nil }

	var permit podgroup.Permit
	var wait time.Duration
	p.desk.Do(func(s *admitter.State, now time.Time) {
		if exists(pod.Name, pod.UID) {
			permit = s.Gangs.Permit(key, pod.UID, node, stillWaits, now)
		}
		wait = permit.Deadline.Sub(now)
		if !permit.Granted && permit.Deadline.IsZero() {
			s.Park(pod.UID)
		}
	})
	switch {
	case permit.Granted:
		for _, uid := range permit.Release {
			if sibling := p.handle.GetWaitingPod(uid); sibling != nil {
				sibling.Allow(Name)
			}
		}
		return nil, 0
	case permit.Deadline.IsZero():
		return fwk.NewStatus(fwk.Unschedulable, parked), 0
	default:
		return fwk.NewStatus(fwk.Wait), wait + permitMargin
	}
}

// Reserve does nothing: a member counts from Permit on, when every other plugin has agreed.
func (p *Plugin) Reserve(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status { return nil }

// Unreserve tells the gang that a member has lost its node.
func (p *Plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	if _, member := subject.GangOf(pod); member {
		p.desk.Do(func(s *admitter.State, now time.Time) {
			if s.Gangs.Unreserve(pod.UID, now) {
				s.Park(pod.UID)
			}
		})
	}
}
