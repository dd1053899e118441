package sim

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// cycle schedules the first pod of the queue, and calls the Admitter where the plugins and the hooks do.
func (c *Cluster) cycle() {
	c.admitter.Step(admission.NextCycle{})
	first, _ := c.active.Min()
	c.dequeue(first.uid)
	c.inFlight, c.latest, c.again = first.uid, first.uid, false
	if c.admitter.Stale(c.pods[first.uid]) {
		c.inFlight = ""
		c.enqueue(first.uid)
		c.Requeued++
		return
	}
	c.Cycles++
	c.admitter.Step(admission.SnapshotTaken{})
	c.check(c.cache.UpdateSnapshot(quiet, c.snapshot))

	ctx, pod := klog.NewContext(c.ctx, quiet), c.pods[first.uid]
	if pod.Spec.SchedulerName != SchedulerName {
		c.secondScheduler(ctx, pod)
		return
	}
	verdict, err := c.admitter.Begin(ctx, pod)
	c.check(err)
	c.deallocate(verdict.Deallocate)
	found := search{state: framework.NewCycleState()}
	if !verdict.Gated && c.admitter.KeepSlots(pod) {
		found = c.findNode(ctx, pod, verdict)
	}
	if found.node != "" {
		c.inFlight = ""
		c.reserveDevices(ctx, found.state, pod, found.node)
		c.assume(pod, found.node)
		return
	}
	begun := verdict
	verdict, err = c.admitter.NoNode(ctx, pod, found.cause, placement.WantsDevices(found.state))
	c.check(err)
	if c.deallocate(verdict.Deallocate); len(verdict.Deallocate) > 0 {
		c.again = true
	} else if !verdict.Gated && !verdict.AwaitsVictims && verdict.Nominated == "" {
		verdict.Nominated = c.preempt(ctx, pod, begun)
	}
	handling := c.admitter.Failed(pod, admission.Failure{Message: found.cause.Message, Unschedulable: true, KeptOut: found.keptOut, Nominated: verdict.Nominated != ""})
	switch handling {
	case admission.AsUsual:
		c.markUnschedulable(pod, found.cause, verdict.Nominated)
	case admission.Withhold:
		node, _ := c.admitter.Nomination(pod)
		c.markUnschedulable(pod, c.admitter.Why(pod.UID), node)
	case admission.Gate:
		c.nominate(pod)
	}
	c.inFlight = ""
	if handling == admission.Gate || c.again {
		c.enqueue(pod.UID)
	}
}

func (c *Cluster) secondScheduler(ctx context.Context, pod *v1.Pod) {
	if found := c.findNode(ctx, pod, admission.Verdict{}); found.node == "" {
		c.markUnschedulable(pod, found.cause, "")
	} else {
		c.reserveDevices(ctx, found.state, pod, found.node)
		c.bindDevices(pod)
		c.setNode(pod.UID, found.node)
	}
	c.inFlight = ""
}

func (c *Cluster) markUnschedulable(pod *v1.Pod, cause reason.Wait, nominated string) {
	c.unschedulable.Insert(pod.UID)
	c.tried.Insert(pod.UID)
	if podstate.Told(pod).Message != cause.Message || pod.Status.NominatedNodeName != nominated {
		c.Edit(pod.UID, func(pod *v1.Pod) {
			pod.Status.NominatedNodeName = nominated
			c.setCondition(pod, v1.PodCondition{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: cause.Reason, Message: cause.Message})
		})
	}
}

// search is the outcome of looking for a pod's node.
type search struct {
	node    string
	cause   reason.Wait
	keptOut bool
	state   fwk.CycleState
}

// findNode filters and scores every node. The nominated node wins if it is feasible, and else the first of the best.
func (c *Cluster) findNode(ctx context.Context, pod *v1.Pod, verdict admission.Verdict) (found search) {
	nodes, err := c.snapshot.NodeInfos().List()
	c.check(err)
	filter, err := admitter.NewFilter(ctx, c.planner, pod, verdict)
	c.check(err)
	state, refusals := framework.NewCycleState(), framework.NewDefaultNodeToStatus()
	found.state = state
	_, refusal, _ := c.framework.RunPreFilterPlugins(ctx, state, pod)
	var feasible []fwk.NodeInfo
	for _, node := range nodes {
		if verdict.Node != "" && verdict.Node != node.Node().Name {
			continue
		}
		status := refusal
		if status.IsSuccess() {
			status = c.framework.RunFilterPluginsWithNominatedPods(ctx, state, pod, node)
		}
		if status.IsSuccess() {
			status = filter.Check(node)
			found.keptOut = found.keptOut || !status.IsSuccess()
		}
		switch name := node.Node().Name; {
		case !status.IsSuccess():
			refusals.Set(name, status)
		case name == pod.Status.NominatedNodeName && c.countsNomination(pod):
			return search{node: name, state: state}
		default:
			feasible = append(feasible, node)
		}
	}
	if len(feasible) == 0 {
		found.cause = placement.Explain(pod, nodes, refusals, verdict.Reserved)
		return found
	}
	c.check(c.framework.RunPreScorePlugins(ctx, state, pod, feasible).AsError())
	scores, status := c.framework.RunScorePlugins(ctx, state, pod, feasible)
	if c.check(status.AsError()); status.IsSuccess() {
		found.node = slices.MaxFunc(scores, func(a, b fwk.NodePluginScores) int { return cmp.Compare(a.TotalScore, b.TotalScore) }).Name
	}
	return found
}

// preempt stands in for DefaultPreemption, which takes no member of a gang and no pod under a quota. It returns the nominated node.
func (c *Cluster) preempt(ctx context.Context, pod *v1.Pod, verdict admission.Verdict) string {
	problem, err := c.planner.Prepare(plan.Request{PodSets: []plan.PodSet{{Pods: []*v1.Pod{pod}, Min: 1}}, Reserved: verdict.Reserved, Topology: verdict.Topology})
	if c.check(err); err != nil || verdict.Refusal != "" || ptr.Deref(pod.Spec.PreemptionPolicy, "") == v1.PreemptNever {
		return ""
	}
	victims := plan.Victims{}
	for _, other := range problem.Occupants(func(other *v1.Pod) bool { return corehelpers.PodPriority(other) < corehelpers.PodPriority(pod) }) {
		if !c.admitter.Protects(other, pod) {
			victims[other.UID] = plan.Standing{Leaving: other.DeletionTimestamp != nil}
		}
	}
	if len(victims) == 0 {
		return ""
	}
	result, err := problem.Preempt(ctx, plan.Scenario{}, victims)
	// The plan does not see what a nominated pod repels, so it can find a node that needs no victim and yet was refused.
	if c.check(err); result.Preemption.Leaving == 0 {
		return ""
	}
	for _, victim := range result.Preemption.Pods {
		c.work = append(c.work, Work{Kind: Evict, Pod: victim.UID, cause: reason.Wait{Reason: v1alpha1.ReasonPreempted}})
	}
	return result.Assignments[pod.UID].Node
}

func (s scheduler) Free(node string) capacity.Resources { return placement.Free(s.cache, node) }
