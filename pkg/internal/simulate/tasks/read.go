// Package tasks plays the tasks of one Tekton or Argo run on the simulator, under several limits.
package tasks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/argo"
	"github.com/muster-scheduler/muster/pkg/engine/tekton"
	"github.com/muster-scheduler/muster/pkg/internal/core/dag"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/sim"
)

// Pipeline is what is known of a run before it starts at sim.Epoch.
type Pipeline struct {
	name  string
	plan  engine.Plan
	tasks map[string]*task
	// parallelism is the engine's own limit on the run's pods, or 0.
	parallelism int
}

type task struct {
	// measured holds how long each of its pods took in a finished run.
	measured []time.Duration
	// timeout counts from a pod's creation, and deadline is the run's. Either may be zero.
	timeout  time.Duration
	deadline time.Time
}

// Read finds one run in some files, or else one Pipeline or WorkflowTemplate, and the run's pods if they are there.
func Read(paths []string) (*Pipeline, error) {
	infos, err := resource.NewLocalBuilder().Unstructured().Path(false, paths...).Flatten().Do().Infos()
	if err != nil {
		return nil, fmt.Errorf("%w; -f takes Kubernetes objects, and --trace a CSV file", err)
	}
	byKind := map[string][]*unstructured.Unstructured{}
	for _, info := range infos {
		if object, ok := info.Object.(*unstructured.Unstructured); ok {
			byKind[object.GetKind()] = append(byKind[object.GetKind()], object)
		}
	}
	p, err := read(byKind)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", strings.Join(paths, ", "), err)
	}
	return p, nil
}

func read(byKind map[string][]*unstructured.Unstructured) (*Pipeline, error) {
	firstOf := func(kinds ...string) []*unstructured.Unstructured {
		return byKind[kinds[max(0, slices.IndexFunc(kinds, func(kind string) bool { return len(byKind[kind]) > 0 }))]]
	}
	found := slices.Concat(firstOf("PipelineRun", "Pipeline"), firstOf("Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate"))
	if len(found) != 1 {
		return nil, fmt.Errorf("want one Pipeline, PipelineRun, Workflow or WorkflowTemplate, and found %d", len(found))
	}
	run := found[0].DeepCopy()
	reader, err := start(run, byKind)
	if err != nil {
		return nil, err
	}
	p := &Pipeline{name: run.GetKind() + " " + cmp.Or(run.GetName(), run.GetGenerateName()), plan: reader.Plan(run), tasks: map[string]*task{}}
	for _, node := range p.plan.Nodes {
		if p.tasks[node.Name] != nil {
			return nil, fmt.Errorf("two tasks are named %q", node.Name)
		} else if !node.Barrier {
			p.tasks[node.Name] = &task{}
		}
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	p.readTimeouts(reader, run)
	for _, spec := range [][]string{{"spec"}, {"status", "storedWorkflowTemplateSpec"}} {
		most, _, _ := unstructured.NestedInt64(run.Object, append(spec, "parallelism")...)
		p.parallelism = cmp.Or(p.parallelism, int(max(0, most)))
	}
	return p, p.measure(reader, run.GetName(), byKind["Pod"])
}

// start does to an object what its engine does when a run begins: it stores the template and the time.
func start(run *unstructured.Unstructured, byKind map[string][]*unstructured.Unstructured) (engine.RunReader, error) {
	var reader engine.RunReader = tekton.Adapter{}
	kind, ref, stored, started := "Pipeline", "pipelineRef", "pipelineSpec", "startTime"
	if strings.Contains(run.GetKind(), "Workflow") {
		reader, kind, ref, stored, started = argo.Adapter{}, "WorkflowTemplate", "workflowTemplateRef", "storedWorkflowTemplateSpec", "startedAt"
	}
	name, _, _ := unstructured.NestedString(run.Object, "spec", ref, "name")
	err := unstructured.SetNestedField(run.Object, sim.Epoch.Format(time.RFC3339), "status", started)
	err = errors.Join(err, storeTemplates(run, "namespaced/", byKind["WorkflowTemplate"]), storeTemplates(run, "cluster/", byKind["ClusterWorkflowTemplate"]))
	for _, template := range slices.Concat(byKind[kind], byKind["Cluster"+kind]) {
		if run.GetKind() == template.GetKind() || template.GetName() == name && reader.Plan(run).Pending {
			err = errors.Join(err, unstructured.SetNestedField(run.Object, template.Object["spec"], "status", stored))
		}
	}
	if reader.Plan(run).Pending {
		return nil, fmt.Errorf("the run refers to the %s %q; give that file too", kind, name)
	}
	return reader, err
}

// storeTemplates makes those known that a templateRef may name.
func storeTemplates(run *unstructured.Unstructured, scope string, objects []*unstructured.Unstructured) (err error) {
	for _, object := range objects {
		templates, _, _ := unstructured.NestedSlice(object.Object, "spec", "templates")
		var typed struct {
			Spec struct {
				Templates []struct {
					Name string `json:"name"`
				} `json:"templates"`
			} `json:"spec"`
		}
		err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed))
		for i, template := range typed.Spec.Templates {
			err = errors.Join(err, unstructured.SetNestedField(run.Object, templates[i], "status", "storedTemplates", scope+object.GetName()+"/"+template.Name))
		}
	}
	return err
}

