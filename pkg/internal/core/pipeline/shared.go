package pipeline

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
)

// sharedLimit is a ConcurrencyLimit, or with no namespace a ClusterConcurrencyLimit.
type sharedLimit struct {
	limit.Limit
	LimitObject
	// scope is its namespace, or empty, and terms are those that it is under in the index.
	scope string
	terms []term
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
		r.replace(key, &sharedLimit{
			Limit:       limit.Limit{ID: id, Name: v1alpha1.LimitReference{Kind: kind, Name: key.Name}, PerRun: object.unit == v1alpha1.UnitRuns},
			LimitObject: object, scope: key.Namespace,
		}, now)
	}
	r.shared[key].LimitObject = object
	r.Slots.SetMax(&r.shared[key].Limit, int(object.max))
	r.effects.Limits = append(r.effects.Limits, key)
}

// DeleteLimit removes a limit object.
func (r *Registry) DeleteLimit(key types.NamespacedName, now time.Time) { r.replace(key, nil, now) }

// replace puts a limit, or with nil none, in the place of the one that has a key.
func (r *Registry) replace(key types.NamespacedName, next *sharedLimit, now time.Time) {
	var changed []*sharedLimit
	if old := r.shared[key]; old != nil {
		delete(r.shared, key)
		r.index.remove(old)
		r.byNamespace.Delete(old)
		r.takeBack(key.Namespace, old)
		changed = append(changed, old)
	}
	if next != nil {
		r.shared[key], changed = next, append(changed, next)
		if r.index.add(next); !next.namespaces.Empty() {
			r.byNamespace.Insert(next)
		}
	}
	r.rescope(key.Namespace, now, func(t *task) bool {
		_, known := r.namespaces[t.pod.Namespace]
		podLabels := t.labels()
		// A pod waits for the labels of its namespace while any limit selects by those.
		return slices.ContainsFunc(changed, func(l *sharedLimit) bool { return !known && !l.namespaces.Empty() || r.selects(l, t, podLabels) })
	})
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
	var changed []*sharedLimit
	for l := range r.byNamespace {
		if !known || l.namespaces.Matches(old) != l.namespaces.Matches(current) {
			changed = append(changed, l)
		}
	}
	if len(changed) > 0 {
		r.takeBack(name, changed...)
		r.rescope(name, now, func(*task) bool { return true })
	}
}

// takeBack has the runs of a namespace, or of all, lose their slots of some limits, unless a pod takes them again.
func (r *Registry) takeBack(namespace string, limits ...*sharedLimit) {
	gone := sets.New[*limit.Limit]()
	for _, l := range limits {
		gone.Insert(&l.Limit)
	}
	for id, run := range r.runs {
		if namespace != "" && id.Namespace != namespace {
			continue
		}
		for _, slot := range slices.Clone(run.Slots()) {
			if gone.Has(slot.Limit) {
				r.Slots.Release(&run.Run, slot.Limit)
			}
		}
	}
}

// rescope works out again what limits the pods of a namespace, or of all, that pass a test.
func (r *Registry) rescope(namespace string, now time.Time, test func(*task) bool) {
	var concerned []*task
	for _, t := range r.pods {
		if (namespace == "" || t.pod.Namespace == namespace) && test(t) && !t.ended() {
			concerned = append(concerned, t)
		}
	}
	for _, t := range byArrival(slices.Values(concerned)) {
		r.sync(t, now)
	}
}

func (r *Registry) needsNamespace(name string) bool {
	_, known := r.namespaces[name]
	return !known && len(r.byNamespace) > 0
}

// labels are the task's as limit objects see them.
func (t *task) labels() labels.Set {
	if t.run == nil || t.place.nested {
		return t.pod.Labels
	}
	return Labels(t.pod, t.Task, t.run.pipeline)
}

// selects takes a pod in the limit's scope, with its labels. Those that the engine wrote count as well.
func (r *Registry) selects(l *sharedLimit, t *task, podLabels labels.Set) bool {
	return (l.pods.Matches(podLabels) || t.PipelineLabel != "" && l.pods.Matches(labels.Set(t.pod.Labels))) && l.namespaces.Matches(r.namespaces[t.pod.Namespace])
}

// sharedBuckets lists the buckets of the limit objects that select a pod, in a fixed order.
func (r *Registry) sharedBuckets(t *task) (buckets []limit.BucketKey) {
	if len(r.shared) == 0 {
		return nil
	}
	podLabels, namespace := t.labels(), t.pod.Namespace
	candidates := r.index.candidates(namespace, r.namespaces[namespace], podLabels)
	if key := t.PipelineLabel; key != "" {
		candidates = append(candidates, r.index.candidates(namespace, nil, labels.Set{key: t.pod.Labels[key]})...)
	}
	slices.SortFunc(candidates, func(a, b *sharedLimit) int { return cmp.Compare(a.ID, b.ID) })
	for _, l := range slices.Compact(candidates) {
		if r.selects(l, t, podLabels) {
			buckets = append(buckets, limit.BucketKey{Limit: &l.Limit, Group: GroupOf(l.groupBy, podLabels)})
		}
	}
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
