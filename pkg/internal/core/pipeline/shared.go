package pipeline

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
)

// sharedLimit is a ConcurrencyLimit, or with no namespace a ClusterConcurrencyLimit.
type sharedLimit struct {
	limit.Limit
	LimitObject
}

// LimitObject is what a limit's API object says.
type LimitObject struct {
	generation       int64
	max              int32
	unit             v1alpha1.Unit
	pods, namespaces labels.Selector
	groupBy          []v1alpha1.LabelKey
}

// ReadLimit parses a limit's selectors.
func ReadLimit(spec v1alpha1.ClusterLimitSpec, generation int64) (*LimitObject, error) {
	pods, podsErr := spec.Selector.AsSelector()
	namespaces, namespacesErr := spec.NamespaceSelector.AsSelector()
	return &LimitObject{generation, spec.Max, spec.Unit, pods, namespaces, spec.GroupBy}, errors.Join(podsErr, namespacesErr)
}

// SharedKey names the object of the limit with the given ID, if it has one.
func SharedKey(id string) (types.NamespacedName, bool) {
	parts := strings.Split(id, " ")
	if len(parts) != 4 || parts[0] != v1alpha1.KindConcurrencyLimit && parts[0] != v1alpha1.KindClusterConcurrencyLimit {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: parts[1], Name: parts[2]}, true
}

// SetLimit adds or edits a limit object. A change of anything but its maximum makes it a new limit.
func (r *Registry) SetLimit(key types.NamespacedName, object LimitObject, now time.Time) {
	kind := v1alpha1.KindConcurrencyLimit
	if key.Namespace == "" {
		kind = v1alpha1.KindClusterConcurrencyLimit
	}
	scope := sha256.Sum256(fmt.Append(nil, object.pods, ";", object.namespaces, ";", object.groupBy, object.unit))
	id := fmt.Sprintf("%s %s %s %x", kind, key.Namespace, key.Name, scope[:4])
	if old := r.shared[key]; old == nil || old.ID != id {
		r.shared[key] = &sharedLimit{limit.Limit{ID: id, Name: v1alpha1.LimitReference{Kind: kind, Name: key.Name}, PerRun: object.unit == v1alpha1.UnitRuns}, object}
		r.rescope(key.Namespace, old, now)
	}
	r.shared[key].LimitObject = object
	r.Slots.SetMax(&r.shared[key].Limit, int(object.max))
	r.effects.Limits = append(r.effects.Limits, key)
}

// DeleteLimit removes a limit object.
func (r *Registry) DeleteLimit(key types.NamespacedName, now time.Time) {
	old := r.shared[key]
	delete(r.shared, key)
	r.rescope(key.Namespace, old, now)
}

// SetNamespace takes a namespace's labels; nil removes it.
func (r *Registry) SetNamespace(name string, current labels.Set, now time.Time) {
	old, known := r.namespaces[name]
	if current == nil {
		delete(r.namespaces, name)
		return
	}
	r.namespaces[name] = current
	if known && labels.Equals(old, current) {
		return
	}
	for _, l := range r.shared {
		if !l.namespaces.Empty() && (!known || l.namespaces.Matches(old) != l.namespaces.Matches(current)) {
			r.rescope(name, l, now)
		}
	}
}

// rescope works out again what limits the pods of a namespace, or of all. The runs there lose their slots of old,
// which may be nil, unless a pod takes them again.
func (r *Registry) rescope(namespace string, old *sharedLimit, now time.Time) {
	for id, run := range r.runs {
		if old != nil && (namespace == "" || id.Namespace == namespace) {
			r.Slots.Release(&run.Run, &old.Limit)
		}
	}
	for _, t := range byArrival(maps.Values(r.pods)) {
		if (namespace == "" || t.pod.Namespace == namespace) && !t.ended() {
			r.sync(t, now)
		}
	}
}

func (r *Registry) needsNamespace(name string) bool {
	if _, known := r.namespaces[name]; known {
		return false
	}
	for _, l := range r.shared {
		if !l.namespaces.Empty() {
			return true
		}
	}
	return false
}

// sharedBuckets lists the buckets of the limit objects that select a pod, in a fixed order.
func (r *Registry) sharedBuckets(t *task) []limit.BucketKey {
	var buckets []limit.BucketKey
	podLabels := labels.Set(t.pod.Labels)
	if len(r.shared) > 0 && t.run != nil && !t.place.nested {
		podLabels = Labels(t.pod, t.Task, t.run.pipeline)
	}
	for key, l := range r.shared {
		if key.Namespace != "" && key.Namespace != t.pod.Namespace || !l.namespaces.Matches(r.namespaces[t.pod.Namespace]) ||
			!l.pods.Matches(podLabels) && (t.PipelineLabel == "" || !l.pods.Matches(labels.Set(t.pod.Labels))) {
			continue
		}
		buckets = append(buckets, limit.BucketKey{Limit: &l.Limit, Group: GroupOf(l.groupBy, podLabels)})
	}
	slices.SortFunc(buckets, func(a, b limit.BucketKey) int { return cmp.Compare(a.Limit.ID, b.Limit.ID) })
	return buckets
}

// Labels are a pod's as limit objects see them: with its run's pipeline where the engine has put the run's own name.
func Labels(pod *v1.Pod, task engine.Task, pipeline string) labels.Set {
	if task.PipelineLabel == "" || pipeline == "" {
		return pod.Labels
	}
	return labels.Merge(pod.Labels, labels.Set{task.PipelineLabel: pipeline})
}

// GroupOf is the key of a pod's group in a limit.
func GroupOf(groupBy []v1alpha1.LabelKey, podLabels map[string]string) string {
	pairs := make([]string, len(groupBy))
	for i, key := range groupBy {
		pairs[i] = string(key) + "=" + podLabels[string(key)]
	}
	return strings.Join(pairs, ",")
}

// LimitStatus is the status of a limit object, if it is known.
func (r *Registry) LimitStatus(key types.NamespacedName) (v1alpha1.LimitStatus, bool) {
	l := r.shared[key]
	if l == nil {
		return v1alpha1.LimitStatus{}, false
	}
	status := r.Slots.Status(&l.Limit)
	status.ObservedGeneration = l.generation
	return status, true
}
