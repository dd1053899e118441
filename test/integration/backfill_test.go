package integration

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func endsAfter(deadline, grace int64) h.PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.ActiveDeadlineSeconds, pod.Spec.TerminationGracePeriodSeconds = &deadline, &grace
	}
}

// startsNear waits for an estimate of the gang big that is as exact as a record promises.
func startsNear(s *scenario.Scenario, want time.Time) {
	s.T.Helper()
	s.Record("big", func(status v1alpha1.RunRecordStatus) bool {
		return status.EstimatedStartTime != nil && status.EstimatedStartTime.Sub(want).Abs() <= 15*time.Second
	})
}

func hasNoEstimate(s *scenario.Scenario) {
	s.T.Helper()
	s.Record("big", func(status v1alpha1.RunRecordStatus) bool { return status.EstimatedStartTime == nil })
}

// holdsBoth has a pod on one of two slots, and room on both held for the gang big.
func holdsBoth(s *scenario.Scenario, options ...h.PodOption) (running *v1.Pod, big scenario.Pods) {
	running, big = fill(s, s.Slots(2)[:1], options...)[0], s.Gang("big", 2)
	s.Say("Unschedulable", "room on 2 nodes is held for it", big...)
	return running, big
}

func TestBackfill(t *testing.T) {
	s := scenario.New(t)
	s.Configure("{reserveAfterSeconds: 1, reserveForSeconds: 300}")
	s.Start()
	s.Episode("only what ends in time enters, and a run that did is not started", func(s *scenario.Scenario) {
		running, big := holdsBoth(s, endsAfter(600, 0))
		startsNear(s, running.CreationTimestamp.Add(600*time.Second))
		viewer := plugin(s, "viewer", "muster-viewer")
		prints(s, viewer, "queue", true, `ESTIMATED START(?s).*big .* in (9|10)m`)
		prints(s, viewer, "explain big", true, `Estimated: in (9|10)m`)
		s.Say("Unschedulable", "room held for gang", s.Pod("slow-exit", endsAfter(400, 300)), s.Pod("open"))

		first := s.Pod("first", endsAfter(400, 1), h.InRun("p", "r"))
		s.Bind(first)
		if record := s.Records("r"); len(record) != 1 || record[0].Status.BackfilledAt == nil {
			s.T.Fatalf("the pod is bound, and its run's records are %+v", record)
		}
		next := s.Pod("next", h.InRun("p", "r"))
		s.Delete(first)
		s.Restart()
		s.Wait(next)
		s.Succeed(running)
		s.Bind(big...)
		hasNoEstimate(s)
	})
	s.Episode("the deadline of another scheduler's Job counts, and can be raised", func(s *scenario.Scenario) {
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "theirs"}, Spec: batchv1.JobSpec{
			ActiveDeadlineSeconds: new(int64(200)), Template: v1.PodTemplateSpec{Spec: h.Pod("", "").Spec},
		}}
		job.Spec.Template.Spec.RestartPolicy = v1.RestartPolicyNever
		s.Create(job)
		holdsBoth(s, h.Scheduler(v1.DefaultSchedulerName), func(pod *v1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
		})
		s.Group("medium", 1, func(group *pgv1alpha1.PodGroup) {
			group.Annotations = map[string]string{v1alpha1.AnnotationExpectedSeconds: "500"}
		})
		medium := s.Members("medium", 1)
		hasNoEstimate(s)
		job.Status.StartTime = new(metav1.Now())
		s.Must(s.Client.Status().Update(s.Ctx, job))
		startsNear(s, job.Status.StartTime.Add(230*time.Second))
		s.Wait(medium...)
		s.Patch(job, `{"spec": {"activeDeadlineSeconds": 900}}`)
		s.Bind(medium...)
		startsNear(s, job.Status.StartTime.Add(930*time.Second))
	})
	s.Episode("a pod that is kept out enters once it is given a deadline", func(s *scenario.Scenario) {
		holdsBoth(s, endsAfter(600, 0))
		pod := s.Pod("open")
		s.Say("Unschedulable", "room held for gang", pod)
		s.Patch(pod, `{"spec": {"activeDeadlineSeconds": 60}}`)
		s.Bind(pod)
	})
	s.Episode("an overrun ends the estimate", func(s *scenario.Scenario) {
		running, big := holdsBoth(s, h.Expects(600, 0))
		startsNear(s, running.CreationTimestamp.Add(600*time.Second))
		s.Patch(running, `{"metadata": {"annotations": {"muster.dev/expected-seconds": "1"}}}`)
		s.Event(v1alpha1.ReasonOverrun, "held for gang "+s.Namespace+"/big")
		hasNoEstimate(s)
		s.Wait(s.Pod("short", h.Expects(1, 0)))
		s.Succeed(running)
		s.Bind(big...)
	})
	s.Episode("an unreadable value holds its gang", func(s *scenario.Scenario) {
		s.Slots(1)
		group := s.Group("g", 1, func(group *pgv1alpha1.PodGroup) {
			group.Annotations = map[string]string{v1alpha1.AnnotationExpectedSeconds: "1h"}
		})
		members := s.Members("g", 1)
		s.Say(v1alpha1.ReasonInvalidPodGroup, `muster.dev/expected-seconds is "1h"`, members...)
		s.Patch(group, `{"metadata": {"annotations": {"muster.dev/expected-seconds": "3600"}}}`)
		s.Bind(members...)
	})
}
