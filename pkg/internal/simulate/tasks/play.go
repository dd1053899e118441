package tasks

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
	"github.com/muster-scheduler/muster/pkg/internal/sim"
)

// player stands in for the engine and the kubelet. It is also the adapter of its own pods, so that one player serves
// every engine, and can hide the graph: the core then goes in order of arrival.
type player struct {
	*Pipeline
	durations map[string][]time.Duration
	limit     int
	order     Order

	cluster *sim.Cluster
	run     engine.Ref
	next    map[string][]engine.Node
	// before counts each node's predecessors that have not ended, and open its pods.
	before, open map[string]int
	pods         []Pod
	// waiting holds each unbound pod's place in pods, and its duration.
	waiting map[types.UID]waitingPod
}

type waitingPod struct {
	index    int
	duration time.Duration
}

var _ engine.RunReader = (*player)(nil)

func (*player) Kind() string                              { return "Run" }
func (*player) Resource() schema.GroupVersionResource     { return schema.GroupVersionResource{} }
func (*player) Run(*unstructured.Unstructured) engine.Run { return engine.Run{Pipeline: "pipeline"} }

func (p *player) Task(pod *v1.Pod) (engine.Task, bool) {
	task := engine.Task{Run: p.run, Name: pod.Labels[v1alpha1.LabelTask]}
	if p.isHelper(task.Name) {
		task.Role = engine.Helper
	}
	return task, true
}

func (p *player) Plan(*unstructured.Unstructured) engine.Plan {
	if p.order == ByArrival {
		return engine.Plan{}
	}
	return p.plan
}

func (p *Pipeline) isHelper(task string) bool { return p.plan.IsHelper != nil && p.plan.IsHelper(task) }

func (p *player) play(ctx context.Context, s *settings.Settings) (pods []Pod, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if p.cluster, err = sim.New(ctx, s, []engine.Adapter{p}); err != nil {
		return nil, err
	}
	p.next, p.before, p.open, p.waiting = map[string][]engine.Node{}, map[string]int{}, map[string]int{}, map[types.UID]waitingPod{}
	p.addNodes()
	p.cluster.Watch(p.observe)
	run := &unstructured.Unstructured{}
	run.SetKind(p.Kind())
	run.SetName("run")
	p.run.Name = run.GetName()
	_, p.run.UID = p.cluster.CreateRun(run)
	for _, node := range p.plan.Nodes {
		p.before[node.Name] = len(node.After)
		for _, name := range node.After {
			p.next[name] = append(p.next[name], node)
		}
	}
	for _, node := range p.plan.Nodes {
		if len(node.After) == 0 {
			p.begin(node)
		}
	}
	for err = p.cluster.Run(0); err == nil && len(p.open) > 0; err = p.cluster.Run(p.cluster.Next().Sub(p.cluster.Now())) {
		if p.cluster.Next().IsZero() {
			return nil, errors.New("the run never ends")
		}
	}
	return p.pods, err
}

// addNodes makes room for all pods that the limit lets run, and a node more for the helpers.
func (p *player) addNodes() {
	const perNode = 100
	pods := 0
	for _, durations := range p.durations {
		pods += len(durations)
	}
	for i := range min(pods, p.limit)/perNode + 2 {
		p.cluster.SetNode(&v1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)},
			Status:     v1.NodeStatus{Allocatable: v1.ResourceList{v1.ResourcePods: *resource.NewQuantity(perNode, resource.DecimalSI)}},
		})
	}
}

func (p *player) now() float64 { return p.cluster.Now().Sub(sim.Epoch).Seconds() }

func (p *player) begin(node engine.Node) {
	if node.Barrier {
		p.end(node.Name)
		return
	}
	for _, duration := range p.durations[node.Name] {
		uid := p.cluster.Create(&v1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("pod-%09d", len(p.pods)), Labels: map[string]string{v1alpha1.LabelTask: node.Name},
			Annotations: map[string]string{v1alpha1.AnnotationMaxParallelTasks: strconv.Itoa(p.limit)},
		}})
		p.open[node.Name]++
		p.waiting[uid] = waitingPod{len(p.pods), duration}
		p.pods = append(p.pods, Pod{Task: node.Name, Created: p.now()})
	}
}

func (p *player) end(name string) {
	for _, node := range p.next[name] {
		if p.before[node.Name]--; p.before[node.Name] == 0 {
			p.begin(node)
		}
	}
}

func (p *player) observe(_, pod *v1.Pod) {
	if pod == nil || pod.Spec.NodeName == "" {
		return
	}
	w, waited := p.waiting[pod.UID]
	if !waited {
		return
	}
	delete(p.waiting, pod.UID)
	own := &p.pods[w.index]
	name, t, now := own.Task, p.tasks[own.Task], p.cluster.Now()
	own.Started, own.Ended = p.now(), now.Add(w.duration).Sub(sim.Epoch).Seconds()
	deadline := t.deadline
	if t.timeout > 0 {
		deadline = alarm.Earliest(deadline, sim.Epoch.Add(time.Duration(own.Created*float64(time.Second))+t.timeout))
	}
	own.TimedOut = own.Started > own.Created && !deadline.IsZero() && !now.Before(deadline)
	p.cluster.After(w.duration, func() {
		p.cluster.Exit(pod.UID, v1.PodSucceeded)
		if p.open[name]--; p.open[name] == 0 {
			delete(p.open, name)
			p.end(name)
		}
	})
}
