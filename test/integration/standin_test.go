package integration

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

type annotations = map[string]string

var oneAtATime = annotations{v1alpha1.AnnotationMaxConcurrentRuns: "1"}

// slowToExit keeps a deleted pod running until the test ends it.
var slowToExit = h.Linger(time.Hour)

// engine is what a test must know to play Tekton or Argo.
type engine struct {
	name string
	// object is a run of the pipeline named release, once the engine has begun it.
	object  func(s *scenario.Scenario, name string) *unstructured.Unstructured
	taskOf  func(run *unstructured.Unstructured, task string) h.PodOption
	cleanUp h.PodOption
	// field of the spec cancels a run, gracefully or abruptly.
	field, gracefully, abruptly string
	// succeeds and fails are the patches that end a run.
	succeeds, fails string
}

var tekton = engine{
	name: "Tekton", taskOf: h.TaskOf, cleanUp: h.Finally,
	field: "status", gracefully: h.CancelledRunFinally, abruptly: h.Cancelled,
	succeeds: h.PipelineRunEnds(true), fails: h.PipelineRunEnds(false),
	object: func(s *scenario.Scenario, name string) *unstructured.Unstructured {
		return h.PipelineRun(s.Namespace, name, "release", nil)
	},
}

var argo = engine{
	name: "Argo", taskOf: stepOf, cleanUp: h.OnExit,
	field: "shutdown", gracefully: "Stop", abruptly: "Terminate",
	succeeds: `{"status": {"phase": "Succeeded"}}`, fails: `{"status": {"phase": "Failed"}}`,
	object: func(s *scenario.Scenario, name string) *unstructured.Unstructured {
		return workflow(s, fmt.Sprintf(`metadata: {name: %s}, spec: {schedulerName: muster, workflowTemplateRef: {name: release}}`, name))
	},
}

// workflow is a running Workflow with the given metadata and spec.
func workflow(s *scenario.Scenario, fields string) *unstructured.Unstructured {
	return s.Parse(`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, ` + fields + `,
  status: {phase: Running, storedWorkflowTemplateSpec: {schedulerName: muster, entrypoint: main, templates: [{name: main, container: {}}]}}}`)
}

func stepOf(run *unstructured.Unstructured, step string) h.PodOption {
	return func(pod *v1.Pod) {
		h.Label("workflows.argoproj.io/workflow", run.GetName())(pod)
		h.Annotation("workflows.argoproj.io/node-name", run.GetName()+"."+step)(pod)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(run, run.GroupVersionKind())}
	}
}

// newEngines is a cluster with the run kinds of both engines, and room for every task.
func newEngines(t *testing.T) *scenario.Scenario {
	s := scenario.NewOwn(t, h.Options{})
	s.InstallCRD("tekton.dev", "v1", "PipelineRun")
	s.InstallCRD("argoproj.io", "v1alpha1", "Workflow")
	s.Nodes(100, 100, 100)
	return s
}

// chapter runs a story as a subtest, and ends whatever it did to the scheduler's requests.
func chapter(s *scenario.Scenario, name string, story func(*scenario.Scenario)) {
	defer s.Proxy.Inject(nil)
	s.T.Run(name, func(t *testing.T) { s.Chapter(t, story) })
}

func chapterForEachEngine(s *scenario.Scenario, name string, story func(*scenario.Scenario, engine)) {
	for _, e := range []engine{tekton, argo} {
		chapter(s, name+" on "+e.name, func(s *scenario.Scenario) { story(s, e) })
	}
}

// within tells a part of a story in another namespace.
func within(s *scenario.Scenario, namespace string, part func()) {
	defer func(first string) { s.Namespace = first }(s.Namespace)
	s.Namespace = namespace
	part()
}

// run is a PipelineRun or Workflow, and the pod that it began with.
type run struct {
	*unstructured.Unstructured
	s      *scenario.Scenario
	engine engine
	first  *v1.Pod
}

// submit creates a run that has no pod yet.
func (e engine) submit(s *scenario.Scenario, object *unstructured.Unstructured, with annotations) *run {
	s.T.Helper()
	object.SetAnnotations(with)
	s.Create(object)
	return &run{Unstructured: object, s: s, engine: e}
}

// start creates a run and its first pod.
func (e engine) start(s *scenario.Scenario, name string, with annotations, options ...h.PodOption) *run {
	s.T.Helper()
	return e.submit(s, e.object(s, name), with).begin(options...)
}

func (r *run) begin(options ...h.PodOption) *run {
	r.s.T.Helper()
	r.first = r.task("s0", options...)
	return r
}

func (r *run) task(name string, options ...h.PodOption) *v1.Pod {
	r.s.T.Helper()
	return r.s.Pod(r.GetName()+"-"+name, append(options, r.engine.taskOf(r.Unstructured, name), scenario.InNamespace(r.GetNamespace()))...)
}

func (r *run) cleanUp() *v1.Pod {
	r.s.T.Helper()
	return r.task("finally", r.engine.cleanUp)
}

func (r *run) patch(patch string) {
	r.s.T.Helper()
	r.s.Patch(r.Unstructured, patch)
}

// cancel acts as the run's user.
func (r *run) cancel(how string) {
	r.s.T.Helper()
	r.patch(fmt.Sprintf(`{"spec": {%q: %q}}`, r.engine.field, how))
}

// succeed ends the first pod and the run.
func (r *run) succeed() {
	r.s.T.Helper()
	r.s.Succeed(r.first)
	r.patch(r.engine.succeeds)
}

// abort deletes the first pod and fails the run, without waiting for the pod to exit.
func (r *run) abort() {
	r.s.T.Helper()
	r.s.Must(r.s.Client.Delete(r.s.Ctx, r.first))
	r.patch(r.engine.fails)
}

// cancellation is how the run's object says that it is to be cancelled, or nothing.
func (r *run) cancellation() string {
	r.s.T.Helper()
	current := r.DeepCopy()
	r.s.Must(r.s.Client.Get(r.s.Ctx, client.ObjectKeyFromObject(current), current))
	how, _, err := unstructured.NestedString(current.Object, "spec", r.engine.field)
	r.s.Must(err)
	return how
}

func firstPods(runs ...*run) (pods scenario.Pods) {
	for _, r := range runs {
		pods = append(pods, r.first)
	}
	return pods
}

// patchedRun is the name of the PipelineRun or Workflow that a request patches, or "".
func patchedRun(r *http.Request) string {
	if r.Method == http.MethodPatch && (strings.Contains(r.URL.Path, "/pipelineruns/") || strings.Contains(r.URL.Path, "/workflows/")) {
		return path.Base(r.URL.Path)
	}
	return ""
}
