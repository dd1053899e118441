package placement

import (
	"context"
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	fwk "k8s.io/kube-scheduler/framework"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

const gpu v1.ResourceName = "nvidia.com/gpu"

// size is a number of GPUs and of cores.
type size struct{ GPUs, Cores int64 }

func (s size) list() v1.ResourceList {
	return v1.ResourceList{gpu: *resource.NewQuantity(s.GPUs, resource.DecimalSI), v1.ResourceCPU: *resource.NewQuantity(s.Cores, resource.DecimalSI)}
}

func podsOf(prefix string, sizes ...size) []*v1.Pod {
	var pods []*v1.Pod
	for i, s := range sizes {
		name := fmt.Sprint(prefix, i)
		pods = append(pods, &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{"index": name}},
			Spec:       v1.PodSpec{Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: s.list()}}}},
		})
	}
	return pods
}

// countingFramework counts the runs of the real plugins, and has no nominations.
type countingFramework struct {
	framework.Framework
	filters, scores int
}

func (c *countingFramework) NominatedPodsForNode(string) []fwk.PodInfo { return nil }

func (c *countingFramework) RunFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	c.filters++
	return c.Framework.RunFilterPlugins(ctx, state, pod, node)
}

func (c *countingFramework) RunScorePlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, *fwk.Status) {
	c.scores += len(nodes)
	return c.Framework.RunScorePlugins(ctx, state, pod, nodes)
}

func must(value plan.Result, err error) plan.Result {
	if err != nil {
		panic(err)
	}
	return value
}

// newCluster is a planner over nodes named n0 and so on, with the real NodeResourcesFit.
func newCluster(ctx context.Context, strategy schedconfig.ScoringStrategyType, running []*v1.Pod, sizes ...size) (*Planner, *countingFramework) {
	metrics.Register()
	var nodes []*v1.Node
	for i, s := range sizes {
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i)}, Status: v1.NodeStatus{Allocatable: s.list()}}
		node.Status.Allocatable[v1.ResourcePods] = resource.MustParse("110")
		nodes = append(nodes, node)
	}
	profile := &schedconfig.KubeSchedulerProfile{
		Plugins: &schedconfig.Plugins{MultiPoint: schedconfig.PluginSet{Enabled: []schedconfig.Plugin{
			{Name: names.PrioritySort}, {Name: names.TaintToleration, Weight: 3}, {Name: names.NodeResourcesFit, Weight: 1}, {Name: names.DefaultBinder},
		}}},
		PluginConfig: []schedconfig.PluginConfig{{Name: names.NodeResourcesFit, Args: &schedconfig.NodeResourcesFitArgs{
			ScoringStrategy: &schedconfig.ScoringStrategy{Type: strategy, Resources: []schedconfig.ResourceSpec{{Name: "cpu", Weight: 1}}},
		}}},
	}
	stock, err := frameworkruntime.NewFramework(ctx, plugins.NewInTreeRegistry(), profile,
		frameworkruntime.WithInformerFactory(informers.NewSharedInformerFactory(nil, 0)), frameworkruntime.WithSnapshotSharedLister(internalcache.NewSnapshot(running, nodes)))
	if err != nil {
		panic(err)
	}
	counting := &countingFramework{Framework: stock}
	return NewPlanner(map[string]framework.Framework{"": counting}, 0), counting
}

func solve(ctx context.Context, planner *Planner, pods []*v1.Pod, need int) plan.Result {
	return must(prepare(planner, plan.PodSet{Pods: pods, Min: need}).Fit(ctx, plan.Scenario{}))
}

func prepare(planner *Planner, sets ...plan.PodSet) plan.Problem {
	problem, err := planner.Prepare(plan.Request{PodSets: sets})
	if err != nil {
		panic(err)
	}
	return problem
}

// mostThatFit tries every assignment.
func mostThatFit(nodes, pods []size) int {
	if len(pods) == 0 {
		return 0
	}
	best := mostThatFit(nodes, pods[1:])
	for i, node := range nodes {
		if node.GPUs >= pods[0].GPUs && node.Cores >= pods[0].Cores {
			nodes[i] = size{node.GPUs - pods[0].GPUs, node.Cores - pods[0].Cores}
			best = max(best, 1+mostThatFit(nodes, pods[1:]))
			nodes[i] = node
		}
	}
	return best
}

