package sim

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Kind is a kind of Work.
type Kind string

// The kinds.
const (
	Cycle     Kind = "Cycle"
	Bind      Kind = "Bind"
	Unreserve Kind = "Unreserve"
	Write     Kind = "Write"
	Evict     Kind = "Evict"
	// Explain writes or clears the nomination of a gated pod.
	Explain Kind = "Explain"
	Verify  Kind = "Verify"
	// Lookup reads the runs that the Admitter has questions about, and Cancel patches one.
	Lookup Kind = "Lookup"
	Cancel Kind = "Cancel"
	// Claims writes those of a gang's attempt, or undoes that.
	Claims Kind = "Claims"
	// Sweep reads the next of the finished records that an earlier process left.
	Sweep Kind = "Sweep"
)

// Work is what one of the scheduler's goroutines would do next. Pending work may be done in any order.
type Work struct {
	Kind Kind
	// Pod is empty for a Cycle, a Write, a Lookup, a Cancel, Claims and a Sweep.
	Pod    types.UID
	record subject.ID
	gang   podgroup.Key
	cause  reason.Wait
}

// Pending lists the work, oldest first, and last the next cycle.
func (c *Cluster) Pending() []Work {
	if c.active.Len() == 0 {
		return slices.Clone(c.work)
	}
	return append(slices.Clone(c.work), Work{Kind: Cycle})
}

// InPermit lists the pods that wait there.
func (c *Cluster) InPermit() []types.UID { return sets.List(c.inPermit) }

func (c *Cluster) take(w Work) {
	if i := slices.Index(c.work, w); i == 0 {
		c.work = c.work[1:]
	} else if i > 0 {
		c.work = slices.Delete(c.work, i, i+1)
	}
}

// Do does a piece of pending work.
func (c *Cluster) Do(w Work) {
	c.take(w)
	switch refused := c.Refuse != nil && c.Refuse(w); w.Kind {
	case Cycle:
		c.cycle()
	case Bind:
		c.bind(w.Pod)
	case Unreserve:
		c.unreserve(w.Pod)
	case Write:
		c.write(w.record, refused)
	case Evict:
		if refused {
			c.admitter.Step(admission.DeletionRefused{UID: w.Pod})
		} else {
			c.evict(w.Pod, w.cause)
		}
	case Sweep:
		c.sweep()
	case Lookup:
		c.lookup()
	case Cancel:
		c.cancel(w.record, refused)
	case Claims:
		c.writeClaims(w.gang)
	case Explain:
		c.nominate(c.pods[w.Pod])
	case Verify:
		c.admitter.Step(admission.PodUnbound{UID: w.Pod, Binding: c.admitter.UnknownBinding(w.Pod)})
	}
	c.admitter.Step() // for the effects of asking for slots
}

// FailBinding has the API server refuse a pending Bind.
func (c *Cluster) FailBinding(w Work) {
	c.take(w)
	c.admitter.Sending(w.Pod)
	c.admitter.MayBind(c.assumed[w.Pod])
	c.unreserve(w.Pod)
}

func (c *Cluster) nominate(pod *v1.Pod) {
	if pod == nil || c.admitter.Why(pod.UID).Reason == "" {
		return
	}
	if node, _ := c.admitter.Nomination(pod); node != pod.Status.NominatedNodeName {
		c.Edit(pod.UID, func(pod *v1.Pod) { pod.Status.NominatedNodeName = node })
	}
}

// countsNomination is false for those that the hooks hide, and once the pod is assumed. The second scheduler, like kube-scheduler,
// sees only its own.
func (c *Cluster) countsNomination(pod *v1.Pod) bool {
	_, forGang := c.admitter.Nomination(pod)
	return !forGang && c.assumed[pod.UID] == nil && (c.inFlight == "" || c.pods[c.inFlight].Spec.SchedulerName == SchedulerName)
}

func (c *Cluster) evict(uid types.UID, cause reason.Wait) {
	if pod := c.pods[uid]; pod != nil && pod.DeletionTimestamp == nil && !podstate.Finished(pod) {
		c.Edit(uid, func(pod *v1.Pod) {
			c.setCondition(pod, v1.PodCondition{Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: cause.Reason, Message: cause.Message})
		})
		c.Delete(uid)
	}
}
