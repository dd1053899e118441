package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/agnivade/levenshtein"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
	"github.com/muster-scheduler/muster/pkg/internal/sim"
)

// dryRun asks the scheduler's own planner, with the shipped configuration, whether some pods would fit the cluster.
// It keeps its first error.
type dryRun struct {
	ctx      context.Context
	settings *settings.Settings
	request  plan.Request
	cluster
	problem plan.Problem
	err     error
}

// cluster is what decides whether some pods fit.
type cluster struct {
	nodes   []*v1.Node
	bound   []*v1.Pod
	storage []metav1.Object
	dra
	counts
}

func (e *env) clusterFor(pods []*v1.Pod) (c cluster, _ error) {
	var nodesErr, podsErr, storageErr, devicesErr error
	c.nodes, nodesErr = e.nodes()
	c.bound, podsErr = e.bound(metav1.NamespaceAll)
	c.storage, storageErr = e.storageOf(pods)
	c.dra, devicesErr = e.dra(metav1.NamespaceAll)
	c.counts = c.count(e.ctx)
	return c, cmp.Or(nodesErr, podsErr, storageErr, devicesErr)
}

func newDryRun(ctx context.Context, request plan.Request, facts reason.Facts, c cluster) (*dryRun, error) {
	q := &dryRun{ctx: klog.NewContext(ctx, klog.Logger{}), request: request, cluster: c}
	// What no node has and the scheduler does not miss is ignored by its configuration.
	offered := q.offered().Insert(facts.Resources()...)
	for _, set := range request.PodSets {
		for i, pod := range set.Pods {
			pod = pod.DeepCopy()
			pod.Spec.SchedulerName, pod.Status.NominatedNodeName = sim.SchedulerName, ""
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				maps.DeleteFunc(container.Resources.Requests, func(name v1.ResourceName, _ resource.Quantity) bool { return !offered.Has(name) })
			}
			set.Pods[i] = pod
		}
	}
	if q.settings, q.err = settings.Load(klog.Logger{}, ""); q.err == nil {
		q.problem = q.prepare(q.nodes, q.bound)
	}
	return q, q.err
}

func (q *dryRun) offered() sets.Set[v1.ResourceName] {
	names := sets.New[v1.ResourceName]()
	for _, node := range q.nodes {
		names.Insert(slices.Collect(maps.Keys(node.Status.Allocatable))...).Insert(slices.Collect(maps.Keys(q.byNode[node.Name]))...)
	}
	return names
}

// prepare returns nil with an error.
func (q *dryRun) prepare(nodes []*v1.Node, bound []*v1.Pod) (problem plan.Problem) {
	planner, err := sim.NewPlanner(q.ctx, q.settings, nodes, bound, append(q.objectsBeside(bound), q.storage...))
	if err == nil {
		problem, err = planner.Prepare(q.request)
	}
	q.err = cmp.Or(q.err, err)
	return problem
}

func nobody(*v1.Pod) bool { return false }

// movable is false for the pods that belong to their node.
func movable(pod *v1.Pod) bool {
	owner := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{})
	return owner.Kind != "DaemonSet" && owner.Kind != "Node"
}

// without plans as if some pods had ended.
func (q *dryRun) without(gone func(*v1.Pod) bool) plan.Result {
	result, err := q.problem.Fit(q.ctx, plan.Scenario{ListsUsable: true, Without: gone})
	q.err = cmp.Or(q.err, err)
	return result
}

func (q *dryRun) on(nodes sets.Set[string]) []*v1.Pod {
	return matching(q.bound, func(pod *v1.Pod) bool { return nodes.Has(pod.Spec.NodeName) })
}

// priorityToPreempt is the priority that the pods would have to exceed. helps is false if none would do, or theirs does already.
func (q *dryRun) priorityToPreempt(protected sets.Set[types.UID]) (above int32, helps bool) {
	const highestForUsers = 1_000_000_000
	priorities := sets.New[int32]()
	for _, pod := range q.bound {
		priorities.Insert(min(corehelpers.PodPriority(pod), highestForUsers))
	}
	levels := sets.List(priorities.Delete(highestForUsers))
	i := sort.Search(len(levels), func(i int) bool {
		return q.without(func(pod *v1.Pod) bool { return corehelpers.PodPriority(pod) <= levels[i] && !protected.Has(pod.UID) }).Outcome == plan.Fits
	})
	if i == len(levels) {
		return 0, false
	}
	return levels[i], slices.ContainsFunc(q.request.Pods(), func(pod *v1.Pod) bool { return corehelpers.PodPriority(pod) <= levels[i] })
}