func drawSizes(t *rapid.T, label string, largest int64, most int) []size {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) size {
		return size{rapid.Int64Range(0, largest).Draw(t, "gpus"), rapid.Int64Range(1, largest).Draw(t, "cores")}
	}), 1, most).Draw(t, label)
}

func TestSmallGangIsPlacedExactlyWhenItFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, pods := drawSizes(t, "nodes", 8, 3), drawSizes(t, "pods", 4, 6)
		need := rapid.IntRange(1, len(pods)).Draw(t, "need")
		planner, _ := newCluster(t.Context(), schedconfig.LeastAllocated, nil, nodes...)
		result := solve(t.Context(), planner, podsOf("p", pods...), need)
		if fits := mostThatFit(nodes, pods) >= need; fits != (len(result.Assignments) >= need) || fits == (result.Shortfall != nil) {
			t.Fatalf("fits is %t, and the result is %+v", fits, result)
		}
		for i, node := range nodes {
			used := capacity.Resources{}
			for _, spot := range result.Assignments {
				if spot.Node == fmt.Sprint("n", i) {
					used.Add(spot.Requests)
				}
			}
			if used[gpu] > node.GPUs || used[v1.ResourceCPU] > 1000*node.Cores {
				t.Fatalf("node %d is given %v", i, used)
			}
		}
	})
}

func TestShortfallNeverSleepsThroughEnoughRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, pods := drawSizes(t, "nodes", 4, 3), drawSizes(t, "pods", 4, 5)
		planner, _ := newCluster(t.Context(), schedconfig.LeastAllocated, nil, nodes...)
		shortfall := solve(t.Context(), planner, podsOf("p", pods...), len(pods)).Shortfall
		for shortfall != nil {
			i, more := rapid.IntRange(0, len(nodes)-1).Draw(t, "node"), drawSizes(t, "freed", 2, 1)[0]
			nodes[i] = size{nodes[i].GPUs + max(1, more.GPUs), nodes[i].Cores + more.Cores}
			free := capacity.FromList(nodes[i].list())
			free[v1.ResourcePods] = 110
			if shortfall.Observe(capacity.Change{Cause: capacity.PodLeft, Node: fmt.Sprint("n", i), Free: free}) >= capacity.Possible {
				return
			}
			if mostThatFit(nodes, pods) == len(pods) {
				t.Fatalf("the gang fits %v and was not woken", nodes)
			}
		}
	})
}

func TestRecountNeverClosesOnEnoughRoom(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, pods := drawSizes(t, "nodes", 4, 3), drawSizes(t, "pods", 4, 5)
		planner, _ := newCluster(t.Context(), schedconfig.LeastAllocated, nil, nodes...)
		shortfall, reserved := solve(t.Context(), planner, podsOf("p", pods...), len(pods)).Shortfall, make([]int64, len(nodes))
		present := capacity.Present{Free: func(node string) capacity.Resources {
			free := capacity.FromList(nodes[node[1]-'0'].list())
			free[v1.ResourcePods] = 110
			return free
		}}
		for step := 0; shortfall != nil && step < 10; step++ {
			i, now := rapid.IntRange(0, len(nodes)-1).Draw(t, "node"), drawSizes(t, "free", 6, 1)[0]
			name, grew := fmt.Sprint("n", i), now.GPUs > nodes[i].GPUs || now.Cores > nodes[i].Cores
			if nodes[i] = now; grew {
				shortfall.Observe(capacity.Change{Cause: capacity.PodLeft, Node: name, Free: present.Free(name)})
			}
			j, gpus := rapid.IntRange(0, len(nodes)-1).Draw(t, "reserved node"), rapid.Int64Range(0, 2).Draw(t, "reserved")
			present.Released, reserved[j], present.Reserved = gpus < reserved[j], gpus, capacity.Reservations{}
			left := slices.Clone(nodes)
			for k, gpus := range reserved {
				if left[k].GPUs = max(0, left[k].GPUs-gpus); gpus > 0 {
					present.Reserved[fmt.Sprint("n", k)] = capacity.Reserved{Resources: capacity.FromList(size{GPUs: gpus}.list())}
				}
			}
			if shortfall.Recount(present) >= capacity.Possible {
				return
			}
			if mostThatFit(left, pods) == len(pods) {
				t.Fatalf("the gang fits %v and was not woken", left)
			}
		}
	})
}

