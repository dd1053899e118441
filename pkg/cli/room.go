package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// explainRoom says whether a pod or its gang could fit, and what would make it, by trying that with the planner.
func (e *env) explainRoom(x *explanation, s *target, pod *v1.Pod, wait reason.Wait) error {
	request := e.requestFor(s, pod)
	c, err := e.clusterFor(request.Pods())
	if apierrors.IsForbidden(err) {
		e.warn("you may not see the nodes with all their pods, devices and volumes, so this cannot say whether it would ever fit, or whether waiting is enough; an administrator can ask")
		x.HeldBy = append(reservedFor(wait.Facts), c.holdersOf(matching(s.neighbours, takesRoom), pod, wait.Facts)...)
		x.offer(addNodes(wait.Facts))
		return nil
	} else if err != nil {
		return err
	}
	q, err := newDryRun(e.ctx, request, wait.Facts, c)
	if err != nil {
		return err
	}
	drained := q.without(func(other *v1.Pod) bool { return !podstate.Permanent(other) })
	if x.Free = c.free(drained.Usable, pod, wait.Facts); x.Free != "" && len(wait.ReservedFor()) > 0 {
		x.Free += "; some or all of that is held"
	}
	switch {
	case q.without(nobody).Outcome == plan.Fits:
		e.offerBesideFreeRoom(x, s, pod, wait.Facts)
		return q.err
	case drained.Outcome == plan.Fits:
		x.HeldBy = append(reservedFor(wait.Facts), c.holdersOf(q.on(drained.Usable), pod, wait.Facts)...)
		x.offer("Wait for the work in its way to end.")
	case len(q.outOfService()) > 0:
		x.Free = ""
		x.offer("Bring back the nodes that are cordoned or not ready: " + list(q.outOfService(), e.shown()) + ".")
	default:
		x.Never = q.whyNever()
		if emptied := q.without(movable); emptied.Outcome == plan.Fits {
			x.HeldBy = c.holdersOf(matching(q.on(emptied.Usable), podstate.Permanent), pod, wait.Facts)
			x.offer("Scale down or move the pods in its way: they do not end by themselves.")
		} else {
			x.Free = ""
			x.offer("Change what it asks for or tolerates, and create it again.")
		}
	}
	// Work that has begun would be in its own way again, at any priority.
	begun := slices.ContainsFunc(s.neighbours, func(other *v1.Pod) bool { return takesRoom(other) && namesOf(other)[0] == namesOf(pod)[0] })
	if above, helps := q.priorityToPreempt(); helps && !begun {
		for _, holder := range e.holdersOfRoom(wait.Facts) {
			above = max(above, holder.Status.Priority)
		}
		x.offer(fmt.Sprintf("Create it again with a priority above %d, of a class that may preempt.", above))
	}
	x.offer(addNodes(wait.Facts))
	return q.err
}

func addNodes(facts reason.Facts) string {
	if len(facts.ReservedFor()) > 0 {
		return "Add nodes that fit both it and the gang that goes first."
	}
	return "Add nodes that fit it."
}

// offerBesideFreeRoom is for pods that the nodes have room for.
func (e *env) offerBesideFreeRoom(x *explanation, s *target, pod *v1.Pod, facts reason.Facts) {
	if x.HeldBy = reservedFor(facts); len(x.HeldBy) == 0 {
		x.Free = ""
		x.offer("The nodes have room now, so it is about to be tried again. If it stays, correct what the detail names.")
		return
	}
	x.offer("Wait for the gang that the room is held for.")
	if holders := e.holdersOfRoom(facts); len(holders) == 1 && len(x.HeldBy) == 1 {
		holder := holders[0]
		if s.record != nil && corehelpers.PodPriority(pod) == holder.Status.Priority && ptr.Deref(holder.Status.Gang, v1alpha1.GangStatus{}).ReservedUntil != nil {
			x.offer(fmt.Sprintf("Have an administrator run: %s", s.command("promote")))
		}
		if at := holder.Status.EstimatedStartTime; at != nil {
			x.offer(fmt.Sprintf("If it takes less than %s with its grace period, say so with the annotation %s on its pods.", span(at.Sub(e.now)), v1alpha1.AnnotationExpectedSeconds))
		}
		x.offer(fmt.Sprintf("Create it again with a priority above %d.", holder.Status.Priority))
	}
	x.offer(addNodes(facts))
}

