package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Warning is something that the owner of a pod should know or, if Pod is nil, that of a run's object.
type Warning struct {
	Pod *v1.Pod
	Run subject.ID
	reason.Wait
}

// unexpanded reports whether a value has a variable of Tekton, Argo or Pipelines-as-Code in it.
func unexpanded(value string) bool {
	return strings.Contains(value, "$(") || strings.Contains(value, "{{")
}

// ineffective says how the settings fail to do what they seem to.
func (s *settings) ineffective() (found []string) {
	key := s.key.value()
	if key.Set && !s.mostRuns().Set {
		found = append(found, fmt.Sprintf("annotation %s %q sets no limit; add %s or %s",
			v1alpha1.AnnotationConcurrencyKey, key.V, v1alpha1.AnnotationMaxConcurrentRuns, v1alpha1.AnnotationConcurrencyPolicy))
	}
	if unexpanded(key.V) {
		found = append(found, fmt.Sprintf("annotation %s is %q: the variable is not expanded, so all runs with this text share one key", v1alpha1.AnnotationConcurrencyKey, key.V))
	}
	return found
}

// Review says what is wrong with the annotations that are in force for a run. named is false if it has no pipeline that
// other runs could share.
func Review(annotations map[string]string, named, hasObject bool) []string {
	var s settings
	s.fromObject(readAnnotations(annotations))
	if err := s.problem(limitAnnotations{}, named); err != nil {
		return []string{err.Error()}
	}
	found := s.ineffective()
	if policy := s.policy.value().V; cancels(policy) && !hasObject {
		found = append(found, actsAsQueue(policy, noObject))
	}
	return found
}

const noObject = "there is no PipelineRun or Workflow to cancel"

// ignoredPolicy is empty while Tekton may be about to copy a Pipeline's policy, which the pods have already, to the run.
func (run *run) ignoredPolicy() reason.Wait {
	if _, ignored := run.effectivePolicy(); ignored != "" && run.known && (run.policy.overruled || !run.plan.Pending) {
		return reason.Waitf(v1alpha1.ReasonPolicyIgnored, "%s", ignored)
	}
	return reason.Wait{}
}

// warn gives each warning of a run once.
func (r *Registry) warn(run *run) {
	if !run.known || run.ended != nil || len(run.tasks) == 0 || run.applied.problem != "" {
		return
	}
	var ineffective reason.Wait
	if found := run.ineffective(); len(found) > 0 {
		ineffective = reason.Waitf(v1alpha1.ReasonIneffectiveLimit, "%s", strings.Join(found, "; "))
	}
	for _, wait := range []reason.Wait{ineffective, run.ignoredPolicy()} {
		if wait.Reason == "" || slices.Contains(run.warned, wait.Reason) {
			continue
		}
		warning := Warning{Run: run.id(), Wait: wait}
		if run.live == nil {
			warning.Pod = byArrival(maps.Keys(run.tasks))[0].pod
		}
		run.warned, r.effects.Warnings = append(run.warned, wait.Reason), append(r.effects.Warnings, warning)
		r.changed(run, wait.Reason == v1alpha1.ReasonPolicyIgnored)
	}
}