func TestPluginsRunOncePerShapeAndThenOnlyOnChangedNodes(t *testing.T) {
	const nodes, pods = 50, 200
	planner, counts := newCluster(t.Context(), schedconfig.LeastAllocated, nil, slices.Repeat([]size{{8, 8}}, nodes)...)
	result := solve(t.Context(), planner, podsOf("p", slices.Repeat([]size{{1, 1}}, pods)...), pods)
	if len(result.Assignments) != pods || counts.filters > nodes+pods || counts.scores != nodes {
		t.Errorf("placed %d with %d filter runs and %d nodes scored", len(result.Assignments), counts.filters, counts.scores)
	}
}

func TestPlanFollowsTheProfilesScoring(t *testing.T) {
	for strategy, want := range map[schedconfig.ScoringStrategyType]int{schedconfig.LeastAllocated: 4, schedconfig.MostAllocated: 1} {
		planner, _ := newCluster(t.Context(), strategy, nil, slices.Repeat([]size{{8, 8}}, 4)...)
		used := sets.New[string]()
		for _, spot := range solve(t.Context(), planner, podsOf("p", slices.Repeat([]size{{1, 1}}, 4)...), 4).Assignments {
			used.Insert(spot.Node)
		}
		if len(used) != want {
			t.Errorf("%s used %d nodes, want %d", strategy, len(used), want)
		}
	}
}

