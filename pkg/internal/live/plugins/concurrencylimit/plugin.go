// Package concurrencylimit is the ConcurrencyLimit plugin: it adapts the framework's extension points to the slot
// ledger. Permit has the last word; PreEnqueue and PreFilter only spare work.
package concurrencylimit

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/live/hooks"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Name is the plugin's name in a scheduler config.
const Name = config.ConcurrencyLimitName

// storeTimeout is how long a binding waits for its run's slot to be stored.
const storeTimeout = 30 * time.Second

// Plugin serves every profile that enables it.
type Plugin struct{ desk *admitter.Admitter }

var (
	_ fwk.PreEnqueuePlugin  = (*Plugin)(nil)
	_ fwk.EnqueueExtensions = (*Plugin)(nil)
	_ fwk.SignPlugin        = (*Plugin)(nil)
	_ fwk.PreFilterPlugin   = (*Plugin)(nil)
	_ fwk.ReservePlugin     = (*Plugin)(nil)
	_ fwk.PermitPlugin      = (*Plugin)(nil)
	_ fwk.PreBindPlugin     = (*Plugin)(nil)
	_ hooks.Plugin          = (*Plugin)(nil)
)

// New returns the plugin.
func New(d *admitter.Admitter) *Plugin { return &Plugin{desk: d} }

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

func noSlot() *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod waits for a slot")
}

// Gates is true until a pod has its slots.
func (p *Plugin) Gates(pod *v1.Pod) bool {
	if pod.Spec.SchedulingGroup != nil {
		return false
	}
	var has, asked bool
	p.desk.Read(func(s *admitter.State, now time.Time) {
		if !s.Open || !s.Runs.Knows(pod.UID) {
			return
		}
		has = s.Runs.Slots.HasSlots(pod.UID)
		if !has {
			has, asked = s.Runs.Slots.Ask(pod.UID, now), true
		}
	})
	if asked {
		p.desk.Nudge()
	}
	return !has
}

// PreEnqueue gates a queued pod that has passed its turn on, until it has its slots again.
func (p *Plugin) PreEnqueue(_ context.Context, pod *v1.Pod) *fwk.Status {
	if p.Gates(pod) {
		return noSlot()
	}
	return nil
}

// EventsToRegister asks for none: the desk wakes each pod when it is its turn.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return nil, nil
}

// SignPod lets any pod be batched, since a limit has no say in the node.
func (p *Plugin) SignPod(context.Context, *v1.Pod) ([]fwk.SignFragment, *fwk.Status) { return nil, nil }

// PreFilter repeats PreEnqueue's check for a pod that was in the queue when it lost its turn.
func (p *Plugin) PreFilter(_ context.Context, state fwk.CycleState, pod *v1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if !placement.IsTrial(state) && !p.orPark(pod, (*limit.Ledger).Ask) {
		return nil, noSlot()
	}
	return nil, fwk.NewStatus(fwk.Skip)
}

// PreFilterExtensions implements fwk.PreFilterPlugin.
func (p *Plugin) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

// Permit takes the slots or refuses. A pod never waits here, where it would pin a node.
func (p *Plugin) Permit(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) (*fwk.Status, time.Duration) {
	if !p.orPark(pod, (*limit.Ledger).Take) {
		return noSlot(), 0
	}
	return nil, 0
}

func (p *Plugin) orPark(pod *v1.Pod, try func(*limit.Ledger, types.UID, time.Time) bool) (ok bool) {
	p.desk.Do(func(s *admitter.State, now time.Time) {
		ok = try(s.Runs.Slots, pod.UID, now)
		if !ok {
			s.Park(pod.UID)
		}
	})
	return ok
}

// Reserve does nothing: it is also called for tentative placements.
func (p *Plugin) Reserve(context.Context, fwk.CycleState, *v1.Pod, string) *fwk.Status { return nil }

// Unreserve frees the slots, unless the binding may have happened.
func (p *Plugin) Unreserve(_ context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) {
	p.desk.Do(func(s *admitter.State, _ time.Time) { s.Runs.Slots.Unreserve(pod.UID) })
}

// PreBindPreFlight implements fwk.PreBindPlugin.
func (p *Plugin) PreBindPreFlight(context.Context, fwk.CycleState, *v1.Pod, string) (*fwk.PreBindPreFlightResult, *fwk.Status) {
	return &fwk.PreBindPreFlightResult{}, nil
}

// PreBind lets the binding go once the run's slots are stored.
func (p *Plugin) PreBind(ctx context.Context, _ fwk.CycleState, pod *v1.Pod, _ string) *fwk.Status {
	stored := func(context.Context) (ok bool, _ error) {
		p.desk.Read(func(s *admitter.State, _ time.Time) {
			ok = !s.Runs.Unstored(pod.UID)
			if ok {
				s.Runs.Slots.Sending(pod.UID)
			}
		})
		return ok, nil
	}
	if err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, storeTimeout, true, stored); err != nil {
		return fwk.AsStatus(fmt.Errorf("storing the run's slot in its RunRecord: %w", err))
	}
	return nil
}

// Dequeued implements hooks.Plugin.
func (p *Plugin) Dequeued(types.UID) {}

// CycleFailed passes the turn on from a pod that found no node.
func (p *Plugin) CycleFailed(pod *v1.Pod, _ *fwk.Status, nominated bool) {
	p.desk.Do(func(s *admitter.State, now time.Time) {
		if !s.IsParked(pod.UID) {
			s.Runs.Slots.NoNode(pod.UID, nominated, now)
		}
	})
}
