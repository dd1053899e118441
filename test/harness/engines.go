package harness

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// The values of a PipelineRun's spec.status.
const (
	// Cancelled stops the run's tasks, and skips its finally tasks.
	Cancelled = "Cancelled"
	// CancelledRunFinally stops its tasks, and runs its finally tasks.
	CancelledRunFinally = "CancelledRunFinally"
	// StoppedRunFinally lets the tasks that exist end, and runs its finally tasks.
	StoppedRunFinally = "StoppedRunFinally"
)

// PipelineRuns is Tekton's resource.
var PipelineRuns = schema.GroupVersionResource{Group: "tekton.dev", Version: "v1", Resource: "pipelineruns"}

// InstallKind installs an engine's kind, with no schema and no status subresource, for a caller that plays the engine.
// A kind whose name starts with Cluster has no namespace.
func (c *Cluster) InstallKind(ctx context.Context, group, version, kind string) error {
	scope := "Namespaced"
	if strings.HasPrefix(kind, "Cluster") {
		scope = "Cluster"
	}
	crd := parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s},
  spec: {group: %[2]s, scope: %[5]s, names: {plural: %[1]s, kind: %[3]s}, versions: [{name: %[4]s, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind)+"s", group, kind, version, scope)
	if err := c.Client.Create(ctx, crd); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return c.AwaitCRDs(ctx)
}

func parse(format string, args ...any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	utilruntime.Must(yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	return object
}

// SetCancelRuns gives the scheduler the right that the chart's value cancelRuns does, or takes it away. It returns when
// the API server goes by the change.
func (c *Cluster) SetCancelRuns(ctx context.Context, allowed bool) error {
	var role rbacv1.ClusterRole
	if err := c.Client.Get(ctx, client.ObjectKey{Name: "muster"}, &role); err != nil {
		return err
	}
	for _, resource := range []string{PipelineRuns.Resource, "workflows"} {
		rule := &role.Rules[slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, resource) })]
		rule.Verbs = slices.DeleteFunc(rule.Verbs, func(verb string) bool { return verb == "patch" })
		if allowed {
			rule.Verbs = append(rule.Verbs, "patch")
		}
	}
	if err := c.Client.Update(ctx, &role); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:muster-system:muster",
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Group: PipelineRuns.Group, Resource: PipelineRuns.Resource},
		}}
		err := c.Client.Create(ctx, review)
		return review.Status.Allowed == allowed, err
	})
}

// PipelineRun is a run of a Pipeline with the tasks s0, s1 and s2 in a row, as Tekton has it once it has begun.
func PipelineRun(namespace, name, pipeline string, annotations map[string]string) *unstructured.Unstructured {
	run := parse(`{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {namespace: %q, name: %q, labels: {tekton.dev/pipeline: %[3]q}},
  spec: {pipelineRef: {name: %[3]q}, taskRunTemplate: {podTemplate: {schedulerName: muster}}},
  status: {pipelineSpec: {tasks: [{name: s0}, {name: s1, runAfter: [s0]}, {name: s2, runAfter: [s1]}], finally: [{name: finally}]}}}`, namespace, name, pipeline)
	run.SetAnnotations(annotations)
	return run
}

// PipelineRunEnds is the merge patch with which Tekton ends a PipelineRun.
func PipelineRunEnds(succeeded bool) string {
	status := metav1.ConditionFalse
	if succeeded {
		status = metav1.ConditionTrue
	}
	return fmt.Sprintf(`{"status": {"conditions": [{"type": "Succeeded", "status": %q}]}}`, status)
}

// TaskOf makes the pod a task of a PipelineRun that exists. As Tekton does, it copies the run's labels and annotations.
func TaskOf(run *unstructured.Unstructured, task string) PodOption {
	return func(pod *v1.Pod) {
		pod.Labels = labels.Merge(labels.Merge(pod.Labels, run.GetLabels()), labels.Set{
			"tekton.dev/pipelineRun": run.GetName(), "tekton.dev/pipelineRunUID": string(run.GetUID()), "tekton.dev/pipelineTask": task,
		})
		if pod.Annotations == nil {
			pod.Annotations = map[string]string{}
		}
		maps.Copy(pod.Annotations, run.GetAnnotations())
	}
}

// Finally makes the pod one of a PipelineRun's finally tasks.
func Finally(pod *v1.Pod) { Label("tekton.dev/memberOf", "finally")(pod) }

// OnExit makes the pod one of a Workflow's exit handler.
func OnExit(pod *v1.Pod) { Label("workflows.argoproj.io/on-exit", "true")(pod) }
