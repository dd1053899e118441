package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestTaskLimitIsPerRunAndSparesHelpers(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(16)
	s.Start()
	helper := s.Pod("helper", h.InRun("p", "a"), h.MaxTasks(2), h.Annotation(v1alpha1.AnnotationExempt, " true"))
	a, b := s.Pods("a", 3, h.InRun("p", "a"), h.MaxTasks(2)), s.Pods("b", 3, h.InRun("p", "b"), h.MaxTasks(2))
	namesake := s.Pods("a", 3, h.InRun("p", "a"), h.MaxTasks(2), scenario.InNamespace(s.NewNamespace()))
	s.Bind(slices.Concat(a[:2], b[:2], namesake[:2], scenario.Pods{helper})...)
	s.Say(limited, "2 of 2 pods are taken under max-parallel-tasks of Run a", a[2], namesake[2])
	s.Record("b", func(status v1alpha1.RunRecordStatus) bool { return status.Reason == limited })
	s.Wait(a[2], b[2], namesake[2])
}

func TestRunKeepsItsSlotBetweenTasksAndThroughARestart(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.ConfigureLimits("{runIdleSeconds: 8}")
	s.Start()
	task := func(run, name string) *v1.Pod { return s.Pod(name, h.InRun("deploy", run), h.MaxRuns(1)) }
	first := task("z", "z1")
	s.Bind(first)
	s.Scheduler.Kill()
	if records := s.Records("z"); len(records) != 1 || len(records[0].Status.Run.Slots) != 1 {
		t.Fatalf("the slot was not stored before the binding: %+v", records)
	}
	s.Delete(first)
	second, third := task("y", "y1"), task("x", "x1")
	s.Start()
	s.Say(limited, "1 of 1 runs are taken under max-concurrent-runs of pipeline deploy", third, second)

	next := task("z", "z2")
	s.Bind(next)
	s.Succeed(next)
	s.Restart()
	s.Wait(second, third)
	s.Bind(second)
	s.Wait(third)
}

func TestRunsThatShareAKeyGetTheSmallestValue(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.ConfigureLimits("{runIdleSeconds: 1}")
	s.Start()
	key := h.Annotation(v1alpha1.AnnotationConcurrencyKey, "deploy-prod")
	strict := s.Pod("strict", h.InRun("p", "a"), key, h.MaxRuns(1))
	lax := scenario.Pods{s.Pod("lax-0", h.InRun("q", "b"), key, h.MaxRuns(5)), s.Pod("lax-1", h.InRun("q", "c"), key)}
	s.Bind(strict)
	s.Say(limited, `key "deploy-prod"`, lax...)
	s.Succeed(strict)
	s.Bind(lax...)
}

func TestUnreadableAnnotationHoldsOnlyItsOwnPods(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Start()
	var held scenario.Pods
	for i, value := range []string{"-1", "x", ""} {
		held = append(held, s.Pod(fmt.Sprint("bad-", i), h.InRun("p", "r"), h.Annotation(v1alpha1.AnnotationMaxParallelTasks, value)))
		s.Say(limited, fmt.Sprintf("muster.dev/max-parallel-tasks is %q", value), held[i])
	}
	paused := s.Pod("paused", h.InRun("p", "other"), h.MaxTasks(0))
	s.Bind(s.Pod("good", h.InRun("p", "r"), h.MaxTasks(3)), s.Pod("typo", h.Annotation("muster.dev/max-parralle-tasks", "1")))
	s.Event("UnknownKey", "did you mean muster.dev/max-parallel-tasks?")
	s.Wait(append(held, paused)...)

	s.Patch(held[0], `{"metadata": {"annotations": {"muster.dev/max-parallel-tasks": "3"}}}`)
	s.Patch(paused, `{"metadata": {"annotations": {"muster.dev/max-parallel-tasks": "1"}}}`)
	s.Bind(held[0], paused)
}

func TestFifteenRunsFanOutAtOnce(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(80, 80)
	s.Start()
	var runs errgroup.Group
	for range 15 {
		namespace := s.NewNamespace()
		runs.Go(func() error {
			for _, width := range []int{2, 6, 96} {
				var stage scenario.Pods
				for i := range width {
					stage = append(stage, h.Pod(namespace, fmt.Sprint("of-", width, "-", i), h.InRun("p", "r"), h.MaxTasks(10), h.RunFor(time.Millisecond)))
					if err := s.Client.Create(s.Ctx, stage[i]); err != nil {
						return err
					}
				}
				if err := s.Poll(4*time.Minute, func() bool {
					return !slices.ContainsFunc(stage, func(pod *v1.Pod) bool { return !h.Finished(s.Now(pod)) })
				}); err != nil {
					return fmt.Errorf("the stage of %d in %s did not finish", width, namespace)
				}
			}
			return nil
		})
	}
	s.Must(runs.Wait())
}
