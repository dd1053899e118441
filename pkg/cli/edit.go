package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine/argo"
	"github.com/muster-scheduler/muster/pkg/engine/tekton"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// recordChange is what pause, resume or promote has written in a record.
type recordChange struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Active    bool   `json:"active"`
	Evict     bool   `json:"evict,omitempty"`
	Promotion int64  `json:"promotion,omitempty"`
}

// editing makes a command that patches a record's spec with what edit returns.
func (e *env) editing(verb, short string, edit func(*target) (string, error)) *cobra.Command {
	return e.command(&cobra.Command{Use: verb + " [KIND/]NAME", Short: short, Args: cobra.RangeArgs(1, 2)}, func(args []string) error {
		s, err := e.find(args)
		if err != nil {
			return err
		}
		if s.record == nil {
			return fmt.Errorf("%s is in no gang or run that has a RunRecord", s)
		}
		spec, err := edit(s)
		if err != nil {
			return err
		}
		record, err := e.RunRecords(s.namespace).Patch(e.ctx, s.record.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec": %s}`, spec), metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict})
		if err != nil {
			return err
		}
		subject := nameOf(record)
		if done, err := structured(&e.printer, recordChange{s.namespace, subject.Kind, subject.Name, record.IsActive(), record.Spec.Evict, record.Spec.Promotion}); done {
			return err
		}
		_, err = fmt.Fprintln(e.out, plain(subject.String()), map[bool]string{true: "unchanged", false: verb + "d"}[record.Generation == s.record.Generation])
		return err
	})
}

func pauseCommand(e *env) *cobra.Command {
	var evict bool
	cmd := e.editing("pause", "Park a gang or run, so that no further pod of it starts", func(s *target) (string, error) {
		switch {
		case s.record.Status.Phase == v1alpha1.PhaseFinished:
			return "", fmt.Errorf("%s has finished", nameOf(s.record))
		case !evict && s.record.IsActive():
			return `{"active": false, "evict": null}`, nil
		case !evict:
			return `{}`, nil
		case !s.evictable():
			return "", fmt.Errorf("--evict is for gangs outside pipelines: the engine of %s would take a deleted pod for a failed task", nameOf(s.record))
		}
		e.warnOfLosses(s)
		return `{"active": false, "evict": true}`, nil
	})
	cmd.Flags().BoolVar(&evict, "evict", false, "Also evict the gang's pods, so that it gives its room back until it is resumed")
	return cmd
}

// evictable is true for a gang none of whose pods is a task of Tekton or Argo.
func (s *target) evictable() bool {
	return s.record != nil && s.record.Status.Gang != nil && !slices.ContainsFunc(s.members(nameOf(s.record)), func(pod *v1.Pod) bool {
		_, kind := pipeline.Identify(engines, pod)
		return kind == tekton.Adapter{}.Kind() || kind == argo.Adapter{}.Kind()
	})
}

// warnOfLosses says what of a gang an eviction ends for good.
func (e *env) warnOfLosses(s *target) {
	members := matching(s.members(nameOf(s.record)), takesRoom)
	if i := slices.IndexFunc(members, func(pod *v1.Pod) bool { return podstate.Owner(pod) == "" }); i >= 0 {
		e.warn("pod " + members[i].Name + " has no controller, so you must create it again")
	}
	for _, owner := range podstate.Controllers(members) {
		if job := e.job(s.namespace, owner); job != nil && job.FailurePolicyWarning() != "" {
			e.warn("Job " + owner.Name + ": " + job.FailurePolicyWarning())
		}
	}
	for _, jobSet := range sets.List(workload.JobSetNames(members)) {
		for _, object := range e.workloadsNamed(workload.KindJobSet, s.namespace, jobSet) {
			if warning := workload.JobSetFailurePolicyWarning(object, e.isOurMember); warning != "" {
				e.warn("JobSet " + jobSet + ": " + warning)
			}
		}
	}
}

func (e *env) isOurMember(pod *v1.Pod) bool {
	return gangOf(pod).Name != "" && slices.Contains(e.profiles, pod.Spec.SchedulerName)
}

// job is nil for an owner that is no Job, or that the user may not see.
func (e *env) job(namespace string, owner metav1.OwnerReference) *workload.Job {
	for _, object := range e.workloadsNamed(workload.KindJob, namespace, owner.Name) {
		if job, _, err := workload.ReadJob(object); err == nil && object.GetUID() == owner.UID {
			return &job
		}
	}
	return nil
}

func resumeCommand(e *env) *cobra.Command {
	return e.editing("resume", "Resume a parked gang or run, and reset its count of requeues", func(s *target) (string, error) {
		if s.record.IsActive() {
			return `{}`, nil
		}
		return `{"active": true, "evict": null}`, nil
	})
}

func promoteCommand(e *env) *cobra.Command {
	return e.editing("promote", "Put a waiting gang or run first among those of its priority", func(s *target) (string, error) {
		// The admission policy is what enforces this, but a cluster may lack it.
		if allowed, err := e.May(e.ctx, "promote", client.RunRecords, metav1.NamespaceAll); !allowed {
			return "", cmp.Or(err, errors.New("promoting is forbidden: only an administrator may, or a viewer who also has the ClusterRole muster-promoter"))
		}
		queue, _, err := e.wholeQueue(s.namespace)
		if err != nil {
			return "", err
		}
		if !slices.ContainsFunc(queue, func(entry queueEntry) bool { return entry.uid == s.record.UID }) {
			return "", fmt.Errorf("%s does not wait", nameOf(s.record))
		}
		promotion := e.now.UnixMilli()
		for _, entry := range queue {
			promotion = max(promotion, entry.Promotion+1)
		}
		return fmt.Sprintf(`{"promotion": %d}`, promotion), nil
	})
}
