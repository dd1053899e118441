package sim

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// nodesOf lists the nodes that pods are on, each once.
func (w *world) nodesOf(uids ...types.UID) []string {
	w.run()
	nodes := sets.New[string]()
	for _, uid := range uids {
		nodes.Insert(w.Pod(uid).Spec.NodeName)
	}
	return sets.List(nodes)
}

func TestSmallPodsShareANodeAndLeaveTheRestWhole(t *testing.T) {
	w := newWorld(t, "{}", 8, 8, 8, 8)
	small := slices.Concat(w.plain("small", 4, cpus(4)), w.gang("pair", 2, cpus(4)), w.gang("other", 2, cpus(4)))
	if nodes := w.nodesOf(small...); len(nodes) != 1 {
		t.Errorf("the small pods are on %v", nodes)
	}
	w.bound(3, w.gang("big", 3, gpus(8))...)
}

func TestGangTakesTheSingleGPUsAndLeavesThePair(t *testing.T) {
	w := newWorld(t, "{}", 2, 2, 2)
	w.plain("running", 1, on("n1"))
	w.plain("running", 1, on("n2"))
	w.bound(2, w.gang("g", 2)...)
	w.bound(1, w.plain("pair", 1, gpus(2))...)
}

func TestPodsWithoutGPUsFillCPUNodesAndThenTheFullestGPUNode(t *testing.T) {
	w := newWorld(t, "{}", 8, 8, 0)
	w.plain("running", 1, gpus(8), on("n1"))
	for _, want := range []string{"n2", "n2", "n1", "n1", "n0"} {
		if got := w.nodesOf(w.plain("cpu", 1, gpus(0), cpus(32))...); got[0] != want {
			t.Fatalf("a pod went to %v, want %s", got, want)
		}
	}
}

func TestUsersPreferencesWinOverPacking(t *testing.T) {
	w := newWorld(t, "{}", 8, 8, 8)
	w.plain("running", 1, gpus(4), on("n0"))
	prefers := func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []v1.PreferredSchedulingTerm{{
			Weight: 1, Preference: v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn, Values: []string{"n2"}}}},
		}}}}
	}
	if got := w.nodesOf(w.plain("prefers", 1, prefers)...); got[0] != "n2" {
		t.Errorf("a pod that prefers n2 went to %v", got)
	}
	spreads := func(pod *v1.Pod) {
		spread("s", v1.LabelHostname)(pod)
		pod.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable = v1.ScheduleAnyway
	}
	if got := w.nodesOf(w.gang("s", 3, role("s"), spreads)...); len(got) != 3 {
		t.Errorf("a gang that spreads went to %v", got)
	}
	node := w.nodes["n0"].DeepCopy()
	node.Spec.Taints = []v1.Taint{{Key: "draining", Effect: v1.TaintEffectPreferNoSchedule}}
	w.SetNode(node)
	if got := w.nodesOf(w.plain("plain", 1)...); got[0] != "n2" {
		t.Errorf("beside a fuller node that asks to be spared, a pod went to %v", got)
	}
}