// holdersOfRoom has the records, as far as they can be read, of the gangs for which room is held in a pod's way.
func (e *env) holdersOfRoom(facts reason.Facts) (holders []*v1alpha1.RunRecord) {
	for _, gang := range facts.ReservedFor() {
		namespace, rest, _ := strings.Cut(gang, "/")
		records, _ := e.recordsNamed(namespace, gangNamed(rest).Name)
		if record := recordOf(namespaced{namespace, gangNamed(rest)}, records); record != nil {
			holders = append(holders, record)
		}
	}
	return holders
}

// requestFor is a pod alone, or its gang's quorum if that has not started.
func (e *env) requestFor(s *target, pod *v1.Pod) plan.Request {
	gang := gangOf(pod)
	if gang.Name == "" || s.record == nil || s.record.Status.Gang == nil || s.record.Status.Phase != v1alpha1.PhaseWaiting {
		return plan.Request{PodSets: []plan.PodSet{{Pods: []*v1.Pod{pod}, Min: 1}}}
	}
	members, status := s.members(gang), s.record.Status.Gang
	waiting, quorum := matching(members, podstate.Waiting), int(status.MinMember)-len(matching(members, takesRoom))
	for _, owner := range status.Succeeded {
		if slices.ContainsFunc(waiting, func(member *v1.Pod) bool { return podstate.Owner(member) == owner.Owner }) && owner.Count < status.MinMember {
			quorum -= int(owner.Count)
		}
	}
	request := plan.Request{PodSets: []plan.PodSet{{Pods: waiting, Min: max(1, min(quorum, len(waiting)))}}}
	// A PodGroup that cannot be read, or that the user may not read, adds nothing.
	if object, _ := e.Get(e.ctx, client.PodGroups, s.namespace, gang.Name); object != nil && gang.Kind == v1alpha1.KindPodGroup && quorum == int(status.MinMember) {
		var group pgv1alpha1.PodGroup
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &group) == nil {
			request.MinResources = group.Spec.MinResources
		}
	}
	return request
}

// lacked is the first resource that the nodes lack and the pod asks for, or empty.
func (c cluster) lacked(pod *v1.Pod, facts reason.Facts) v1.ResourceName {
	requests := c.asks(pod)
	for _, resource := range facts.Resources() {
		if requests[resource] > 0 {
			return resource
		}
	}
	return ""
}

// holdersOf lists who has the resource that a pod lacks, the largest first.
func (c cluster) holdersOf(bound []*v1.Pod, pod *v1.Pod, facts reason.Facts) (holders []string) {
	resource, taken := c.lacked(pod, facts), map[string]int64{}
	for _, other := range bound {
		if amount := c.takes(other)[resource]; amount > 0 {
			taken[titleOf(namesOf(other)[0], other.Namespace, pod.Namespace)] += amount
		}
	}
	for _, holder := range slices.SortedFunc(maps.Keys(taken), func(a, b string) int { return cmp.Or(cmp.Compare(taken[b], taken[a]), cmp.Compare(a, b)) }) {
		holders = append(holders, fmt.Sprintf("%s (%s %s)", holder, capacity.Format(resource, taken[holder]), resource))
	}
	return holders
}

// free says how much of that resource is free on the nodes that the pod could use.
func (c cluster) free(usable sets.Set[string], pod *v1.Pod, facts reason.Facts) string {
	resource := c.lacked(pod, facts)
	if resource == "" || len(usable) == 0 {
		return ""
	}
	total, most := c.unrequested(slices.DeleteFunc(slices.Clone(c.nodes), func(node *v1.Node) bool { return !usable.Has(node.Name) }), c.bound, resource)
	return fmt.Sprintf("%s %s in all, and at most %s on one node; a pod asks for %s", capacity.Format(resource, total), resource,
		capacity.Format(resource, most), capacity.Format(resource, c.asks(pod)[resource]))
}

// unrequested is how much of a resource some nodes have left, in all and on the one that has most.
func (c cluster) unrequested(nodes []*v1.Node, bound []*v1.Pod, resource v1.ResourceName) (total, most int64) {
	used := map[string]int64{}
	for _, pod := range bound {
		used[pod.Spec.NodeName] += c.takes(pod)[resource]
	}
	for _, node := range nodes {
		left := max(0, c.offers(node)[resource]-used[node.Name])
		total, most = total+left, max(most, left)
	}
	return total, most
}
