package pipeline

import (
	"cmp"
	"slices"
	"time"

	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// request tells the ledger what the pod needs.
func (r *Registry) request(t *task, shared []limit.BucketKey) {
	request := r.requestOf(t, shared)
	waits := podstate.Waiting(t.pod)
	if len(request.Buckets) == 0 && request.Blocked.Reason == "" || t.ended() || !waits && t.pod.Spec.NodeName == "" {
		r.taskAlarms.Set(t, time.Time{})
		if r.Slots.Remove(t.pod) && waits {
			r.effects.Activate = append(r.effects.Activate, t.pod)
		}
		return
	}
	r.Slots.Set(t.pod, request)
	r.taskAlarms.Set(t, t.warnAt())
}

func (r *Registry) requestOf(t *task, shared []limit.BucketKey) limit.Request {
	// A native group is placed as a whole by kube-scheduler, which no limit can hold one member of.
	if !t.profile.Limits || t.Role == engine.Outsider || t.pod.Spec.SchedulingGroup != nil {
		return limit.Request{}
	}
	request := limit.Request{Buckets: shared, Order: limit.Order{Priority: corehelpers.PodPriority(t.pod), Since: t.arrival, Arrival: t.arrival}}
	request.Gang, _ = t.gang()
	if run := t.run; run != nil {
		request.Run, request.Order.Since, request.Order.Remaining = &run.Run, run.since, run.plan.Graph.Remaining(t.place.task)
		request.Order.Promotion = run.promotion
		if !t.annotations.exempt.V {
			request.Buckets = append(request.Buckets, run.buckets(t)...)
		}
	}
	if t.role() == engine.Helper {
		request.Buckets = slices.DeleteFunc(request.Buckets, func(c limit.BucketKey) bool { return !c.Limit.PerRun })
	}
	perRun := func(c limit.BucketKey) bool { return c.Limit.PerRun }
	// A clean-up task waits for no run slot, and keeps those that its run has. Once a run that began has ended, it is like
	// any other task: it counts if it is bound, and else never starts, since the next run may have.
	if run := t.run; run != nil && t.cleanup() && (run.ended == nil || !run.began) {
		request.Buckets = slices.DeleteFunc(request.Buckets, func(c limit.BucketKey) bool { return perRun(c) && (!run.began || !run.HoldsSlot(c)) })
	}
	if slices.ContainsFunc(request.Buckets, perRun) || t.run != nil && t.run.cancellation != nil && !t.cleanup() {
		request.Blocked = t.run.whyOver(t)
	}
	request.Blocked = cmp.Or(r.obstacle(t), request.Blocked)
	if t.pod.Spec.NodeName != "" {
		request.Blocked = reason.Wait{}
	}
	return request
}

// whyOver says why a task of a run with a run slot, or one that waits for it, will never start. It is empty if it may.
func (run *run) whyOver(t *task) reason.Wait {
	switch {
	case run.cancellation != nil && !t.cleanup():
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "%s is cancelled: %s", run.title(), run.cancellation.Message)
	case run.ended != nil:
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "%s has ended, and gets no run slot", run.title())
	case run.stopping() && !t.cleanup():
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "%s is cancelled, and only cleans up", run.title())
	default:
		return reason.Wait{}
	}
}

// obstacle is what keeps a pod's limits from being known.
func (r *Registry) obstacle(t *task) reason.Wait {
	switch {
	case t.run != nil && !t.run.known && t.run.live != nil && t.run.live.Provisional:
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "waiting to read the limits of %s, which its controller has yet to save as running", t.run.title())
	case !t.place.settled, t.run != nil && !t.run.known && t.run.live != nil:
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "waiting to read the limits of %s %s", t.place.id.Subject.Kind, t.place.id.Subject.Name)
	case r.needsNamespace(t.pod.Namespace):
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "waiting to read the labels of namespace %s", t.pod.Namespace)
	case t.annotations.expected.err != nil:
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "%v", t.annotations.expected.err)
	case t.run == nil:
		return reason.Wait{}
	case t.run.inactive:
		return t.run.whyParked()
	}
	if err := t.run.problemFor(t); err != nil {
		return reason.Waitf(v1alpha1.ReasonConcurrencyLimited, "%v", err)
	}
	return reason.Wait{}
}
