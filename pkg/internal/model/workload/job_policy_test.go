package workload

import (
	"math"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestEvictionsThatAJobSurvives(t *testing.T) {
	const ignore = "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}"
	for spec, want := range map[string]int{
		"backoffLimit: 6":         0,
		"backoffLimit: 20":        2,
		"backoffLimitPerIndex: 1": 1,
		"backoffLimit: 0, podFailurePolicy: {rules: [" + ignore + "]}":                                                math.MaxInt32,
		"podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [42]}}, " + ignore + "]}":   math.MaxInt32,
		"podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}, " + ignore + "]}": 0,
	} {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte("{kind: Job, spec: {parallelism: 8, "+spec+"}}"), &object); err != nil {
			t.Fatal(err)
		}
		if job, _, err := ReadJob(&object); err != nil || job.Survives != want {
			t.Errorf("%s: got %d and %v, want %d", spec, job.Survives, err, want)
		}
	}
}

func parse(t *testing.T, text string) (object *unstructured.Unstructured) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestJobIsToldWhatItsOwnerLetsItChange(t *testing.T) {
	for owner, want := range map[string]string{"CronJob": "podFailurePolicy", "MPIJob": "runPolicy.backoffLimit", "JobSet": ""} {
		job, _, _ := ReadJob(parse(t, "{kind: Job, metadata: {ownerReferences: [{kind: "+owner+", controller: true}]}, spec: {backoffLimit: 6}}"))
		if got := job.FailurePolicyWarning(); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("a Job of a %s is told %q", owner, got)
		}
	}
}

func TestJobSetCountsItsRestartsTowardsWhatItSurvives(t *testing.T) {
	const (
		failJob = "podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: DisruptionTarget}]}]}"
		free    = "{action: RestartJobSetAndIgnoreMaxRestarts, onJobFailureReasons: [PodFailurePolicy]}"
	)
	for _, c := range []struct{ policy, job, want string }{
		{"", "", "2 times"},
		{"", "backoffLimit: 0", "the first time"},
		{"maxRestarts: 2", "", "6 times"},
		{"maxRestarts: 9", "", ""},
		{"rules: [" + free + "]", failJob, ""},
		{"rules: [" + free + "]", "backoffLimit: 0", "the first time"},
		{"maxRestarts: 99, rules: [{action: FailJobSet, targetReplicatedJobs: [gang]}]", failJob, "the first time"},
		{"maxRestarts: 99, rules: [{action: FailJobSet, targetReplicatedJobs: [other]}]", failJob, ""},
	} {
		set := parse(t, "{kind: JobSet, spec: {failurePolicy: {"+c.policy+"}, replicatedJobs: [{name: other, template: {spec: {backoffLimit: 0}}}, "+
			"{name: gang, template: {spec: {parallelism: 4, template: {spec: {schedulerName: muster}}, "+c.job+"}}}]}}")
		got := JobSetFailurePolicyWarning(set, func(pod *v1.Pod) bool { return pod.Spec.SchedulerName == "muster" })
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("with {%s} and {%s} it is told %q, want %q", c.policy, c.job, got, c.want)
		}
	}
}
