package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
)

type jobSpec struct {
	Parallelism           *int32                       `json:"parallelism"`
	Completions           *int32                       `json:"completions"`
	ActiveDeadlineSeconds *int64                       `json:"activeDeadlineSeconds"`
	BackoffLimit          *int32                       `json:"backoffLimit"`
	BackoffLimitPerIndex  *int32                       `json:"backoffLimitPerIndex"`
	PodFailurePolicy      batchv1.PodFailurePolicy     `json:"podFailurePolicy"`
	Suspend               bool                         `json:"suspend"`
	PodReplacementPolicy  batchv1.PodReplacementPolicy `json:"podReplacementPolicy"`
	Template              struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			SchedulerName string `json:"schedulerName"`
		} `json:"spec"`
	} `json:"template"`
}

// width is how many pods the Job has at first.
func (s *jobSpec) width() int {
	return int(min(ptr.Deref(s.Parallelism, 1), ptr.Deref(s.Completions, math.MaxInt32)))
}

// pod is like those that a Job of the object makes, with only its metadata and its scheduler.
func (s *jobSpec) pod(object *unstructured.Unstructured) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: s.Template.Metadata, Spec: v1.PodSpec{SchedulerName: s.Template.Spec.SchedulerName}}
	pod.Namespace, pod.OwnerReferences = object.GetNamespace(), []metav1.OwnerReference{{Kind: KindJob, Name: object.GetName(), Controller: new(true)}}
	return pod
}

// onEviction goes by the first rule that an evicted pod could match, as the Job controller does.
func (s *jobSpec) onEviction() batchv1.PodFailurePolicyAction {
	isDisruption := func(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return pattern.Type == v1.DisruptionTarget && pattern.Status != v1.ConditionFalse
	}
	const sigkill, sigterm = 137, 143
	for _, rule := range s.PodFailurePolicy.Rules {
		disrupted, codes := slices.ContainsFunc(rule.OnPodConditions, isDisruption), rule.OnExitCodes
		matches := func(code int32) bool {
			return codes != nil && slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		}
		if disrupted || rule.Action != batchv1.PodFailurePolicyActionIgnore && (matches(sigkill) || matches(sigterm)) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// survives is how many evictions of all its pods the Job takes without failing.
func (s *jobSpec) survives() int {
	switch s.onEviction() {
	case batchv1.PodFailurePolicyActionIgnore:
		return math.MaxInt32
	case batchv1.PodFailurePolicyActionCount:
		return min(int(ptr.Deref(s.BackoffLimit, math.MaxInt32))/max(1, s.width()), int(ptr.Deref(s.BackoffLimitPerIndex, math.MaxInt32)))
	default:
		return 0
	}
}

type job struct {
	Spec   jobSpec `json:"spec"`
	Status struct {
		Succeeded     int32                  `json:"succeeded"`
		StartTime     *metav1.Time           `json:"startTime"`
		FailedIndexes string                 `json:"failedIndexes"`
		Conditions    []batchv1.JobCondition `json:"conditions"`
	} `json:"status"`
}

// Job is what a Job says of the pods that it still needs.
type Job struct {
	// OwnerKind is that of its controller, if it has one.
	Name, OwnerKind string
	// Created is in Unix seconds.
	Created int64
	// Deadline is when its pods are stopped, in Unix seconds, or 0.
	Deadline int64
	// Completions is negative for a Job whose first success ends it.
	Parallelism, Completions, Succeeded, FailedIndexes int
	// Complete and Failed are true once that outcome is certain. Suspended is true for a Job that is scaled to 0, too.
	Complete, Failed, Suspended bool
	// CountsDeleted is true when a pod that exits with 0 on its deletion has succeeded, and is not replaced.
	CountsDeleted bool
	// Survives is how many evictions of all its pods it takes without failing.
	Survives int
}

// Needs is how many pods the Job may have at once from now on, if at least so many have succeeded.
func (j Job) Needs(succeeded int) int {
	switch succeeded = max(succeeded, j.Succeeded); {
	case j.Complete || j.Failed:
		return 0
	case j.Completions < 0:
		return max(0, j.Parallelism-succeeded)
	default:
		return max(0, min(j.Parallelism, j.Completions-j.FailedIndexes-succeeded))
	}
}

// FailurePolicyWarning says what evictions would do to an unfinished Job that takes fewer than ten. It is empty for any
// other, and for one of a JobSet, which may make up for it.
func (j Job) FailurePolicyWarning() string {
	switch {
	case j.Complete || j.Failed || j.OwnerKind == KindJobSet:
		return ""
	case j.OwnerKind == "MPIJob":
		return frailty(j.Survives, "raise runPolicy.backoffLimit in its MPIJob")
	default:
		return frailty(j.Survives, "give it "+ignoreEvictions)
	}
}

const ignoreEvictions = "restartPolicy: Never and a podFailurePolicy whose first rule ignores DisruptionTarget"

// frailty is the warning for a workload that survives so many evictions, or empty if those are enough.
func frailty(survives int, remedy string) string {
	const enough = 10
	if survives >= enough {
		return ""
	}
	when := "the first time that its gang is preempted or evicted"
	if survives > 0 {
		when = fmt.Sprintf("once its gang has been preempted or evicted %d times", survives+1)
	}
	return "it counts evicted pods as failures, and fails for good " + when + "; " + remedy
}

// ReadJob also returns a pod like those that the Job makes, with only its metadata and its scheduler.
func ReadJob(object *unstructured.Unstructured) (Job, *v1.Pod, error) {
	j, err := decode[job](object)
	has := func(kinds ...batchv1.JobConditionType) bool {
		return slices.ContainsFunc(j.Status.Conditions, func(c batchv1.JobCondition) bool {
			return c.Status == v1.ConditionTrue && slices.Contains(kinds, c.Type)
		})
	}
	var deadline int64
	if seconds := ptr.Deref(j.Spec.ActiveDeadlineSeconds, math.MaxInt32); seconds < math.MaxInt32 && j.Status.StartTime != nil && !j.Spec.Suspend {
		deadline = j.Status.StartTime.Unix() + seconds
	}
	return Job{
		Deadline: deadline, Name: object.GetName(), Created: max(0, object.GetCreationTimestamp().Unix()), Parallelism: int(ptr.Deref(j.Spec.Parallelism, 1)), Completions: int(ptr.Deref(j.Spec.Completions, -1)),
		Succeeded: int(j.Status.Succeeded), FailedIndexes: countIndexes(j.Status.FailedIndexes),
		Complete: has(batchv1.JobComplete, batchv1.JobSuccessCriteriaMet), Failed: has(batchv1.JobFailed, batchv1.JobFailureTarget),
		Suspended: j.Spec.Suspend || ptr.Deref(j.Spec.Parallelism, 1) == 0, CountsDeleted: j.Spec.PodReplacementPolicy == batchv1.Failed,
		Survives: j.Spec.survives(), OwnerKind: ptr.Deref(metav1.GetControllerOfNoCopy(object), metav1.OwnerReference{}).Kind,
	}, j.Spec.pod(object), err
}

func sizeJob(object *unstructured.Unstructured) (Gang, error) {
	j, err := decode[job](object)
	return Gang{UID: object.GetUID(), Size: max(1, j.Spec.width())}, err
}

// countIndexes counts a list such as "1,3-5".
func countIndexes(list string) int {
	count := 0
	for interval := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(interval, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if firstErr == nil && lastErr == nil {
			count += last - first + 1
		}
	}
	return count
}
