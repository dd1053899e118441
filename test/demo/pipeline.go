package main

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

func (s *stage) limitedPipeline() error {
	const tasks, limit = 9, 3
	s.act("Limits", "Two runs of one pipeline have 9 tasks each. Their annotations allow 3 tasks at once, and 1 run.")
	runs := []string{"build-41", "build-42"}
	for _, run := range runs {
		for i := range tasks {
			if err := s.create(harness.Pod(namespace, fmt.Sprint(run, "-task-", i), harness.InRun("build", run),
				harness.MaxTasks(limit), harness.MaxRuns(1), harness.CPU("8"), harness.RunFor(time.Second))); err != nil {
				return err
			}
		}
	}
	for _, run := range runs {
		for started := limit; started <= tasks; started += limit {
			var lives []harness.Life
			if err := s.await(run+" goes on", func() bool {
				lives = s.lives(v1alpha1.LabelRun, run)
				return count(lives, bound) >= started
			}); err != nil {
				return err
			}
			s.say(time.Now(), fmt.Sprintf("%s: %d done, %d running, %d waiting", run, count(lives, ended), count(lives, bound)-count(lives, ended), tasks-count(lives, bound)))
		}
		if run == runs[0] {
			if err := s.show("max-concurrent-runs", "muster", "explain", runs[1]); err != nil {
				return err
			}
			fmt.Println()
		}
	}
	return s.show("critical path", "muster", "timeline", runs[1])
}
