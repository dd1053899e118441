package pipeline

import (
	"fmt"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// keyLimit is the max-concurrent-runs of the runs that share a pipeline or a key: the smallest value among them.
type keyLimit struct {
	limit.Limit
	runs runValues
	// values counts the runs that have each.
	values map[int32]int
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

// applyAnnotations brings the run's two limits in line with its annotations. A run that has ended stays under its key
// for its pods that have not, and its value counts for those on a node.
func (r *Registry) applyAnnotations(run *run) {
	r.Slots.SetMax(&run.taskLimit, int(run.maxTasks.value().V))
	value := run.mostRuns()
	id, name := RunLimit(run.Namespace, run.Subject.Kind, run.pipeline, run.key.value().V, value.Set)
	if run.ended != nil && run.counts.unended == 0 {
		id = ""
	}
	if old := run.keyLimit; old != nil && old.ID != id {
		r.leaveKey(run)
	}
	if id == "" {
		return
	}
	if r.keys[id] == nil {
		r.keys[id] = &keyLimit{Limit: limit.Limit{ID: id, Name: name, PerRun: true, Last: true}, runs: runValues{}, values: map[int32]int{}}
	}
	value.Set = value.Set && (run.ended == nil || run.counts.onNodes > 0)
	if old, member := r.keys[id].runs[run]; !member || old != value {
		run.keyLimit = r.keys[id]
		run.keyLimit.runs[run] = value
		r.resize(run.keyLimit, old, value)
	}
}

func (r *Registry) leaveKey(run *run) {
	k := run.keyLimit
	r.Slots.Release(&run.Run, &k.Limit)
	old := k.runs[run]
	run.keyLimit, run.joined, run.supersededBy = nil, false, nil
	delete(k.runs, run)
	r.resumeJoining(run)
	if len(k.runs) == 0 {
		delete(r.keys, k.ID)
	}
	r.resize(k, old, annotation.Value[int32]{})
}

// resize replaces one run's value.
func (r *Registry) resize(k *keyLimit, old, value annotation.Value[int32]) {
	paused := k.values[0] > 0
	if old.Set {
		if k.values[old.V]--; k.values[old.V] == 0 {
			delete(k.values, old.V)
		}
	}
	if value.Set {
		k.values[value.V]++
	}
	r.Slots.SetMax(&k.Limit, k.maximum())
	if paused && k.values[0] == 0 {
		for run := range k.runs {
			r.considerJoining(run)
		}
	}
}

func (k *keyLimit) maximum() int {
	smallest := int32(math.MaxInt32)
	for value := range k.values {
		smallest = min(smallest, value)
	}
	return int(smallest)
}

// holdsKey reports whether the run has its slot under max-concurrent-runs for good, and grantedKey whether it has it at all.
func (run *run) holdsKey() bool { return run.Holds() && run.grantedKey() }

func (run *run) grantedKey() bool {
	return run.keyLimit != nil && slices.Contains(run.Slots(), limit.BucketKey{Limit: &run.keyLimit.Limit})
}

// predatesKey is true for a pod that was bound before a later task brought the run's limit. It must not take the slot
// for that task, whether one is free or not.
func (run *run) predatesKey(t *task) bool {
	own := t.annotations
	return t.pod.Spec.NodeName != "" && run.ended == nil && !run.holdsKey() &&
		!run.key.overruled && !run.maxRuns.overruled && !run.policy.overruled && !own.key.Set && !own.runs.Set && !own.policy.Set
}

// buckets are those that the run's annotations put on one of its pods.
func (run *run) buckets(t *task) []limit.BucketKey {
	var buckets []limit.BucketKey
	if run.keyLimit != nil && !run.predatesKey(t) {
		buckets = append(buckets, limit.BucketKey{Limit: &run.keyLimit.Limit})
	}
	if run.maxTasks.value().Set {
		buckets = append(buckets, limit.BucketKey{Limit: &run.taskLimit})
	}
	return buckets
}