func TestRefusalNamesTheNumbers(t *testing.T) {
	planner, _ := newCluster(t.Context(), schedconfig.LeastAllocated, nil, append(slices.Repeat([]size{{8, 64}}, 7), size{2, 64})...)
	result := solve(t.Context(), planner, podsOf("p", slices.Repeat([]size{{1, 1}}, 64)...), 64)
	if got, want := result.Shortfall.Why().Message, "58 of 64 fit, short of nvidia.com/gpu"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// drawRunning puts pods on nodes, and takes their sizes off what is free. Some are members of one gang.
func drawRunning(t *rapid.T, free []size) (running, members []*v1.Pod, sizes map[*v1.Pod]size) {
	sizes = map[*v1.Pod]size{}
	for i, s := range drawSizes(t, "running", 3, 7) {
		if node := i % len(free); free[node].GPUs >= s.GPUs && free[node].Cores >= s.Cores {
			pod := podsOf(fmt.Sprint("r", i), s)[0]
			pod.Spec.NodeName, pod.Spec.Priority = fmt.Sprint("n", node), new(rapid.Int32Range(0, 2).Draw(t, "priority"))
			free[node], sizes[pod], running = size{free[node].GPUs - s.GPUs, free[node].Cores - s.Cores}, s, append(running, pod)
			if rapid.Bool().Draw(t, "member") {
				members = append(members, pod)
			}
		}
	}
	return running, members, sizes
}

// unitsOf lists what could be given back on its own: each single victim, and the gang if it goes whole.
func unitsOf(result plan.Preemption, members []*v1.Pod) [][]*v1.Pod {
	units := slices.Collect(slices.Chunk(result.Pods, 1))
	if len(result.Gangs) > 0 {
		units = append(units, members)
	}
	return units
}

// planFits reports whether each pod has capacity on its planned node. It uses free up.
func planFits(assignments capacity.Assignments, free []size) bool {
	for _, spot := range assignments {
		node := &free[spot.Node[1]-'0']
		node.GPUs, node.Cores = node.GPUs-spot.Requests[gpu], node.Cores-spot.Requests[v1.ResourceCPU]/1000
	}
	return !slices.ContainsFunc(free, func(s size) bool { return s.GPUs < 0 || s.Cores < 0 })
}

func TestPreemptionEvictsOnlyIfTheGangThenFitsAndNobodyNeedlessly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := slices.Repeat([]size{{4, 4}}, rapid.IntRange(1, 3).Draw(t, "nodes"))
		free := slices.Clone(nodes)
		running, members, sizes := drawRunning(t, free)
		gang, surplus := drawSizes(t, "gang", 3, 3), rapid.IntRange(0, 1).Draw(t, "surplus")
		freeWithout := func(gone []*v1.Pod) []size {
			after := slices.Clone(free)
			for _, pod := range gone {
				node := int(pod.Spec.NodeName[1] - '0')
				after[node] = size{after[node].GPUs + sizes[pod].GPUs, after[node].Cores + sizes[pod].Cores}
			}
			return after
		}
		fitsWithout := func(gone []*v1.Pod) bool { return mostThatFit(freeWithout(gone), gang) == len(gang) }
		planner, _ := newCluster(t.Context(), schedconfig.LeastAllocated, running, nodes...)
		eligible := plan.Victims{}
		for _, pod := range running {
			if *pod.Spec.Priority < 2 && slices.Contains(members, pod) {
				eligible[pod.UID] = plan.Standing{Gang: types.NamespacedName{Name: "g"}, Size: len(members), Surplus: surplus}
			} else if *pod.Spec.Priority < 2 {
				eligible[pod.UID] = plan.Standing{}
			}
		}
		result, err := prepare(planner, plan.PodSet{Pods: podsOf("p", gang...), Min: len(gang)}).Preempt(t.Context(), plan.Scenario{}, eligible)
		plainAndLower := slices.DeleteFunc(slices.Clone(running), func(pod *v1.Pod) bool { return *pod.Spec.Priority == 2 || slices.Contains(members, pod) })
		if err != nil || result.Outcome != plan.Fits && fitsWithout(plainAndLower) {
			t.Fatalf("no victims were found: %v", err)
		}
		if result.Outcome != plan.Fits {
			return
		}
		victims := result.Preemption.Pods
		if lost := len(victims) - len(slices.DeleteFunc(slices.Clone(victims), func(pod *v1.Pod) bool { return slices.Contains(members, pod) })); lost > surplus {
			t.Fatalf("the gang loses %d members, and can spare %d", lost, surplus)
		}
		if len(result.Preemption.Gangs) > 0 {
			victims = append(victims, members...)
		}
		if !fitsWithout(victims) || slices.ContainsFunc(victims, func(pod *v1.Pod) bool { return *pod.Spec.Priority == 2 }) {
			t.Fatalf("evicting %v is useless or not allowed", victims)
		}
		for _, unit := range unitsOf(result.Preemption, members) {
			if planFits(result.Assignments, freeWithout(slices.DeleteFunc(slices.Clone(victims), func(pod *v1.Pod) bool { return slices.Contains(unit, pod) }))) {
				t.Fatalf("%s could be given back", unit[0].Name)
			}
		}
	})
}

func TestEachPodSetGetsItsMinimum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, leaders, workers := drawSizes(t, "nodes", 8, 3), drawSizes(t, "leaders", 4, 2), drawSizes(t, "workers", 4, 4)
		planner, _ := newCluster(t.Context(), schedconfig.LeastAllocated, nil, nodes...)
		result := must(prepare(planner, plan.PodSet{Pods: podsOf("l", leaders...), Min: len(leaders)}, plan.PodSet{Pods: podsOf("w", workers...), Min: 1}).Fit(t.Context(), plan.Scenario{}))
		fits := slices.ContainsFunc(workers, func(worker size) bool {
			return mostThatFit(nodes, append(slices.Clone(leaders), worker)) > len(leaders)
		})
		placed := map[byte]int{}
		for uid := range result.Assignments {
			placed[uid[0]]++
		}
		if fits != (placed['l'] == len(leaders) && placed['w'] > 0) || fits == (result.Outcome == plan.NoFit) {
			t.Fatalf("fits is %t, and the result is %+v", fits, result)
		}
	})
}
