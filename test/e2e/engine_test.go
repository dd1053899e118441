package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// engine is what differs between Tekton and Argo for a story that is told of both. Manifests are YAML.
type engine interface {
	fmt.Stringer
	install(*scenario.Scenario)
	start(*scenario.Scenario)

	// inline is a run that holds its pipeline itself.
	inline(pipeline) string
	// stored is a Pipeline or a WorkflowTemplate, and referring is a run of it. Both have the pipeline's name.
	stored(p pipeline, own annotations) string
	referring(pipeline) string
	// parameter is how the pipeline's parameter env is written in a string.
	parameter() string

	// cancel and timeOut are merge patches for a run.
	cancel(gracefully bool) string
	timeOut() string
	// cancellation is how a run has been asked to end.
	cancellation(run *unstructured.Unstructured) (asked, gracefully bool)
	outcome(run *unstructured.Unstructured) outcome
	runOf(*v1.Pod) types.UID
}

var engines = []engine{tekton{}, argo{}}

type outcome string

const (
	unfinished outcome = "unfinished"
	succeeded  outcome = "succeeded"
	// failed includes cancelled and timed out, which Argo does not tell apart.
	failed outcome = "failed"
)

// labelTask names a pod's task in the same way for both engines.
const labelTask = "example.com/task"

const (
	deploy  = "deploy"
	verify  = "verify"
	cleanUp = "clean-up"
)

// pipeline describes a run. The zero value has the one task deploy.
type pipeline struct {
	// name is that of the stored pipeline, if it is stored.
	name string
	// width is how many tasks deploy side by side.
	width int
	// verifies adds the task verify after them, and cleansUp a finally task or an exit handler.
	verifies, cleansUp bool
	retries            int
	priorityClass      string
	// env is the value of the parameter of that name.
	env string
	// onTasks go in the metadata of each task or template.
	onTasks annotations
}

func (p pipeline) deploys() []string {
	names := make([]string, max(p.width, 1))
	for i := range names {
		names[i] = fmt.Sprint(deploy, "-", i)
	}
	return names
}

// taskMetadata has a pod run until the story ends it, even once it is deleted.
func (p pipeline) taskMetadata(task string) string {
	return fmt.Sprintf("{labels: {%s: %s}, annotations: %s}", labelTask, task, p.onTasks.with(h.AnnotationLinger, time.Hour.String()))
}

// annotations print in YAML's flow style.
type annotations map[string]string

func (a annotations) String() string {
	encoded, err := json.Marshal(a)
	utilruntime.Must(err)
	return string(encoded)
}

func (a annotations) with(key, value string) annotations {
	more := annotations{}
	maps.Copy(more, a)
	more[key] = value
	return more
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
