package workload

import (
	"math"
	"testing"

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
