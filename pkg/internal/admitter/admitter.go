// Package admitter is the one door to the core, for the scheduler and the simulator alike: a lock, a timer and the
// decision log.
//
// The lock order is a handler's or the cache hook's own lock, the gating queue, kube-scheduler's queue, the Admitter,
// and then leaves. So Decide, whose planner reads nominations from the queue, never runs under the Admitter's lock, and
// effects are carried out after it is released.
package admitter

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// Scheduler is what the Admitter works in: kube-scheduler and the writers, or the simulator.
type Scheduler interface {
	plan.Planner
	admission.Nodes
	// Apply carries out effects. It may call the Admitter, and be called by several goroutines at once.
	Apply(admission.Effects)
	// Current is the latest version of a pod, or nil if it is gone, and InPermit reports whether it waits there.
	// ResourceClaimsOf lists the latest versions of those that it names. All are called under the lock.
	Current(*v1.Pod) *v1.Pod
	ResourceClaimsOf(*v1.Pod) []*resourceapi.ResourceClaim
	InPermit(types.UID) bool
}

// Admitter guards a State.
type Admitter struct {
	clock  clock.Clock
	logger klog.Logger
	policy admission.Policy
	// nudges tell Run that there are effects to carry out, or that the next alarm is earlier.
	nudges chan struct{}

	mu        sync.Mutex
	state     *admission.State
	scheduler Scheduler
	alarm     time.Time
}

// New returns an Admitter that is closed: it takes events, gates every pod, and keeps the effects until Open.
func New(logger klog.Logger, clk clock.Clock, config admission.Config, records usage.Records) *Admitter {
	return &Admitter{clock: clk, logger: logger, policy: config.Policy, state: admission.NewState(config, records), nudges: make(chan struct{}, 1)}
}

// Open starts decisions, once there has been an event for every object.
func (a *Admitter) Open(scheduler Scheduler) {
	now := a.lock()
	defer a.unlock(now)
	a.scheduler = scheduler
	a.state.Step(now, admission.Opened{Nodes: scheduler})
}

// Step takes events as one, so that no slot is given out between them.
func (a *Admitter) Step(events ...admission.Event) {
	now := a.lock()
	defer a.unlock(now)
	for _, event := range events {
		a.state.Step(now, event)
	}
}

func (a *Admitter) lock() time.Time {
	a.mu.Lock()
	return a.clock.Now()
}

// unlock carries out the effects too, so the caller must not hold the lock of a queue.
func (a *Admitter) unlock(now time.Time) {
	effects, scheduler := a.state.Effects(now), a.scheduler
	a.log(effects)
	if next := a.state.NextAlarm(); !next.IsZero() && (a.alarm.IsZero() || next.Before(a.alarm)) {
		a.alarm = next
		a.nudge()
	}
	a.mu.Unlock()
	if scheduler != nil {
		scheduler.Apply(effects)
	}
}

// read is for a question that has no effects: defer a.read().Unlock().
func (a *Admitter) read() *sync.Mutex {
	a.mu.Lock()
	return &a.mu
}

func (a *Admitter) nudge() {
	select {
	case a.nudges <- struct{}{}:
	default:
	}
}

// NextAlarm is when a Tick has work to do, or zero.
func (a *Admitter) NextAlarm() time.Time {
	defer a.read().Unlock()
	a.alarm = a.state.NextAlarm()
	return a.alarm
}

// Run sends the Ticks until ctx ends.
func (a *Admitter) Run(ctx context.Context) {
	for ctx.Err() == nil {
		a.Step(admission.Tick{})
		wait := time.Hour
		if next := a.NextAlarm(); !next.IsZero() {
			wait = next.Sub(a.clock.Now())
		}
		timer := a.clock.NewTimer(wait)
		select {
		case <-ctx.Done():
		case <-a.nudges:
		case <-timer.C():
		}
		timer.Stop()
	}
}