func (p *Pipeline) check() error {
	if p.plan.Problem != "" {
		return fmt.Errorf("the run has no graph, because %s", p.plan.Problem)
	}
	if len(p.tasks) == 0 {
		return errors.New("the run has no tasks")
	}
	known := map[string]bool{}
	for _, node := range p.plan.Nodes {
		known[node.Name] = true
	}
	for _, node := range p.plan.Nodes {
		if i := slices.IndexFunc(node.After, func(name string) bool { return !known[name] }); i >= 0 {
			return fmt.Errorf("task %q waits for %q, which is no task", node.Name, node.After[i])
		}
	}
	_, err := dag.New(p.plan.Nodes)
	return err
}

func (p *Pipeline) readTimeouts(reader engine.RunReader, object *unstructured.Unstructured) {
	run := reader.Run(object)
	for name, t := range p.tasks {
		t.deadline = alarm.Earliest(run.Deadline, run.TasksDeadline)
		if p.plan.Timeout != nil {
			t.timeout = p.plan.Timeout(name)
		}
		if exit, _, _ := strings.Cut(name, "."); exit == "onExit" {
			t.deadline = time.Time{}
		}
	}
	// The adapter reads the timeout of a Tekton task from its pod, and there may be none yet.
	type tektonTask struct {
		Name    string `json:"name"`
		Timeout string `json:"timeout"`
	}
	for _, part := range []string{"spec", "status"} {
		var spec struct {
			Tasks   []tektonTask `json:"tasks"`
			Finally []tektonTask `json:"finally"`
		}
		fields, _, _ := unstructured.NestedMap(object.Object, part, "pipelineSpec")
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) // like the adapters, take what has the wrong type as absent
		for i, written := range slices.Concat(spec.Tasks, spec.Finally) {
			if t := p.tasks[written.Name]; t != nil {
				if t.timeout, _ = time.ParseDuration(written.Timeout); i >= len(spec.Tasks) {
					t.deadline = run.Deadline
				}
			}
		}
	}
}

// measure counts a failed pod only for a task with no other, since its retry did not run beside it.
func (p *Pipeline) measure(adapter engine.Adapter, run string, objects []*unstructured.Unstructured) error {
	failed, matched := map[*task]time.Duration{}, false
	for _, object := range objects {
		pod := &v1.Pod{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, pod); err != nil {
			return fmt.Errorf("pod %s: %w", object.GetName(), err)
		}
		own, _ := adapter.Task(pod)
		t := p.tasks[own.Name]
		if t == nil || own.Run.Name != run || !podstate.Finished(pod) || pod.Spec.NodeName == "" {
			continue
		}
		t.timeout, matched = cmp.Or(t.timeout, own.Timeout), true
		if took := max(0, podstate.EndedAt(pod).Sub(podstate.BoundAt(pod))); pod.Status.Phase == v1.PodFailed {
			failed[t] = took
		} else {
			t.measured = append(t.measured, took)
		}
	}
	if len(objects) > 0 && !matched {
		return fmt.Errorf("none of the %d pods is a finished one of %s", len(objects), p.name)
	}
	for t, took := range failed {
		if len(t.measured) == 0 {
			t.measured = []time.Duration{took}
		}
	}
	return nil
}
