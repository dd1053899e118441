package sim

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// pipelineRun is a run for which the test plays Tekton.
type pipelineRun struct {
	*world
	key pipeline.ObjectKey
	uid types.UID
	// pod is its first.
	pod types.UID
}

// objectOf reads YAML.
func (w *world) objectOf(format string, args ...any) *unstructured.Unstructured {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), &object); err != nil {
		w.t.Fatalf("%v", err)
	}
	return &object
}

// declare creates a PipelineRun of the pipeline deploy, with no pod. Annotations are given without their prefix.
func (w *world) declare(name string, annotations ...string) *pipelineRun {
	object := w.objectOf(`{kind: PipelineRun, metadata: {name: %s}, spec: {pipelineRef: {name: deploy}}, status: {pipelineSpec: {tasks: []}}}`, name)
	object.SetAnnotations(annotationsOf(annotations...))
	return w.adopt(object)
}

func annotationsOf(pairs ...string) map[string]string {
	annotations := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		annotations[v1alpha1.Prefix+pair[0]] = pair[1]
	}
	return annotations
}

func annotated(pairs ...string) option {
	return func(pod *v1.Pod) {
		for key, value := range annotationsOf(pairs...) {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
	}
}

func (w *world) adopt(object *unstructured.Unstructured) *pipelineRun {
	r := &pipelineRun{world: w}
	r.key, r.uid = w.CreateRun(object)
	return r
}

// submit creates a run with a policy and its first pod, and lets the scheduler work.
func (w *world) submit(name string, policy v1alpha1.ConcurrencyPolicy, options ...option) *pipelineRun {
	r := w.declare(name, "concurrency-policy", string(policy)).begin(options...)
	w.run()
	return r
}

func (r *pipelineRun) begin(options ...option) *pipelineRun {
	r.pod = r.task(options...)
	return r
}

func (r *pipelineRun) task(options ...option) types.UID {
	return r.plain(r.key.Name, 1, append([]option{
		label("tekton.dev/pipelineRun", r.key.Name), label("tekton.dev/pipelineRunUID", string(r.uid)), label("tekton.dev/pipeline", "deploy"),
	}, options...)...)[0]
}

var finally = label("tekton.dev/memberOf", "finally")

func isFinally(pod *v1.Pod) bool { return pod.Labels["tekton.dev/memberOf"] != "" }

func (r *pipelineRun) ownPods(test func(*v1.Pod) bool) []*v1.Pod {
	return r.where("", func(pod *v1.Pod) bool { return pod.Labels["tekton.dev/pipelineRunUID"] == string(r.uid) && test(pod) })
}

func (r *pipelineRun) set(value string, field ...string) {
	r.EditRun(r.key, func(run *unstructured.Unstructured) {
		r.check(unstructured.SetNestedField(run.Object, value, field...))
	})
}

// conclude sets the condition Succeeded.
func (r *pipelineRun) conclude(status string) {
	r.EditRun(r.key, func(run *unstructured.Unstructured) {
		run.Object["status"] = r.objectOf(`{kind: Status, pipelineSpec: {tasks: []}, conditions: [{type: Succeeded, status: %q}]}`, status).Object
	})
}

func (r *pipelineRun) succeed() {
	for _, pod := range r.ownPods(occupies) {
		r.end(pod.UID)
	}
	r.conclude("True")
}

// abort deletes the run's pods and fails it, as Tekton does with one that is cancelled.
func (r *pipelineRun) abort() {
	for _, pod := range r.ownPods(func(pod *v1.Pod) bool { return !podstate.Finished(pod) }) {
		r.Delete(pod.UID)
	}
	r.conclude("False")
}

// told is spec.status.
func (r *pipelineRun) told() string {
	if r.runs[r.key] == nil {
		return ""
	}
	status, _, _ := unstructured.NestedString(r.runs[r.key].Object, "spec", "status")
	return status
}

func (r *pipelineRun) recorded() v1alpha1.RunRecordStatus {
	if record := r.records[subject.ID{Subject: v1alpha1.Subject{Kind: r.key.Kind, Name: r.key.Name, UID: r.uid}}]; record != nil {
		return record.Status
	}
	return v1alpha1.RunRecordStatus{}
}

// cancelled fails unless the runs that were told to stop, and how, are as given: "a=Cancelled b=CancelledRunFinally".
func (w *world) cancelled(want string) {
	w.t.Helper()
	w.run()
	var got []string
	for _, object := range w.Runs() {
		if told := (&pipelineRun{world: w, key: keyOf(object)}).told(); told != "" {
			got = append(got, object.GetName()+"="+told)
		}
	}
	if strings.Join(got, " ") != want {
		w.t.Fatalf("cancelled are %q, want %q:\n%s", got, want, w.describe())
	}
}

// warned fails unless exactly n warnings have the text.
func (w *world) warned(n int, text string) {
	w.t.Helper()
	w.run()
	if got := slices.DeleteFunc(slices.Clone(w.Warnings), func(w pipeline.Warning) bool { return !strings.Contains(w.Reason+": "+w.Message, text) }); len(got) != n {
		w.t.Fatalf("%d warnings say %q, want %d: %+v", len(got), text, n, w.Warnings)
	}
}
