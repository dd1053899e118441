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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
)

// The kinds of limit object.
const (
	LimitKind        = "ConcurrencyLimit"
	ClusterLimitKind = "ClusterConcurrencyLimit"
)

// sharedLimit is a ConcurrencyLimit, or with no namespace a ClusterConcurrencyLimit.
type sharedLimit struct {
	limit.Limit
	generation       int64
	pods, namespaces labels.Selector
	groupBy          []v1alpha1.LabelKey
}

// SharedKey names the object of the limit with the given ID, if it has one.
func SharedKey(id string) (types.NamespacedName, bool) {
	parts := strings.Split(id, " ")
	if len(parts) != 4 || parts[0] != LimitKind && parts[0] != ClusterLimitKind {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: parts[1], Name: parts[2]}, true
}

// SetLimit adds or edits a limit object. A change of anything but its maximum makes it a new limit.
func (r *Registry) SetLimit(object metav1.Object, spec v1alpha1.ClusterLimitSpec, now time.Time) error {
	pods, podsErr := spec.Selector.AsSelector()
	namespaces, namespacesErr := spec.NamespaceSelector.AsSelector()
	if err := errors.Join(podsErr, namespacesErr); err != nil {
		return err
	}
	key, kind := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}, LimitKind
	if key.Namespace == "" {
		kind = ClusterLimitKind
	}
	scope := sha256.Sum256(fmt.Append(nil, pods, ";", namespaces, ";", spec.GroupBy, spec.Unit))
	id := fmt.Sprintf("%s %s %s %x", kind, key.Namespace, key.Name, scope[:4])
	old := r.shared[key]
	if old == nil || old.ID != id {
		r.shared[key] = &sharedLimit{
			Limit: limit.Limit{ID: id, Title: kind + " " + key.Name, PerRun: spec.Unit == v1alpha1.UnitRuns},
			pods:  pods, namespaces: namespaces, groupBy: spec.GroupBy,
		}
		r.rescope(key.Namespace, old, now)
	}
	r.shared[key].generation = object.GetGeneration()
	r.Slots.SetMax(&r.shared[key].Limit, int(spec.Max))
	r.effects.Limits = append(r.effects.Limits, key)
	return nil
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
			r.Slots.Release(&run.Run, func(c limit.BucketKey) bool { return c.Limit == &old.Limit })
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
	for key, l := range r.shared {
		if key.Namespace != "" && key.Namespace != t.pod.Namespace ||
			!l.pods.Matches(labels.Set(t.pod.Labels)) || !l.namespaces.Matches(r.namespaces[t.pod.Namespace]) {
			continue
		}
		buckets = append(buckets, limit.BucketKey{Limit: &l.Limit, Group: GroupOf(l.groupBy, t.pod.Labels)})
	}
	slices.SortFunc(buckets, func(a, b limit.BucketKey) int { return cmp.Compare(a.Limit.ID, b.Limit.ID) })
	return buckets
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
