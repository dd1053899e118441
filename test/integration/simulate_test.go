package integration

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/manifests"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// On three nodes, whole starts at once only with packing, late passes wide, and second waits behind it.
const smallTrace = `job_id,submission_time,duration,num_gpu
a,1,20,1
b,2,30,2
c,3,40,4
whole,4,50,8
wide,5,10,24
second,6,10,16
late,7,60,2
full,8,5,8
`

// The test ends each job itself, in the simulator's order of events, so that the machine's speed plays no part.
func TestJobsStartInTheOrderThatTheSimulatorGives(t *testing.T) {
	s := scenario.New(t)
	jobs, err := s.Simulate(s.Ctx, smallTrace, string(manifests.SchedulerConfig()), 3)
	s.Must(err)
	s.Nodes(8, 8, 8)
	s.Start()
	var instants []float64
	for _, job := range jobs {
		instants = append(instants, job.Submitted, job.Started, job.Ended)
	}
	slices.Sort(instants)
	pods := make([]scenario.Pods, len(jobs))
	for _, now := range slices.Compact(instants) {
		var started, waiting scenario.Pods
		for i, job := range jobs {
			switch now {
			case job.Submitted:
				pods[i] = submitTraceJob(s, job, i)
			case job.Ended:
				s.Succeed(pods[i]...)
			}
			if job.Started == now {
				started = append(started, pods[i]...)
			} else if job.Started > now {
				waiting = append(waiting, pods[i]...)
			}
		}
		s.Bind(started...)
		s.Say(v1.PodReasonUnschedulable, "waits for room", waiting...)
	}
	slices.SortFunc(jobs, func(a, b h.TraceJob) int { return cmp.Compare(a.Started, b.Started) })
	var order []string
	for _, job := range jobs {
		order = append(order, job.ID)
	}
	if want := []string{"a", "b", "c", "whole", "late", "full", "second", "wide"}; !slices.Equal(order, want) {
		t.Errorf("the jobs started in the order %v, want %v", order, want)
	}
}

func submitTraceJob(s *scenario.Scenario, job h.TraceJob, i int) (pods scenario.Pods) {
	for _, object := range job.Objects(s.Namespace, fmt.Sprint("job-", i), time.Hour) {
		s.Create(object)
		if pod, ok := object.(*v1.Pod); ok {
			pods = append(pods, pod)
		}
	}
	return pods
}
