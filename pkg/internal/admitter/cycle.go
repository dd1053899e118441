package admitter

import (
	"cmp"
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// MayRun reports whether a pod's gang lets it into the queue, and at which place. It may be called under a queue's lock.
func (a *Admitter) MayRun(pod *v1.Pod) (plan.Order, bool) {
	defer a.read().Unlock()
	return a.state.MayRun(pod)
}

// AskForSlots reports whether a pod's limits let it into the queue. It may be called under a queue's lock, and so
// leaves its effects to the next call, or to Run.
func (a *Admitter) AskForSlots(pod *v1.Pod) bool {
	defer a.read().Unlock()
	has, asked := a.state.AskForSlots(a.clock.Now(), pod)
	if asked {
		a.nudge()
	}
	return has
}

// AskForQuota is the same for its quota.
func (a *Admitter) AskForQuota(pod *v1.Pod) bool {
	defer a.read().Unlock()
	within, asked := a.state.AskForQuota(a.clock.Now(), pod)
	if asked {
		a.nudge()
	}
	return within
}

// Gates reports whether a pod must stay out of the queue, for its quota, its limits or its gang. An effect activates it later.
func (a *Admitter) Gates(pod *v1.Pod) bool {
	if !a.AskForQuota(pod) || !a.AskForSlots(pod) {
		return true
	}
	_, mayRun := a.MayRun(pod)
	return !mayRun
}

// Stale reports whether a pod that has left the queue must enter it again, through Gates, instead of having its cycle.
func (a *Admitter) Stale(pod *v1.Pod) bool {
	now := a.lock()
	defer a.unlock(now)
	current := a.scheduler.Current(pod)
	return current != nil && podstate.Waiting(current) && a.state.Stale(pod)
}

// Begin starts a pod's scheduling cycle. For the first member of a gang it decides what becomes of the gang.
func (a *Admitter) Begin(ctx context.Context, pod *v1.Pod) (admission.Verdict, error) {
	now := a.lock()
	verdict := a.state.Begin(now, pod)
	a.unlock(now)
	return a.decide(ctx, verdict)
}

// NoNode is called when a pod's cycle has found no node. It may preempt for the pod.
func (a *Admitter) NoNode(ctx context.Context, pod *v1.Pod, cause reason.Wait, wantsDevices bool) (admission.Verdict, error) {
	now := a.lock()
	verdict := a.state.NoNode(now, pod, cause, wantsDevices)
	a.unlock(now)
	return a.decide(ctx, verdict)
}

// decide answers requests until a verdict has none. An error fails the cycle only if nothing is known of its pods.
func (a *Admitter) decide(ctx context.Context, verdict admission.Verdict) (admission.Verdict, error) {
	for verdict.Request != nil {
		d, err := admission.Decide(ctx, *verdict.Request, view{a}, a.scheduler, a.policy)
		if err != nil && d.Shortfall == nil && d.Goal != admission.Recover && d.Goal != admission.AwaitSlots {
			return admission.Verdict{}, fmt.Errorf("planning for pod %s: %w", klog.KObj(d.Pod), err)
		}
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Planning failed, so the pods wait", "gang", d.Gang, "goal", d.Goal)
		}
		verdict = a.commit(d)
	}
	return verdict, nil
}

func (a *Admitter) commit(d admission.Decision) admission.Verdict {
	now := a.lock()
	defer a.unlock(now)
	// The snapshot can have pods that are gone. Under the lock, the State has yet to hear of any other's deletion.
	d.DropOccupants(func(pod *v1.Pod) bool { return a.scheduler.Current(pod) == nil })
	if pod := a.scheduler.Current(d.Pod); d.Action == admission.Preempt && (pod == nil || !podstate.Waiting(pod)) {
		d.Dropped = true
	}
	return a.state.Commit(now, d)
}

// view answers a decision's questions, each under a short lock.
type view struct{ *Admitter }

func (v view) KnownNotToFit(gang podgroup.Key, class waitlist.Class) bool {
	defer v.read().Unlock()
	return v.state.KnownNotToFit(v.clock.Now(), gang, class)
}

func (v view) Candidates(r admission.Request, pods []*v1.Pod, below int64) admission.Candidates {
	defer v.read().Unlock()
	return v.state.Candidates(r, pods, below)
}

func (v view) Borrowers() sets.Set[string] {
	defer v.read().Unlock()
	return v.state.Borrowers()
}

func (v view) Ends(pods []*v1.Pod) admission.Ends {
	defer v.read().Unlock()
	return v.state.Ends(v.clock.Now(), pods)
}

// KeepSlots reports whether a pod still has its slots as its cycle begins.
func (a *Admitter) KeepSlots(pod *v1.Pod) bool {
	now := a.lock()
	defer a.unlock(now)
	return a.state.KeepSlots(now, pod)
}

// TakeSlots is the last word on the limits of a pod that has a node.
func (a *Admitter) TakeSlots(pod *v1.Pod) bool {
	now := a.lock()
	defer a.unlock(now)
	return a.state.TakeSlots(now, cmp.Or(a.scheduler.Current(pod), pod))
}

// TakeQuota is the last word on the quota of a pod that has a node.
func (a *Admitter) TakeQuota(pod *v1.Pod) bool {
	now := a.lock()
	defer a.unlock(now)
	return a.state.TakeQuota(now, pod, a.scheduler.ResourceClaimsOf(pod))
}

// Sending is called just before the binding of a pod that has passed TakeQuota.
func (a *Admitter) Sending(uid types.UID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state.Sending(uid)
}

// Permit is the last word on the quorum of a member that has a node.
func (a *Admitter) Permit(pod *v1.Pod, node string) podgroup.Permit {
	now := a.lock()
	defer a.unlock(now)
	gone := sets.New[types.UID]()
	for _, member := range a.state.Quorum(pod) {
		if current := a.scheduler.Current(member); current == nil || !podstate.Waiting(current) || member != pod && !a.scheduler.InPermit(member.UID) {
			gone.Insert(member.UID)
		}
	}
	return a.state.Permit(now, pod, node, gone)
}

// MayBind is asked just before a pod's binding.
func (a *Admitter) MayBind(pod *v1.Pod) admission.Binding {
	now := a.lock()
	defer a.unlock(now)
	return a.state.MayBind(now, pod)
}

// Unreserve is called when a pod gives up its node.
func (a *Admitter) Unreserve(pod *v1.Pod) {
	now := a.lock()
	defer a.unlock(now)
	a.state.Unreserve(now, pod)
}

// Failed is called last for every cycle that does not bind its pod.
func (a *Admitter) Failed(pod *v1.Pod, failure admission.Failure) admission.Handling {
	now := a.lock()
	defer a.unlock(now)
	return a.state.Failed(now, pod, failure)
}
