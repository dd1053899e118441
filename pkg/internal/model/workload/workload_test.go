package workload

import (
	"errors"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func read(t *testing.T, podMeta, object string) Gang {
	t.Helper()
	pod := &v1.Pod{}
	var workload *unstructured.Unstructured
	if err := errors.Join(yaml.Unmarshal([]byte(podMeta), &pod.ObjectMeta), yaml.Unmarshal([]byte(object), &workload)); err != nil {
		t.Fatal(err)
	}
	if _, set := pod.Annotations[v1alpha1.AnnotationGang]; !set {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.AnnotationGang, "true")
	}
	ref, _ := Of(pod)
	gang, _ := Read(ref, pod, workload)
	return gang
}

func TestWorkloadsAreSizedOrToldWhatToChange(t *testing.T) {
	const (
		ofJob       = `{ownerReferences: [{kind: Job, name: j, controller: true}]}`
		ofJobSet    = `{labels: {jobset.sigs.k8s.io/jobset-name: s}}`
		ofLWS       = `{labels: {leaderworkerset.sigs.k8s.io/name: l}, annotations: {leaderworkerset.sigs.k8s.io/size: "4"}}`
		asksForGang = `{metadata: {annotations: {muster.dev/gang: "true"}}}`
		workers     = `replicas: 2, template: {spec: {parallelism: 3, template: ` + asksForGang + `}}`
	)
	for _, c := range []struct {
		pod, object string
		size        int
		problem     string
	}{
		{ofJob, `{kind: Job, spec: {parallelism: 4, completions: 10}, status: {failedIndexes: "1,3-4"}}`, 4, ""},
		{ofJob, `{kind: Job, spec: {parallelism: 8, completions: 3}}`, 3, ""},
		{ofJob, `{kind: Job, spec: {parallelism: 5}}`, 5, ""},
		{ofJobSet, `{kind: JobSet, spec: {replicatedJobs: [{name: a, ` + workers + `}, {name: b, ` + workers + `}]}}`, 12, ""},
		{ofJobSet, `{kind: JobSet, spec: {replicatedJobs: [{name: init}, {name: b, dependsOn: [{name: init}], ` + workers + `}]}}`, 6, ""},
		{ofJobSet, `{kind: JobSet, spec: {replicatedJobs: [{name: a, ` + workers + `}, {name: m, dependsOn: [{name: a}]}, {name: b, dependsOn: [{name: m}], ` + workers + `}]}}`, 12, "pods of b are created only after those of a"},
		{ofJobSet, `{kind: JobSet, spec: {startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [{name: a, ` + workers + `}, {name: b, ` + workers + `}]}}`, 12, "InOrder"},
		{ofJobSet, `{kind: JobSet, metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {replicatedJobs: [{name: a, ` + workers + `}]}}`, 6, "exclusive-topology"},
		{ofLWS, ``, 4, ""},
		{ofLWS, `{kind: LeaderWorkerSet, spec: {startupPolicy: LeaderReady}}`, 4, "LeaderReady"},
		{ofLWS, `{kind: LeaderWorkerSet, spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {leaderTemplate: {}, workerTemplate: ` + asksForGang + `}}}`, 3, ""},
		{`{}`, ``, 0, "write a PodGroup"},
		{`{annotations: {muster.dev/gang: "yes"}}`, ``, 0, `muster.dev/gang is "yes"`},
	} {
		if got := read(t, c.pod, c.object); got.Size != c.size || !strings.Contains(got.Problem, c.problem) || (got.Problem == "") != (c.problem == "") {
			t.Errorf("%s: got %+v", c.object, got)
		}
	}
}

func TestJobSaysHowManyPodsItStillNeeds(t *testing.T) {
	for object, want := range map[string]int{
		`{spec: {parallelism: 4, completions: 10}, status: {succeeded: 2}}`:                             4,
		`{spec: {parallelism: 4, completions: 10}, status: {succeeded: 4, failedIndexes: "1,3-4"}}`:     3,
		`{spec: {parallelism: 5}, status: {succeeded: 2}}`:                                              3,
		`{spec: {parallelism: 2, completions: 2}}`:                                                      1,
		`{spec: {parallelism: 4}, status: {conditions: [{type: FailureTarget, status: "True"}]}}`:       0,
		`{spec: {parallelism: 4}, status: {conditions: [{type: SuccessCriteriaMet, status: "False"}]}}`: 3,
	} {
		var fields unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(object), &fields.Object); err != nil {
			t.Fatal(err)
		}
		if job, _, err := ReadJob(&fields); err != nil || job.Needs(1) != want {
			t.Errorf("with one success seen, %s needs %d, want %d: %v", object, job.Needs(1), want, err)
		}
	}
}
