package pipeline

import (
	"cmp"
	"fmt"
	"math"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// limitAnnotations are the limit annotations of one pod or run object.
type limitAnnotations struct {
	tasks, runs parsed[int32]
	key         parsed[string]
	exempt      parsed[bool]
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
		tasks:  parsedOf(annotation.Count(annotations, v1alpha1.AnnotationMaxParallelTasks)),
		runs:   parsedOf(annotation.Count(annotations, v1alpha1.AnnotationMaxConcurrentRuns)),
		key:    parsedOf(annotation.Name(annotations, v1alpha1.AnnotationConcurrencyKey)),
		exempt: parsedOf(annotation.Flag(annotations, v1alpha1.AnnotationExempt)),
	}
}

func (w limitAnnotations) any() bool {
	return w.tasks.present() || w.runs.present() || w.key.present() || w.exempt.err != nil
}

// setting is one annotation's value for a run. The run's object wins over the copies on its pods, of which the
// newest readable one stands.
type setting[T comparable] struct {
	object parsed[T]
	// overruled is true once the object has had a value. If that is removed, the copies are stale.
	overruled bool
	copied    annotation.Value[T]
	from      limit.Arrival
}

func (s *setting[T]) fromObject(w parsed[T]) {
	s.object, s.overruled = w, s.overruled || w.present()
}

func (s *setting[T]) fromPod(w parsed[T], arrival limit.Arrival) {
	if order := arrival.Compare(s.from); w.Set && (order >= 0 || !s.copied.Set) || order == 0 && w.err == nil {
		s.copied, s.from = w.Value, arrival
	}
}

func (s *setting[T]) value() annotation.Value[T] {
	if s.overruled {
		return s.object.Value
	}
	return s.copied
}

// problem is the error that blocks a pod with the given copy.
func (s *setting[T]) problem(own parsed[T]) error {
	if s.overruled {
		return s.object.err
	}
	return own.err
}

// keyLimit is the max-concurrent-runs of the runs that share a pipeline or a key: the smallest value among them.
type keyLimit struct {
	limit.Limit
	values runValues
}

type runValues map[*run]annotation.Value[int32]

// RunLimit names the max-concurrent-runs that a run counts against, or is empty. key is its concurrency-key, and
// hasMax says whether it has the annotation itself.
func RunLimit(namespace, kind, pipeline, key string, hasMax bool) (id string, name v1alpha1.LimitReference) {
	switch {
	case key != "":
		return namespace + "/key/" + key, v1alpha1.LimitReference{Kind: v1alpha1.KindMaxConcurrentRuns, Name: fmt.Sprintf("key %q", key)}
	case hasMax && pipeline != "":
		return namespace + "/" + kind + "/" + pipeline, v1alpha1.LimitReference{Kind: v1alpha1.KindMaxConcurrentRuns, Name: "pipeline " + pipeline}
	default:
		return "", name
	}
}

// applyAnnotations brings the run's two limits in line with its annotations.
func (r *Registry) applyAnnotations(run *run) {
	r.Slots.SetMax(&run.taskLimit, int(run.maxTasks.value().V))
	id, name := RunLimit(run.Namespace, run.Subject.Kind, run.pipeline, run.key.value().V, run.maxRuns.value().Set)
	if old := run.keyLimit; old != nil && old.ID != id {
		r.leaveKey(run)
	}
	if id == "" {
		return
	}
	if r.keys[id] == nil {
		r.keys[id] = &keyLimit{Limit: limit.Limit{ID: id, Name: name, PerRun: true}, values: runValues{}}
		r.resize(r.keys[id])
	}
	run.keyLimit = r.keys[id]
	value := run.maxRuns.value()
	if run.ended != nil {
		value = annotation.Value[int32]{}
	}
	old := run.keyLimit.values[run]
	run.keyLimit.values[run] = value
	if old != value {
		r.resize(run.keyLimit)
	}
}

func (r *Registry) leaveKey(run *run) {
	k := run.keyLimit
	r.Slots.Release(&run.Run, &k.Limit)
	old := k.values[run]
	run.keyLimit = nil
	delete(k.values, run)
	if len(k.values) == 0 {
		delete(r.keys, k.ID)
	}
	if old.Set {
		r.resize(k)
	}
}

func (r *Registry) resize(k *keyLimit) {
	smallest := int32(math.MaxInt32)
	for _, value := range k.values {
		if value.Set {
			smallest = min(smallest, value.V)
		}
	}
	r.Slots.SetMax(&k.Limit, int(smallest))
}

// buckets are those that the run's annotations put on each of its pods.
func (run *run) buckets() []limit.BucketKey {
	var buckets []limit.BucketKey
	if run.keyLimit != nil {
		buckets = append(buckets, limit.BucketKey{Limit: &run.keyLimit.Limit})
	}
	if run.maxTasks.value().Set {
		buckets = append(buckets, limit.BucketKey{Limit: &run.taskLimit})
	}
	return buckets
}

// problemFor is the unreadable annotation that blocks a task, if there is one.
func (run *run) problemFor(t *task) error {
	if t.annotations.exempt.present() && (t.annotations.exempt.V || t.annotations.exempt.err != nil) {
		return t.annotations.exempt.err
	}
	return run.problem(t.annotations)
}

func (run *run) problem(own limitAnnotations) error {
	if err := cmp.Or(run.maxTasks.problem(own.tasks), run.maxRuns.problem(own.runs), run.key.problem(own.key)); err != nil {
		return err
	}
	if run.maxRuns.value().Set && run.keyLimit == nil {
		return fmt.Errorf("annotation %s needs a pipeline to count by: add the label %s or the annotation %s",
			v1alpha1.AnnotationMaxConcurrentRuns, v1alpha1.LabelPipeline, v1alpha1.AnnotationConcurrencyKey)
	}
	return nil
}
