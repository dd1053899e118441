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
		size, total int
		problem     string
	}{
		{ofJob, `{kind: Job, spec: {parallelism: 4, completions: 10}, status: {failedIndexes: "1,3-4"}}`, 4, 7, ""},
		{ofJob, `{kind: Job, spec: {parallelism: 8, completions: 3}}`, 3, 3, ""},
		{ofJob, `{kind: Job, spec: {parallelism: 5}}`, 5, 0, ""},
		{ofJobSet, `{kind: JobSet, spec: {replicatedJobs: [{name: a, ` + workers + `}, {name: b, ` + workers + `}]}}`, 12, 0, ""},
		{ofJobSet, `{kind: JobSet, spec: {replicatedJobs: [{name: init}, {name: b, dependsOn: [{name: init}], ` + workers + `}]}}`, 6, 0, ""},
		{ofJobSet, `{kind: JobSet, spec: {replicatedJobs: [{name: a, ` + workers + `}, {name: m, dependsOn: [{name: a}]}, {name: b, dependsOn: [{name: m}], ` + workers + `}]}}`, 12, 0, "pods of b are created only after those of a"},
		{ofJobSet, `{kind: JobSet, spec: {startupPolicy: {startupPolicyOrder: InOrder}, replicatedJobs: [{name: a, ` + workers + `}, {name: b, ` + workers + `}]}}`, 12, 0, "InOrder"},
		{ofJobSet, `{kind: JobSet, metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}, spec: {replicatedJobs: [{name: a, ` + workers + `}]}}`, 6, 0, "exclusive-topology"},
		{ofLWS, ``, 4, 0, ""},
		{ofLWS, `{kind: LeaderWorkerSet, spec: {startupPolicy: LeaderReady}}`, 4, 0, "LeaderReady"},
		{ofLWS, `{kind: LeaderWorkerSet, spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {leaderTemplate: {}, workerTemplate: ` + asksForGang + `}}}`, 3, 0, ""},
		{`{}`, ``, 0, 0, "write a PodGroup"},
		{`{annotations: {muster.dev/gang: "yes"}}`, ``, 0, 0, `muster.dev/gang is "yes"`},
	} {
		if got := read(t, c.pod, c.object); got.Size != c.size || got.Total != c.total || !strings.Contains(got.Problem, c.problem) || (got.Problem == "") != (c.problem == "") {
			t.Errorf("%s: got %+v", c.object, got)
		}
	}
}
