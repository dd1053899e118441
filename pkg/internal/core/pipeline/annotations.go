package pipeline

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// limitAnnotations are the limit annotations of one pod or run object.
type limitAnnotations struct {
	tasks, runs parsed[int32]
	key         parsed[string]
	policy      parsed[v1alpha1.ConcurrencyPolicy]
	exempt      parsed[bool]
	// expected sets no limit, but holds its pod if it cannot be read, like the others.
	expected parsed[time.Duration]
}

// parsed is one annotation. err is set if it is there and cannot be read.
type parsed[T comparable] struct {
	annotation.Value[T]
	err error
}

func parsedOf[T comparable](value annotation.Value[T], err error) parsed[T] {
	return parsed[T]{value, err}
}

func (w parsed[T]) present() bool { return w.Set || w.err != nil }

func readAnnotations(annotations map[string]string) limitAnnotations {
	return limitAnnotations{
		tasks:    parsedOf(annotation.Count(annotations, v1alpha1.AnnotationMaxParallelTasks)),
		runs:     parsedOf(annotation.Count(annotations, v1alpha1.AnnotationMaxConcurrentRuns)),
		key:      parsedOf(annotation.Name(annotations, v1alpha1.AnnotationConcurrencyKey)),
		policy:   parsedOf(annotation.Policy(annotations, v1alpha1.AnnotationConcurrencyPolicy)),
		exempt:   parsedOf(annotation.Flag(annotations, v1alpha1.AnnotationExempt)),
		expected: parsedOf(annotation.Expected(annotations)),
	}
}

func (w limitAnnotations) any() bool {
	return w.tasks.present() || w.runs.present() || w.key.present() || w.policy.present() || w.exempt.err != nil
}

// setting is one annotation's value for a run. The run's object wins over its templates, and those over the copies on
// its pods, of which the newest readable one stands.
type setting[T comparable] struct {
	// live is the object's or the templates', if overruled is true. Once the object has had a value, removing it leaves
	// none: the others are stale.
	live           parsed[T]
	overruled, own bool
	copied         annotation.Value[T]
	from           limit.Arrival
}

func (s *setting[T]) fromObject(w parsed[T]) {
	if s.own = s.own || w.present(); s.own {
		s.live, s.overruled = w, true
	}
}

func (s *setting[T]) fromTemplates(w parsed[T]) {
	if !s.own && w.present() {
		s.live, s.overruled = w, true
	}
}

func (s *setting[T]) fromPod(w parsed[T], arrival limit.Arrival) {
	if order := arrival.Compare(s.from); w.Set && (order >= 0 || !s.copied.Set) || order == 0 && w.err == nil {
		s.copied, s.from = w.Value, arrival
	}
}

func (s *setting[T]) value() annotation.Value[T] {
	if s.overruled {
		return s.live.Value
	}
	return s.copied
}

// problem is the error that blocks a pod with the given copy.
func (s *setting[T]) problem(own parsed[T]) error {
	if s.overruled {
		return s.live.err
	}
	return own.err
}

// settings are a run's annotations.
type settings struct {
	maxTasks, maxRuns setting[int32]
	key               setting[string]
	policy            setting[v1alpha1.ConcurrencyPolicy]
}

func (s *settings) fromObject(w limitAnnotations) {
	s.maxTasks.fromObject(w.tasks)
	s.maxRuns.fromObject(w.runs)
	s.key.fromObject(w.key)
	s.policy.fromObject(w.policy)
}

func (s *settings) fromTemplates(w limitAnnotations) {
	s.maxTasks.fromTemplates(w.tasks)
	s.maxRuns.fromTemplates(w.runs)
	s.key.fromTemplates(w.key)
	s.policy.fromTemplates(w.policy)
}

func (s *settings) fromPod(w limitAnnotations, arrival limit.Arrival) {
	s.maxTasks.fromPod(w.tasks, arrival)
	s.maxRuns.fromPod(w.runs, arrival)
	s.key.fromPod(w.key, arrival)
	s.policy.fromPod(w.policy, arrival)
}

// fromRecord takes values that stand in for those of pods that were pruned. Any pod's own replaces them.
func (s *settings) fromRecord(stored *v1alpha1.RunStatus) {
	implied := stored.ConcurrencyPolicy != "" && ptr.Deref(stored.MaxConcurrentRuns, 0) == 1
	s.maxTasks.copied = annotation.Value[int32]{V: ptr.Deref(stored.MaxParallelTasks, 0), Set: stored.MaxParallelTasks != nil}
	s.maxRuns.copied = annotation.Value[int32]{V: ptr.Deref(stored.MaxConcurrentRuns, 0), Set: stored.MaxConcurrentRuns != nil && !implied}
	s.key.copied = annotation.Value[string]{V: stored.ConcurrencyKey, Set: stored.ConcurrencyKey != ""}
	s.policy.copied = annotation.Value[v1alpha1.ConcurrencyPolicy]{V: stored.ConcurrencyPolicy, Set: stored.ConcurrencyPolicy != ""}
}

// mostRuns is max-concurrent-runs, which a policy implies.
func (s *settings) mostRuns() annotation.Value[int32] {
	if value := s.maxRuns.value(); value.Set || !s.policy.value().Set {
		return value
	}
	return annotation.Value[int32]{V: 1, Set: true}
}

// problem is the error that blocks a pod with the given copies. named is false if the run has no pipeline to share.
func (s *settings) problem(own limitAnnotations, named bool) error {
	if err := cmp.Or(s.maxTasks.problem(own.tasks), s.maxRuns.problem(own.runs), s.key.problem(own.key), s.policy.problem(own.policy)); err != nil {
		return err
	}
	if !s.mostRuns().Set || s.key.value().Set || named {
		return nil
	}
	key := v1alpha1.AnnotationMaxConcurrentRuns
	if !s.maxRuns.value().Set {
		key = v1alpha1.AnnotationConcurrencyPolicy
	}
	return fmt.Errorf("annotation %s needs a pipeline to count by: add the label %s to the pods or the annotation %s, or give an inline pipeline's run a generateName",
		key, v1alpha1.LabelPipeline, v1alpha1.AnnotationConcurrencyKey)
}

// problemFor is the unreadable annotation that blocks a task, if there is one.
func (run *run) problemFor(t *task) error {
	if t.annotations.exempt.present() && (t.annotations.exempt.V || t.annotations.exempt.err != nil) {
		return t.annotations.exempt.err
	}
	return run.problem(t.annotations, run.hasPipeline())
}
