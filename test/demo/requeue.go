package main

import (
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

func (s *stage) stuckGang() error {
	s.act("Backoff", "A gang's image does not exist. It has 2 seconds to get ready, and may be requeued twice.")
	group := harness.PodGroup(namespace, "stuck", 2)
	group.Annotations = map[string]string{v1alpha1.AnnotationPodsReadyTimeout: "2s", v1alpha1.AnnotationBackoffBase: "2s", v1alpha1.AnnotationBackoffLimit: "2"}
	attempt := func(n int32) error {
		stuck := func(pod *v1.Pod) { pod.Spec.Containers[0].Image = harness.MissingImage }
		return s.create(
			harness.Pod(namespace, fmt.Sprint("stuck-a", n), harness.In("stuck"), stuck),
			harness.Pod(namespace, fmt.Sprint("stuck-b", n), harness.In("stuck"), stuck))
	}
	if err := errors.Join(s.create(group), attempt(0)); err != nil {
		return err
	}
	for n := int32(1); n <= 2; n++ {
		var records v1alpha1.RunRecordList
		if err := s.await("the gang is requeued", func() bool {
			return s.Client.List(s.ctx, &records, client.MatchingLabels{v1alpha1.LabelName: "stuck"}) == nil && len(records.Items) == 1 &&
				records.Items[0].Status.RequeueState != nil && records.Items[0].Status.RequeueState.Count >= n
		}); err != nil {
			return err
		}
		s.say(time.Now(), fmt.Sprintf("evicted; requeue %d waits %v", n, time.Until(records.Items[0].Status.QueueTimestamp.Time).Round(time.Second)))
		if err := attempt(n); err != nil {
			return err
		}
	}
	if err := s.await("the gang is evicted again", func() bool { return count(s.lives(pgv1alpha1.PodGroupLabel, "stuck"), ended) == 6 }); err != nil {
		return err
	}
	return s.show("RequeuingLimitExceeded", "muster", "explain", "stuck")
}

func (s *stage) usageTable() error {
	s.act("Usage", "What each gang and run kept from the others.")
	return s.show("build-42", "muster", "usage")
}
