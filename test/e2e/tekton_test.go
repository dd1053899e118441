package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const tektonNamespace = "tekton-pipelines"

type tekton struct{}

func (tekton) String() string { return "Tekton" }

func (tekton) install(s *scenario.Scenario) {
	s.Create(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tektonNamespace}})
	tektonModule.CreateAll(s, "config/300-crds/*.yaml")
	tektonModule.CreateAll(s, "config/config-*.yaml")
}

func (tekton) start(s *scenario.Scenario) {
	flags := []string{"-kubeconfig", s.Kubeconfig, "-disable-ha", "-kube-api-qps=500", "-kube-api-burst=500"}
	for _, image := range []string{"entrypoint-image", "nop-image", "sidecarlogresults-image", "workingdirinit-image", "shell-image", "shell-image-win"} {
		flags = append(flags, "-"+image, "unused")
	}
	controller := s.Adopt(s.Cluster.Run(filepath.Join(h.Root(), "bin", "tekton-controller"), []string{
		"SYSTEM_NAMESPACE=" + tektonNamespace, "METRICS_DOMAIN=tekton.dev/pipeline", "KUBERNETES_MIN_VERSION=v1.28.0",
	}, flags...))
	s.Must(controller.AwaitLog(s.Ctx, "Started workers"))
}

func (t tekton) inline(p pipeline) string { return t.run(p, "pipelineSpec: "+t.spec(p)) }

func (t tekton) referring(p pipeline) string { return t.run(p, "pipelineRef: {name: "+p.name+"}") }

func (t tekton) stored(p pipeline, own annotations) string {
	return fmt.Sprintf("{apiVersion: tekton.dev/v1, kind: Pipeline, metadata: {name: %s, annotations: %s}, spec: %s}", p.name, own, t.spec(p))
}

func (tekton) run(p pipeline, source string) string {
	return fmt.Sprintf(`{apiVersion: tekton.dev/v1, kind: PipelineRun, spec: {%s, params: [{name: env, value: %q}],
  taskRunTemplate: {podTemplate: {schedulerName: muster, priorityClassName: %q}}}}`, source, p.env, p.priorityClass)
}

func (tekton) spec(p pipeline) string {
	task := func(name, label string, after ...string) string {
		return fmt.Sprintf(`{name: %s, runAfter: [%s], retries: %d, taskSpec: {metadata: %s, steps: [{name: do, image: busybox, command: ["true"]}]}}`,
			name, strings.Join(after, ", "), p.retries, p.taskMetadata(label))
	}
	var tasks []string
	for _, name := range p.deploys() {
		tasks = append(tasks, task(name, deploy))
	}
	if p.verifies {
		tasks = append(tasks, task(verify, verify, p.deploys()...))
	}
	finally := ""
	if p.cleansUp {
		finally = task(cleanUp, cleanUp)
	}
	return fmt.Sprintf("{params: [{name: env, type: string}], tasks: [%s], finally: [%s]}", strings.Join(tasks, ", "), finally)
}

func (tekton) parameter() string { return "$(params.env)" }

func (tekton) cancel(gracefully bool) string {
	if gracefully {
		return `{"spec": {"status": "CancelledRunFinally"}}`
	}
	return `{"spec": {"status": "Cancelled"}}`
}

// timeOut is an edit that the webhook would refuse, but the controller treats the timeout like any other.
func (tekton) timeOut() string { return `{"spec": {"timeouts": {"pipeline": "1s"}}}` }

func (tekton) cancellation(run *unstructured.Unstructured) (asked, gracefully bool) {
	status := text(run, "spec", "status")
	return status != "", status == "CancelledRunFinally"
}

func (tekton) outcome(run *unstructured.Unstructured) outcome {
	var typed struct {
		Status struct{ Conditions []metav1.Condition }
	}
	encoded, err := run.MarshalJSON()
	utilruntime.Must(errors.Join(err, json.Unmarshal(encoded, &typed)))
	switch {
	case meta.IsStatusConditionTrue(typed.Status.Conditions, "Succeeded"):
		return succeeded
	case meta.IsStatusConditionFalse(typed.Status.Conditions, "Succeeded"):
		return failed
	default:
		return unfinished
	}
}

func (tekton) runOf(pod *v1.Pod) types.UID { return types.UID(pod.Labels["tekton.dev/pipelineRunUID"]) }
