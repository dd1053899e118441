package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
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
	x.BestDomain = q.bestDomain()
	drained := q.without(func(other *v1.Pod) bool { return !podstate.Permanent(other) })
	if x.Free = c.free(drained.Usable, pod, wait.Facts); x.Free != "" && len(wait.ReservedFor()) > 0 {
		x.Free += "; some or all of that is held"
	}
	restarts := x.BestDomain != "" && q.fitsAfresh(s.members(gangOf(pod)), int(s.record.Status.Gang.MinMember))
	if x.BestDomain != "" && x.Free != "" && len(request.Topology.Placed) > 0 {
		x.Free += "; that is in its members' domain"
	}
	switch {
	case restarts:
		x.offer("Delete all its pods, so that it starts again in a domain that has room for all of it.")
	case q.without(nobody).Outcome == plan.Fits:
		e.offerBesideFreeRoom(x, s, pod, wait.Facts)
		return q.err
	case drained.Outcome == plan.Fits:
		x.HeldBy = append(reservedFor(wait.Facts), c.holdersOf(q.on(drained.Usable), pod, wait.Facts)...)
		x.offer("Wait for the work in its way to end.")
		explainReclaim(x, s, pod, q)
	case len(q.outOfService()) > 0:
		x.Free = ""
		x.offer("Bring back the nodes that are cordoned or not ready: " + list(q.outOfService(), e.shown()) + ".")
	default:
		x.Never = q.whyNever()
		if emptied := q.without(movable); emptied.Outcome == plan.Fits {
			x.HeldBy = c.holdersOf(matching(q.on(emptied.Usable), podstate.Permanent), pod, wait.Facts)
			x.offer("Scale down or move the pods in its way: they do not end by themselves.")
			explainReclaim(x, s, pod, q)
		} else {
			x.Free = ""
			x.offer("Change what it asks for or tolerates, and create it again.")
		}
	}
	if x.BestDomain != "" && len(request.Topology.Placed) == 0 && len(wait.ReservedFor()) == 0 && q.fitsAnywhere() {
		offerAnywhere(x, q)
	}
	// Work that has begun would be in its own way again, at any priority. One that is nominated has its victims already.
	begun := s.hasBegun(pod) || pod.Status.NominatedNodeName != ""
	if above, helps := q.priorityToPreempt(s.teams.protectedFrom(pod.Namespace)); helps && !begun && !s.outranked(pod, wait.Facts) {
		for _, holder := range e.holdersOfRoom(wait.Facts) {
			above = max(above, holder.Status.Priority)
		}
		x.offer(fmt.Sprintf("Create it again with a priority above %d, of a class that may preempt.", above))
	}
	if x.BestDomain != "" {
		x.offer("Add nodes that fit it, with the labels of the domain that it needs.")
	} else {
		x.offer(addNodes(wait.Facts))
	}
	return q.err
}

// hasBegun reports whether another pod of the same gang or run has a node.
func (s *target) hasBegun(pod *v1.Pod) bool {
	return slices.ContainsFunc(s.neighbours, func(other *v1.Pod) bool { return takesRoom(other) && namesOf(other)[0] == namesOf(pod)[0] })
}

// explainPreference is for a gang that fits, and waits for the level that it prefers.
func (e *env) explainPreference(x *explanation, s *target, pod *v1.Pod, wait reason.Wait) error {
	x.offer("Wait: it starts when such a domain has room, or at the time in the detail.")
	x.offer(fmt.Sprintf("Set its annotation %s to 0.", v1alpha1.AnnotationTopologyWaitSeconds))
	request := e.requestFor(s, pod)
	c, err := e.clusterFor(request.Pods())
	if err != nil || request.Topology == nil {
		return nil // the detail has the numbers of the last plan
	}
	request.Topology.Strict = true
	q, err := newDryRun(e.ctx, request, wait.Facts, c)
	if err == nil {
		x.BestDomain = q.bestDomain()
	}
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
		outranked := s.outranked(pod, facts)
		if s.record != nil && !outranked && corehelpers.PodPriority(pod) == holder.Status.Priority && ptr.Deref(holder.Status.Gang, v1alpha1.GangStatus{}).ReservedUntil != nil {
			x.offer(fmt.Sprintf("Have an administrator run: %s", s.command("promote")))
		}
		if at := holder.Status.EstimatedStartTime; at != nil {
			x.offer(fmt.Sprintf("If it takes less than %s with its grace period, say so with the annotation %s on its pods.", span(at.Sub(e.now)), v1alpha1.AnnotationExpectedSeconds))
		}
		if !outranked {
			x.offer(fmt.Sprintf("Create it again with a priority above %d.", holder.Status.Priority))
		}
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
func (c cluster) holdersOf(bound []*v1.Pod, pod *v1.Pod, facts reason.Facts) []string {
	resource, taken := c.lacked(pod, facts), map[string]int64{}
	for _, other := range bound {
		if amount := c.takes(other)[resource]; amount > 0 {
			taken[titleOf(namesOf(other)[0], other.Namespace, pod.Namespace)] += amount
		}
	}
	return largestFirst(taken, resource)
}

func largestFirst(taken map[string]int64, resource v1.ResourceName) (holders []string) {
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
