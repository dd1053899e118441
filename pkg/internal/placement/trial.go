package placement

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// trial is a tentative placement. It copies a node before it changes it, so the snapshot stays as it is.
type trial struct {
	*problem
	plan.Scenario
	ctx    context.Context
	shapes []*probe
	// views holds, by index, the nodes looked at so far, and copied says which are the trial's own.
	views  []fwk.NodeInfo
	copied []bool
	// revisions counts the changes to each node.
	revisions    []int
	sawNominated bool
	// entangled is true when a change to one node can decide whether a pod fits another.
	entangled bool
	standIns  int
	// err is the first failure of a plugin. After one, no result counts.
	err error
}

// step is one pod of a shape on one node.
type step struct {
	probe   *probe
	node    int
	standIn fwk.PodInfo
}

func newTrial(ctx context.Context, p *problem, scenario plan.Scenario) *trial {
	n := len(p.nodes)
	t := &trial{problem: p, Scenario: scenario, ctx: ctx, views: make([]fwk.NodeInfo, n), copied: make([]bool, n), revisions: make([]int, n)}
	for _, s := range p.shapes {
		t.shapes = append(t.shapes, t.newProbe(s))
	}
	return t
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
	pod := *p.pod
	t.standIns++
	pod.UID, pod.Spec.NodeName = types.UID(fmt.Sprint("trial-", t.standIns)), t.name(node)
	standIn, err := framework.NewPodInfo(&pod)
	t.succeeded(fwk.AsStatus(err))
	t.add(standIn, node)
	return step{probe: p, node: node, standIn: standIn}
}

func (t *trial) undo(steps ...step) {
	for _, st := range slices.Backward(steps) {
		t.remove(st.standIn, st.node)
	}
}

func (t *trial) redo(steps []step) {
	for _, st := range steps {
		t.add(st.standIn, st.node)
	}
}

func (t *trial) add(pod fwk.PodInfo, node int) {
	info := t.own(node)
	info.AddPodInfo(pod)
	for _, p := range t.shapes {
		if p.tracksSiblings {
			t.succeeded(p.framework.RunPreFilterExtensionAddPod(t.ctx, p.state, p.pod, pod, info))
		}
	}
}

func (t *trial) remove(pod fwk.PodInfo, node int) {
	info := t.own(node)
	t.succeeded(fwk.AsStatus(info.RemovePod(klog.FromContext(t.ctx), pod.GetPod())))
	for _, p := range t.shapes {
		if p.tracksSiblings {
			t.succeeded(p.framework.RunPreFilterExtensionRemovePod(t.ctx, p.state, p.pod, pod, info))
		}
	}
}
