package e2e

import (
	"fmt"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const argoNamespace = "argo"

// argo stops a running pod by exec, which the stand-in kubelet does not serve. Such a pod is like one that is slow
// to obey the signal.
type argo struct{}

func (argo) String() string { return "Argo" }

func (argo) install(s *scenario.Scenario) {
	s.Create(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: argoNamespace}})
	argoModule.CreateAll(s, "manifests/base/crds/minimal/argoproj.io_*.yaml")
	s.Create(&v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: argoNamespace, Name: "workflow-controller-configmap"},
		// Tekton has the port. Argo reads a value as YAML only if it has a line break.
		Data: map[string]string{"metricsConfig": "enabled: false\n"},
	})
}

func (argo) start(s *scenario.Scenario) {
	controller := s.Adopt(s.Cluster.Run(filepath.Join(h.Root(), "bin", "argo-controller"), []string{"LEADER_ELECTION_DISABLE=true", "DEFAULT_REQUEUE_TIME=1s"},
		"--kubeconfig", s.Kubeconfig, "--namespace", argoNamespace, "--executor-image=unused", "--qps=500", "--burst=500"))
	s.Must(controller.AwaitLog(s.Ctx, "Current Worker Numbers"))
}

func (a argo) inline(p pipeline) string { return a.run(p, a.spec(p)) }

func (a argo) referring(p pipeline) string {
	return a.run(p, "workflowTemplateRef: {name: "+p.name+"}")
}

func (a argo) stored(p pipeline, own annotations) string {
	return a.object("WorkflowTemplate", p.name, own, a.spec(p))
}

func (argo) object(kind, name string, own annotations, spec ...string) string {
	return fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: %s, metadata: {name: %q, annotations: %s}, spec: {%s}}", kind, name, own, strings.Join(spec, ", "))
}

func (a argo) run(p pipeline, source string) string {
	return a.object("Workflow", "", nil, source, fmt.Sprintf("podPriorityClassName: %q, arguments: {parameters: [{name: env, value: %q}]}", p.priorityClass, p.env))
}

// spec is the fields of a Workflow's spec, without braces, so that a story can add to them.
func (argo) spec(p pipeline) string {
	var tasks, templates []string
	for _, name := range p.deploys() {
		tasks = append(tasks, fmt.Sprintf("{name: %s, template: %s}", name, deploy))
	}
	if p.verifies {
		tasks = append(tasks, fmt.Sprintf("{name: %s, template: %[1]s, dependencies: [%s]}", verify, strings.Join(p.deploys(), ", ")))
	}
	retry, onExit := "null", ""
	if p.retries > 0 {
		retry = fmt.Sprintf("{limit: %d}", p.retries)
	}
	if p.cleansUp {
		onExit = cleanUp
	}
	for _, name := range []string{deploy, verify, cleanUp} {
		templates = append(templates, fmt.Sprintf(`{name: %s, metadata: %s, retryStrategy: %s, container: {image: busybox, command: ["true"]}}`, name, p.taskMetadata(name), retry))
	}
	return fmt.Sprintf("schedulerName: muster, entrypoint: main, onExit: %q, templates: [{name: main, dag: {tasks: [%s]}}, %s]",
		onExit, strings.Join(tasks, ", "), strings.Join(templates, ", "))
}

func (argo) parameter() string { return "{{workflow.parameters.env}}" }

func (argo) cancel(gracefully bool) string {
	if gracefully {
		return `{"spec": {"shutdown": "Stop"}}`
	}
	return `{"spec": {"shutdown": "Terminate"}}`
}

func (argo) timeOut() string { return `{"spec": {"activeDeadlineSeconds": 1}}` }

func (argo) cancellation(run *unstructured.Unstructured) (asked, gracefully bool) {
	shutdown := text(run, "spec", "shutdown")
	return shutdown != "", shutdown == "Stop"
}

func (argo) outcome(run *unstructured.Unstructured) outcome {
	switch text(run, "status", "phase") {
	case "Succeeded":
		return succeeded
	case "Failed", "Error":
		return failed
	default:
		return unfinished
	}
}

func (argo) runOf(pod *v1.Pod) types.UID {
	if owner := metav1.GetControllerOf(pod); owner != nil {
		return owner.UID
	}
	return ""
}
