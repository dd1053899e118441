package admitter

import (
	"fmt"

	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
)

// The verbosity of decisions and changes of state, and that of their detail.
const decisions, detail = 2, 4

// log is called under the lock, so that the lines are in the order of the facts.
func (a *Admitter) log(e admission.Effects) {
	if !a.logger.V(decisions).Enabled() {
		return
	}
	for _, d := range e.Decisions {
		a.logDecision(d)
	}
	for _, t := range e.Transitions {
		a.logger.V(decisions).Info("Gang changed state", "gang", t.Key, "from", t.From, "to", t.To, "cause", t.Cause)
	}
	for _, r := range e.Reservations {
		logger := a.logger.V(decisions)
		if r.Kind == reservation.ForAttempt {
			logger = a.logger.V(detail)
		}
		if r.Cause == "" {
			logger.Info("Reserved", "gang", r.Order.Gang, "kind", r.Kind, "id", r.ID, "nodes", r.NodeCount(), "until", r.Until.UTC())
		} else {
			logger.Info("Reservation ended", "gang", r.Order.Gang, "kind", r.Kind, "id", r.ID, "cause", r.Cause)
		}
	}
	for _, eviction := range e.Evict {
		gang, _ := eviction.Gang()
		a.logger.V(decisions).Info("Evicting", "gang", gang, "pods", len(eviction.Pods), "cause", eviction.Cause.Message)
		a.logger.V(detail).Info("Deleting victims", "gang", gang, "pods", klog.KObjSlice(eviction.Pods))
	}
	for _, claims := range e.Claims {
		a.logger.V(decisions).Info("Writing claims", "gang", claims.Gang, "claims", len(claims.Writes), "first", claims.Writes[0].String())
	}
	for _, id := range e.Cancel {
		if c := a.state.Cancellation(id); c != nil {
			a.logger.V(decisions).Info("Cancelling", "run", klog.KRef(id.Namespace, id.Subject.Name), "graceful", c.Graceful, "cause", c.Message)
		}
	}
	if verbose := a.logger.V(detail); verbose.Enabled() {
		for _, pod := range e.Explain {
			verbose.Info("Pod waits for a slot", "pod", klog.KObj(pod), "cause", a.state.Why(pod.UID).Message)
		}
		if len(e.Activate)+len(e.Reject) > 0 {
			verbose.Info("Moving pods", "activated", klog.KObjSlice(e.Activate), "rejected", e.Reject)
		}
	}
}

func (a *Admitter) logDecision(d admission.Decision) {
	logger := a.logger.WithValues("gang", d.Gang)
	if d.Gang.Name == "" {
		logger = a.logger.WithValues("pod", klog.KObj(d.Pod))
	}
	if d.Dropped {
		logger.V(decisions).Info("Dropped a decision", "goal", d.Goal, "action", d.Action, "cause", "its pods or its class changed meanwhile")
		return
	}
	if !d.Estimate.StartsAt.IsZero() {
		logger = logger.WithValues("startsAt", d.Estimate.StartsAt.UTC())
	}
	logger.V(decisions).Info("Decided", "goal", d.Goal, "action", d.Action, "cause", d.Cause())
	if len(d.Unused) > 0 {
		logger.V(decisions).Info("Deallocating", "claims", klog.KObjSlice(d.Unused), "cause", "no pod that has a node uses them")
	}
	if verbose := logger.V(detail); verbose.Enabled() {
		var nodes []string
		for _, pod := range d.Pods() {
			if assignment, planned := d.Plan.Assignments[pod.UID]; planned {
				nodes = append(nodes, pod.Name+"="+assignment.Node)
			}
		}
		verbose.Info("Planned", "pods", len(d.Pods()), "quorum", d.Min(), "nodes", nodes, "headroom", fmt.Sprint(d.Plan.Headroom),
			"respects", d.Respects, "victims", klog.KObjSlice(d.Plan.Preemption.Pods), "victimGangs", d.Plan.Preemption.Gangs)
	}
}
