package podstate

import (
	"math"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// Bounds are what other objects say of how long a pod runs.
type Bounds struct {
	// Deadline, if not zero, is when its Job or its engine stops it.
	Deadline time.Time
	// Expected, if not zero, is its PodGroup's expected-seconds.
	Expected time.Duration
}

// End is when a pod will have left its node.
type End struct {
	// At is zero if that is not known. If it has passed, it is in Passed instead.
	At, Passed time.Time
	// Overrun is true for a pod that has outlived its expected-seconds.
	Overrun bool
}

// EndOf is the earliest of a pod's deadlines, plus its grace period. One that is not bound is taken to start now.
func EndOf(pod *v1.Pod, bound bool, bounds Bounds, now time.Time) End {
	if pod.DeletionTimestamp != nil {
		return endAt(pod.DeletionTimestamp.Time, now)
	}
	start := now
	if pod.Status.StartTime != nil {
		start = pod.Status.StartTime.Time
	} else if bound {
		start = BoundAt(pod)
	}
	var expected, deadline time.Time
	if own, _ := annotation.Expected(pod.Annotations); own.Or(bounds.Expected) > 0 {
		expected = start.Add(own.Or(bounds.Expected))
	}
	// Tekton writes the largest number for a task with no timeout.
	if seconds := ptr.Deref(pod.Spec.ActiveDeadlineSeconds, math.MaxInt32); seconds < math.MaxInt32 {
		deadline = start.Add(time.Duration(seconds) * time.Second)
	}
	first := alarm.Earliest(expected, deadline, bounds.Deadline)
	if first.IsZero() {
		return End{}
	}
	grace := time.Duration(min(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0), math.MaxInt32)) * time.Second
	end := endAt(first.Add(grace), now)
	end.Overrun = !expected.IsZero() && !expected.Add(grace).After(now)
	return end
}

func endAt(at, now time.Time) End {
	if at.After(now) {
		return End{At: at}
	}
	return End{Passed: at}
}

// EndChanged reports whether an update of a pod has moved its end.
func EndChanged(old, pod *v1.Pod) bool {
	expected := pod.Annotations[v1alpha1.AnnotationExpectedSeconds]
	return !old.DeletionTimestamp.Equal(pod.DeletionTimestamp) || !ptr.Equal(old.Spec.ActiveDeadlineSeconds, pod.Spec.ActiveDeadlineSeconds) ||
		old.Annotations[v1alpha1.AnnotationExpectedSeconds] != expected ||
		!old.Status.StartTime.Equal(pod.Status.StartTime) && (expected != "" || pod.Spec.ActiveDeadlineSeconds != nil)
}