// outOfService lists the nodes that are cordoned or in trouble, if the pods would fit with them back and the work ended.
func (q *dryRun) outOfService() (names []string) {
	var nodes []*v1.Node
	for _, node := range q.nodes {
		back := node.DeepCopy()
		back.Spec.Unschedulable = false
		back.Spec.Taints = slices.DeleteFunc(back.Spec.Taints, func(taint v1.Taint) bool { return strings.HasPrefix(taint.Key, "node.kubernetes.io/") })
		if nodes = append(nodes, back); node.Spec.Unschedulable || len(back.Spec.Taints) < len(node.Spec.Taints) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	problem := q.prepare(nodes, q.bound)
	if problem == nil {
		return nil
	}
	result, err := problem.Fit(q.ctx, plan.Scenario{ListsUsable: true, Without: func(pod *v1.Pod) bool { return !podstate.Permanent(pod) }})
	q.err = cmp.Or(q.err, err)
	return slices.DeleteFunc(names, func(name string) bool { return result.Outcome != plan.Fits || !result.Usable.Has(name) })
}

// whyNever is for pods that do not fit once all work has ended. It is empty if the planner cannot prove that.
func (q *dryRun) whyNever() string {
	staying := matching(q.bound, podstate.Permanent)
	problem := q.prepare(q.nodes, staying)
	if problem == nil {
		return ""
	}
	result, err := problem.Fit(q.ctx, plan.Scenario{})
	if q.err = cmp.Or(q.err, err); result.Outcome != plan.NoFit {
		return ""
	}
	why := result.Shortfall.Why()
	text := "It can never fit these nodes: with all work ended, " + why.Message + "."
	for _, resource := range why.Resources() {
		// The sums over all nodes say nothing of a domain.
		if q.request.Topology == nil || !q.offered().Has(resource) {
			text += " " + q.compare(resource, staying)
		}
	}
	if taints := q.untolerated(); len(taints) > 0 {
		text += " It does not tolerate " + list(taints, 3) + "."
	}
	return text
}

// untolerated lists the taints that keep a pod off some node.
func (q *dryRun) untolerated() []string {
	taints, pod := sets.New[string](), q.request.Pods()[0]
	for _, node := range q.nodes {
		for _, taint := range node.Spec.Taints {
			if taint.Effect != v1.TaintEffectPreferNoSchedule && !corehelpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, &taint, true) {
				taints.Insert(taint.ToString())
			}
		}
	}
	return sets.List(taints)
}

// nearest is the resource of which another may be a misspelling, or empty.
func nearest(resource v1.ResourceName, offered sets.Set[v1.ResourceName]) v1.ResourceName {
	distance := func(other v1.ResourceName) int { return levenshtein.ComputeDistance(string(resource), string(other)) }
	best := slices.MinFunc(append(sets.List(offered), v1.ResourceCPU), func(a, b v1.ResourceName) int { return distance(a) - distance(b) })
	if distance(best) > 3 {
		return ""
	}
	return best
}

// compare sets what the pods ask of a resource against what the nodes have.
func (q *dryRun) compare(resource v1.ResourceName, staying []*v1.Pod) string {
	if offered := q.offered(); !offered.Has(resource) {
		if meant := nearest(resource, offered); meant != "" {
			return fmt.Sprintf("No node has %s; did you mean %s?", resource, meant)
		}
		return fmt.Sprintf("No node has %s.", resource)
	}
	// The quorum has the smallest of each set, and then the smallest of the rest.
	var needed, rest []int64
	for _, set := range q.request.PodSets {
		var own []int64
		for _, pod := range set.Pods {
			own = append(own, q.asks(pod)[resource])
		}
		slices.Sort(own)
		needed, rest = append(needed, own[:set.Min]...), append(rest, own[set.Min:]...)
	}
	slices.Sort(rest)
	var sum int64
	for _, amount := range slices.Concat(needed, rest)[:q.request.Min()] {
		sum += amount
	}
	format := func(amount int64) string { return capacity.Format(resource, amount) }
	total, most := q.unrequested(q.nodes, staying, resource)
	return fmt.Sprintf("It needs %s %s, up to %s for a pod, and the nodes have %s, at most %s on one.",
		format(max(sum, capacity.FromList(q.request.MinResources)[resource])), resource, format(slices.Max(slices.Concat(needed, rest))), format(total), format(most))
}
