// Package argo adapts Argo Workflows.
package argo

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/internal/tree"
)

const (
	prefix = "workflows.argoproj.io/"
	kind   = "Workflow"
)

// Adapter reads Argo's pods and Workflows.
type Adapter struct{}

var (
	_ engine.Canceller      = Adapter{}
	_ engine.TemplateReader = Adapter{}

	groupVersion = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}
)

// Kind implements engine.Adapter.
func (Adapter) Kind() string { return kind }

// Resource implements engine.RunReader.
func (Adapter) Resource() schema.GroupVersionResource { return groupVersion.WithResource("workflows") }

// Task implements engine.Adapter.
func (Adapter) Task(pod *v1.Pod) (engine.Task, bool) {
	task := engine.Task{Run: engine.Ref{Name: pod.Labels[prefix+"workflow"]}}
	if task.Run.Name == "" {
		return task, false
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == kind {
		task.Run = engine.Ref{Name: owner.Name, UID: owner.UID}
	}
	switch pod.Labels[prefix+"component"] {
	case "agent":
		task.Role, task.Name = engine.Helper, "(agent)"
	case "artifact-gc":
		return engine.Task{Role: engine.Outsider}, true
	default:
		task.Name = taskName(task.Run.Name, pod.Annotations[prefix+"node-name"])
		task.Instance = strings.TrimPrefix(strings.TrimPrefix(pod.Annotations[prefix+"node-name"], task.Run.Name), ".")
		task.Cleanup = pod.Labels[prefix+"on-exit"] == "true"
	}
	// The wait container, which is supervisor in a pod without an init container, outlives all but the sidecars.
	task.Done = slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return (c.Name == "wait" || c.Name == "supervisor") && c.State.Terminated != nil
	})
	return task, true
}

// taskName turns a node's name, such as wf.publish[0].sign(2:a.b), into the path publish.sign.
func taskName(workflow, node string) string {
	var path strings.Builder
	var closer byte
	for _, c := range []byte(strings.TrimPrefix(node, workflow)) {
		switch {
		case closer != 0:
			if c == closer {
				closer = 0
			}
		case c == '(':
			closer = ')'
		case c == '[':
			closer = ']'
		default:
			path.WriteByte(c)
		}
	}
	return cmp.Or(strings.TrimPrefix(path.String(), "."), entrypoint)
}

// Run implements engine.RunReader.
func (Adapter) Run(obj *unstructured.Unstructured) engine.Run {
	top, objLabels := tree.Of(obj), obj.GetLabels()
	spec, status := top.Get("spec"), top.Get("status")
	phase := status.Get("phase").Text()
	run := engine.Run{
		Pipeline: cmp.Or(
			spec.Get("workflowTemplateRef", "name").Text(), objLabels[prefix+"workflow-template"], objLabels[prefix+"cluster-workflow-template"],
			objLabels[prefix+"cron-workflow"], strings.TrimSuffix(obj.GetGenerateName(), "-")),
		Failed: phase == "Failed" || phase == "Error",
		// Argo creates the first pods before it saves workflowMetadata, workflowDefaults and the referenced template.
		Provisional: phase == "" || phase == "Pending",
		Stopping:    spec.Get("shutdown").Text() != "",
		// Argo stores referenced templates as it comes to them.
		PlanVersion: fmt.Sprint(status.Get("storedWorkflowTemplateSpec").Exists(), status.Get("storedTemplates").Len()),
	}
	if run.Pipeline == "" {
		run.Pipeline, run.Inline = obj.GetName(), true
	}
	run.Ended = run.Failed || phase == "Succeeded" || objLabels[prefix+"completed"] == "true"
	seconds := spec.Get("activeDeadlineSeconds").Or(status.Get("storedWorkflowTemplateSpec", "activeDeadlineSeconds")).Int()
	if started := status.Get("startedAt").Time(); seconds > 0 && seconds < math.MaxInt32 && !started.IsZero() {
		run.Deadline = started.Add(time.Duration(seconds) * time.Second)
	}
	return run
}

// Cancel implements engine.Canceller.
func (Adapter) Cancel(graceful bool) (field []string, value string) {
	if graceful {
		return []string{"spec", "shutdown"}, "Stop"
	}
	return []string{"spec", "shutdown"}, "Terminate"
}

// Templates implements engine.TemplateReader. It has workflowMetadata too, which Argo never applies to a Workflow that
// it has postponed.
func (Adapter) Templates(obj *unstructured.Unstructured) []engine.Template {
	top, objLabels := tree.Of(obj), obj.GetLabels()
	own := engine.Template{Annotations: map[string]string{}}
	for key, value := range effectiveSpec(top).Get("workflowMetadata", "annotations").Fields {
		own.Annotations[key] = value.Text()
	}
	namespaced, cluster := objLabels[prefix+"workflow-template"], objLabels[prefix+"cluster-workflow-template"]
	if ref := top.Get("spec", "workflowTemplateRef"); ref.Get("clusterScope").True() {
		namespaced, cluster = "", ref.Get("name").Text()
	} else if ref.Exists() {
		namespaced, cluster = ref.Get("name").Text(), ""
	}
	return append([]engine.Template{own}, slices.DeleteFunc([]engine.Template{
		{Resource: groupVersion.WithResource("cronworkflows"), Name: objLabels[prefix+"cron-workflow"]},
		{Resource: groupVersion.WithResource("workflowtemplates"), Name: namespaced},
		{Resource: groupVersion.WithResource("clusterworkflowtemplates"), Name: cluster, ClusterScoped: true},
	}, func(t engine.Template) bool { return t.Name == "" })...)
}

// effectiveSpec has the referenced WorkflowTemplate merged in, once Argo has stored it.
func effectiveSpec(top tree.Node) tree.Node {
	return top.Get("status", "storedWorkflowTemplateSpec").Or(top.Get("spec"))
}
