package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/fixtures"
	h "github.com/muster-scheduler/muster/test/harness"
)

// patience covers a large pipeline on a loaded machine.
const patience = 8 * time.Minute

// largePipelines go one after another, since some of them depend on how fast Tekton answers.
var largePipelines = stories{
	"100 tasks":     hundredTasksKeepALimitOfFiveFull,
	"repository":    runsOfARepositoryGoOneAtATime,
	"chained":       chainedPipelineCompletes,
	"critical path": criticalPathGoesFirst,
}

func submit(s story, name string, shape fixtures.Shape, maxTasks string, taskTime time.Duration, runLabels map[string]string) *unstructured.Unstructured {
	run := shape.PipelineRun(s.Namespace, name)
	run.SetAnnotations(map[string]string{v1alpha1.AnnotationMaxParallelTasks: maxTasks, h.AnnotationRunFor: taskTime.String()})
	run.SetLabels(runLabels)
	s.Create(run)
	return run
}

// finish waits until Tekton says that the run succeeded, and returns its pods in order of binding.
func finish(s story, run *unstructured.Unstructured) []h.Life {
	s.T.Helper()
	s.Run("wait", "--for=jsonpath={.status.completionTime}", "--timeout="+patience.String(), "pipelinerun/"+run.GetName())
	if outcome := s.Run("get", "pipelinerun", run.GetName(), "-o", "jsonpath={.status.conditions[0]}"); !strings.Contains(outcome, `"status":"True"`) {
		s.T.Fatalf("the run ended with %s", outcome)
	}
	lives := podsOf(s, run)
	slices.SortFunc(lives, func(a, b h.Life) int { return a.Rank - b.Rank })
	return lives
}

func podsOf(s story, run *unstructured.Unstructured) []h.Life {
	return slices.DeleteFunc(s.History.All(), func(life h.Life) bool { return life.Pod.Labels["tekton.dev/pipelineRunUID"] != string(run.GetUID()) })
}

func runningAt(lives []h.Life, at time.Time) []h.Life {
	return slices.DeleteFunc(slices.Clone(lives), func(life h.Life) bool {
		return life.Bound.IsZero() || life.Bound.After(at) || !life.Ended.IsZero() && !life.Ended.After(at)
	})
}

// The test ends the tasks itself, each only when the limit is full, so that a slot that idles stops it.
func hundredTasksKeepALimitOfFiveFull(s story) {
	run := submit(s, "wide", fixtures.Independent(100), "5", time.Hour, nil)
	s.Within(patience, "a TaskRun shows why it waits", func() bool {
		return strings.Contains(s.Run("get", "taskruns", "-o", "jsonpath={..message}"), "5 of 5 pods are taken under max-parallel-tasks of PipelineRun wide")
	})
	s.Within(patience, "every task has its pod", func() bool { return len(podsOf(s, run)) == 100 })
	for left := 100; left > 0; left-- {
		var running []h.Life
		s.Eventually("the limit is full", func() bool {
			lives := podsOf(s, run)
			running = runningAt(lives, time.Now())
			return len(running) == min(5, left) && len(slices.DeleteFunc(lives, func(life h.Life) bool { return !life.Ended.IsZero() })) == left
		})
		s.Succeed(running[0].Pod)
	}
	lives := finish(s, run)
	for _, life := range lives {
		if running := runningAt(lives, life.Bound); len(running) > 5 {
			s.T.Errorf("%d tasks ran when %s was bound", len(running), life.Pod.Name)
		}
	}
}

func runsOfARepositoryGoOneAtATime(s story) {
	s.Run("apply", "-f", filepath.Join(h.Root(), "manifests", "examples", "limit-repository-runs.yaml"))
	s.Run("wait", "--for=jsonpath={.status.observedGeneration}", "concurrencylimit/repository-runs")
	var runs []*unstructured.Unstructured
	for _, name := range []string{"c", "b", "a"} {
		run := submit(s, name, fixtures.Chained(3), "5", 500*time.Millisecond, map[string]string{"pipelinesascode.tekton.dev/repository": "shop"})
		s.Within(patience, "the run has a pod", func() bool { return len(podsOf(s, run)) > 0 })
		runs = append(runs, run)
	}
	var free time.Time
	for _, run := range runs {
		lives := finish(s, run)
		if lives[0].Bound.Before(free) {
			s.T.Errorf("run %s started before the one ahead had ended", run.GetName())
		}
		free = lives[len(lives)-1].Ended
	}
}

func chainedPipelineCompletes(s story) {
	lives := finish(s, submit(s, "chained", fixtures.Chained(60), "5", time.Millisecond, nil))
	if len(lives) != 60 {
		s.T.Fatalf("%d tasks ran", len(lives))
	}
	var gaps []time.Duration
	for i := 1; i < len(lives); i++ {
		gaps = append(gaps, lives[i].Created.Sub(lives[i-1].Ended))
	}
	slices.Sort(gaps)
	s.T.Logf("from a task's end to its successor's pod: median %v, longest %v", gaps[len(gaps)/2], gaps[len(gaps)-1])
}

func criticalPathGoesFirst(s story) {
	lives := finish(s, submit(s, "mixed", fixtures.Shape{nil, nil, nil, nil, nil, {4}, {5}, {6}}, "2", 3*time.Second, nil))
	for round := range 4 {
		want := fmt.Sprint("t", 4+round)
		if !slices.ContainsFunc(lives[2*round:2*round+2], func(life h.Life) bool { return life.Pod.Labels["tekton.dev/pipelineTask"] == want }) && round < 3 {
			s.T.Errorf("round %d did not have %s of the chain", round+1, want)
		}
	}
}
