package workload

import (
	"cmp"
	"math"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

type failurePolicy struct {
	MaxRestarts int32 `json:"maxRestarts"`
	Rules       []struct {
		Action  string   `json:"action"`
		Reasons []string `json:"onJobFailureReasons"`
		Targets []string `json:"targetReplicatedJobs"`
	} `json:"rules"`
}

// restarts is how often the JobSet starts again when a replicated job fails for a reason. The first rule that matches decides.
func (p *failurePolicy) restarts(job, reason string) int {
	matches := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	for _, rule := range p.Rules {
		switch {
		case !matches(rule.Reasons, reason) || !matches(rule.Targets, job):
		case rule.Action == "FailJobSet":
			return 0
		case strings.HasSuffix(rule.Action, "AndIgnoreMaxRestarts"):
			return math.MaxInt32
		default:
			return int(p.MaxRestarts)
		}
	}
	return int(p.MaxRestarts)
}

// JobSetFailurePolicyWarning is Job.FailurePolicyWarning for a JobSet. It goes by the replicated jobs whose pods matter.
func JobSetFailurePolicyWarning(object *unstructured.Unstructured, matters func(*v1.Pod) bool) string {
	set, err := decode[jobSet](object)
	if err != nil || set.Status.TerminalState != "" {
		return ""
	}
	least := int64(math.MaxInt32)
	for _, j := range set.Spec.ReplicatedJobs {
		spec := j.Template.Spec
		if !matters(spec.pod(object)) {
			continue
		}
		// A template does not get the defaults of a Job.
		if spec.BackoffLimitPerIndex == nil {
			spec.BackoffLimit = cmp.Or(spec.BackoffLimit, new(int32(6)))
		}
		reason := batchv1.JobReasonBackoffLimitExceeded
		if spec.onEviction() == batchv1.PodFailurePolicyActionFailJob {
			reason = batchv1.JobReasonPodFailurePolicy
		} else if spec.BackoffLimitPerIndex != nil {
			reason = batchv1.JobReasonFailedIndexes
		}
		least = min(least, (int64(spec.survives())+1)*(int64(set.Spec.FailurePolicy.restarts(j.Name, reason))+1)-1)
	}
	return frailty(int(least), "give its failurePolicy a rule with the action RestartJobSetAndIgnoreMaxRestarts, or give its Jobs "+ignoreEvictions)
}
