package placement

import (
	"context"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// trial is a tentative placement. It copies a node before it changes it, so the snapshot stays as it is.
type trial struct {
	*problem
	plan.Scenario
	ctx    context.Context
	shapes []*probe
	// listeners are the shapes that listen.
	listeners []*probe
	// views holds, by index, the nodes looked at so far, and copied says which are the trial's own.
	views  []fwk.NodeInfo
	copied []bool
	// revisions counts the changes to each node.
	revisions    []int
	sawNominated bool
	// all lists every node, and reserved is what the scenario respects.
	all      []int
	reserved capacity.Reservations
	// ordered is true when it matters which pod is placed first, and tracking when the plugins are told of each change.
	ordered, tracking bool
	// budget is how many Filter runs are left for searching, and hindered is true once more than what relax leaves was in the way.
	budget   int
	hindered bool
	standIns int
	// unexplained is true if the trial gives no shortfall.
	unexplained bool
	// sameDomains and sharedDomains are what inSameDomains and sharing have worked out.
	sameDomains   [][]int
	sharedDomains map[string][]int
	// devices is nil unless they count.
	devices *devices.Ledger
	volumes volumes.Ledger
	// topology is nil unless it covers a pod.
	topology *domainLedger
	// err is the first failure of a plugin. After one, no result counts.
	err error
}

// step is one pod of a shape on one node.
type step struct {
	probe   *probe
	node    int
	standIn fwk.PodInfo
}

func newTrial(ctx context.Context, p *problem, scenario plan.Scenario) (*trial, error) {
	n := len(p.nodes)
	t := &trial{problem: p, Scenario: scenario, ctx: ctx, views: make([]fwk.NodeInfo, n), copied: make([]bool, n), revisions: make([]int, n)}
	t.budget, t.tracking, t.unexplained = searchBudget, scenario.Without != nil, scenario.Without != nil
	t.all = p.planner.upTo(n)
	if scenario.Without == nil {
		t.reserved = p.Reserved
	}
	if t.ordered = p.claimsNeedOrder(); p.countsDevices() {
		if t.devices, t.err = p.inventory.NewLedger(ctx); t.err != nil {
			return nil, t.err
		}
	}
	repels := slices.ContainsFunc(p.shapes, func(s *shape) bool { return len(fwk.GetPodAntiAffinityTerms(s.pods[0].Spec.Affinity)) > 0 })
	for i, s := range p.shapes {
		t.shapes = append(t.shapes, t.newProbe(s, repels))
		t.ordered = t.ordered || len(t.shapes[i].dependsOn) > 0
		if t.shapes[i].listens = t.listens(t.shapes[i]); t.shapes[i].listens {
			t.listeners = append(t.listeners, t.shapes[i])
		}
	}
	t.topology = newDomainLedger(p, t.shapes)
	// What a pod takes of these it may take from other nodes too.
	remote := t.devices != nil && t.devices.Remote() || slices.ContainsFunc(p.shapes, func(s *shape) bool { return s.volumes.Competes() })
	t.tracking = t.tracking || t.ordered || repels || remote
	return t, nil
}

func (t *trial) reservedAgainst(s *shape) capacity.Reservations {
	if t.Backfill.Has(s.pods[0].UID) {
		return t.reservedAgainstAll()
	}
	return t.reserved
}

// reservedAgainstAll is for bounds, which must hold for the shape that may use the most.
func (t *trial) reservedAgainstAll() capacity.Reservations {
	if t.Without == nil && len(t.Backfill) > 0 {
		return t.Unlent
	}
	return t.reserved
}

func (t *trial) name(node int) string { return t.nodes[node].Node().Name }

// succeeded reports whether a plugin said yes, and keeps its error if it had one.
func (t *trial) succeeded(status *fwk.Status) bool {
	if t.err == nil && !status.IsSuccess() && !status.IsRejected() {
		t.err = status.AsError()
	}
	return status.IsSuccess()
}

// view is a node as the trial sees it. At first sight it gets the pods that were nominated to it, but for
// those that will have come and gone.
func (t *trial) view(node int) fwk.NodeInfo {
	if t.views[node] != nil {
		return t.views[node]
	}
	t.views[node] = t.nodes[node]
	first := t.shapes[0]
	for _, nominee := range first.framework.NominatedPodsForNode(t.name(node)) {
		if pod := nominee.GetPod(); t.yieldsTo(pod) && (t.Without == nil || !t.Without(pod)) {
			t.own(node).AddPodInfo(nominee)
			t.sawNominated = true
		}
	}
	return t.views[node]
}

// yieldsTo reports whether a nominated pod keeps a member out, as it would in the member's own cycle.
func (t *trial) yieldsTo(nominee *v1.Pod) bool {
	return !slices.ContainsFunc(t.pods, func(pod *v1.Pod) bool { return pod.UID == nominee.UID }) &&
		slices.ContainsFunc(t.shapes, func(p *probe) bool {
			return corehelpers.PodPriority(nominee) >= corehelpers.PodPriority(p.pod)
		})
}

func (t *trial) own(node int) fwk.NodeInfo {
	if info := t.view(node); !t.copied[node] {
		t.views[node], t.copied[node] = info.Snapshot(), true
	}
	t.revisions[node]++
	return t.views[node]
}

func (t *trial) place(p *probe, node int) step {
	st := step{probe: p, node: node, standIn: t.newStandIn(p)}
	spec := &st.standIn.GetPod().Spec
	if spec.NodeName = t.name(node); p.volumes != nil {
		// Each pod's own claims count against a node's limit. The first pod's come last, since the Filters take them for
		// those of the pod that is tried.
		like := p.pods[max(0, len(p.pods)-1-p.placed)]
		spec.Volumes = t.demands.volumes[like.UID].Volumes(like, like != p.pods[0])
	}
	t.redo(st)
	return st
}

func (t *trial) newStandIn(p *probe) fwk.PodInfo {
	if last := len(p.spare) - 1; last >= 0 {
		standIn := p.spare[last]
		p.spare = p.spare[:last]
		return standIn
	}
	pod, standIn := *p.pods[0], *p.standIn
	t.standIns++
	pod.UID, standIn.Pod = types.UID("trial-"+strconv.Itoa(t.standIns)), &pod
	return &standIn
}

// discard is undo for steps that are never redone, whose stand-ins can then serve again.
func (t *trial) discard(steps []step) {
	t.undo(steps...)
	for _, st := range steps {
		st.probe.spare = append(st.probe.spare, st.standIn)
	}
}

func (t *trial) undo(steps ...step) {
	for _, st := range slices.Backward(steps) {
		st.probe.placed--
		t.topology.count(st, -1)
		t.remove(st.standIn, st.node)
	}
}

func (t *trial) redo(steps ...step) {
	for _, st := range steps {
		st.probe.placed++
		t.topology.count(st, +1)
		t.add(st.standIn, st.node)
		t.devices.Place(st.standIn.GetPod().UID, st.probe.devices, t.nodes[st.node].Node())
		t.volumes.Place(st.standIn.GetPod().UID, st.probe.volumes, t.nodes[st.node].Node())
	}
}

func (t *trial) add(pod fwk.PodInfo, node int) {
	info := t.own(node)
	info.AddPodInfo(pod)
	t.devices.Restore(pod.GetPod().UID)
	t.tell(pod, func(p *probe) *fwk.Status {
		return p.framework.RunPreFilterExtensionAddPod(t.ctx, p.state, p.pod, pod, info)
	})
}

func (t *trial) remove(pod fwk.PodInfo, node int) {
	info := t.own(node)
	t.succeeded(fwk.AsStatus(info.RemovePod(klog.FromContext(t.ctx), pod.GetPod())))
	t.devices.Remove(pod.GetPod().UID)
	t.volumes.Remove(pod.GetPod().UID)
	t.tell(pod, func(p *probe) *fwk.Status {
		return p.framework.RunPreFilterExtensionRemovePod(t.ctx, p.state, p.pod, pod, info)
	})
}

// listens reports whether any of a shape's Filters has PreFilter extensions.
func (t *trial) listens(p *probe) bool {
	return p.refused == nil && (t.planner.unknownFilters.Has(p.pod.Spec.SchedulerName) ||
		slices.ContainsFunc([]string{names.InterPodAffinity, names.PodTopologySpread, names.VolumeRestrictions}, func(plugin string) bool {
			return t.planner.filtersWith(p.framework, plugin) && !p.state.GetSkipFilterPlugins().Has(plugin)
		}))
}

// tell lets each shape's plugins know that a pod has come or gone. PodTopologySpread hears nothing of a pod that is being
// deleted: it has not counted it, but would subtract it.
func (t *trial) tell(pod fwk.PodInfo, run func(*probe) *fwk.Status) {
	if !t.tracking {
		return
	}
	for _, p := range t.listeners {
		skip := p.state.GetSkipFilterPlugins()
		deaf := pod.GetPod().DeletionTimestamp != nil && !skip.Has(names.PodTopologySpread)
		if deaf {
			skip.Insert(names.PodTopologySpread)
		}
		p.spread.stale = p.spread.stale || !skip.Has(names.PodTopologySpread)
		if t.succeeded(run(p)); deaf {
			skip.Delete(names.PodTopologySpread)
		}
	}
}
