package integration

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func applyExample(s *scenario.Scenario, name string) {
	s.T.Helper()
	s.Run("apply", "-f", filepath.Join(h.Root(), "manifests", "examples", name))
}

// startJobController runs the real Job controller on the test's Jobs.
func startJobController(s *scenario.Scenario) {
	s.Adopt(s.StartControllers("job-controller"))
}

// podsOfJob waits until a Job has had n pods, and returns all that it has had.
func podsOfJob(s *scenario.Scenario, job string, n int) scenario.Pods {
	s.T.Helper()
	var pods scenario.Pods
	s.Within(time.Minute, fmt.Sprintf("Job %s has had %d pods", job, n), func() bool {
		pods = nil
		for _, life := range s.History.All() {
			if life.Pod.Namespace == s.Namespace && life.Pod.Labels[batchv1.JobNameLabel] == job {
				pods = append(pods, life.Pod)
			}
		}
		return len(pods) >= n
	})
	return pods
}

func TestGangExamples(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8, 8)
	startJobController(s)
	s.Start()
	applyExample(s, "gang-too-big.yaml")
	s.Say("Unschedulable", "2 of 8 fit", podsOfJob(s, "too-big", 8)...)
	applyExample(s, "gang.yaml")
	s.Bind(podsOfJob(s, "train", 4)...)
}
