package pipeline

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// ObjectKey names a run's API object.
type ObjectKey struct {
	Kind, Namespace, Name string
}

// Object is what a run's API object says.
type Object struct {
	engine.Run
	UID types.UID
	// Created is in Unix seconds.
	Created     int64
	Annotations map[string]string
}

// ReadObject keeps what matters of a run's object, which can be megabytes. One that is being deleted has ended.
func ReadObject(reader engine.RunReader, full *unstructured.Unstructured) *Object {
	o := &Object{Run: reader.Run(full), UID: full.GetUID(), Created: full.GetCreationTimestamp().Unix(), Annotations: annotation.Ours(full.GetAnnotations())}
	if full.GetDeletionTimestamp() != nil && !o.Ended {
		o.Ended, o.Failed = true, true
	}
	return o
}

// object is a name that a run's object has, or that something looks for.
type object struct {
	// live is nil while the object is not known to exist.
	live *Object
	// absent holds the UIDs that are known not to exist under this name, and asked those being looked up.
	absent, asked sets.Set[types.UID]
	// tasks and runs are what must hear of a change.
	tasks sets.Set[*task]
	runs  sets.Set[*run]
}

func (r *Registry) object(key ObjectKey) *object {
	if r.objects[key] == nil {
		r.objects[key] = &object{absent: sets.New[types.UID](), asked: sets.New[types.UID](), tasks: sets.New[*task](), runs: sets.New[*run]()}
	}
	return r.objects[key]
}

func (r *Registry) dropIfUnused(key ObjectKey) {
	if o := r.objects[key]; o != nil && o.live == nil && len(o.tasks)+len(o.runs) == 0 {
		delete(r.objects, key)
	}
}

// find returns a run's object, or nil. settled is false while it may exist and not have been seen; if ask is true,
// a lookup is then started.
func (r *Registry) find(key ObjectKey, uid types.UID, ask bool) (live *Object, settled bool) {
	o := r.object(key)
	if o.live != nil && (uid == "" || uid == o.live.UID) {
		return o.live, true
	}
	if ask && !o.absent.Has(uid) && !o.asked.Has(uid) {
		o.asked.Insert(uid)
		r.effects.Lookup = append(r.effects.Lookup, key.Kind)
	}
	return nil, o.absent.Has(uid)
}

// SetObject adds or updates a run's object.
func (r *Registry) SetObject(key ObjectKey, live *Object, now time.Time) {
	o := r.object(key)
	if old := o.live; old != nil && old.Run == live.Run && old.UID == live.UID && maps.Equal(old.Annotations, live.Annotations) {
		return
	}
	o.live = live
	o.absent.Delete("", live.UID)
	o.asked.Delete("", live.UID)
	r.objectChanged(key, now)
}

// DeleteObject removes a run's object.
func (r *Registry) DeleteObject(key ObjectKey, now time.Time) {
	if o := r.objects[key]; o != nil && o.live != nil {
		o.absent.Insert("", o.live.UID)
		o.live = nil
		r.objectChanged(key, now)
	}
}

// ObjectAbsent says that a live read, begun after Questions, did not find a UID.
func (r *Registry) ObjectAbsent(key ObjectKey, uid types.UID, now time.Time) {
	if o := r.objects[key]; o != nil && o.asked.Has(uid) {
		o.asked.Delete(uid)
		o.absent.Insert(uid)
		r.objectChanged(key, now)
	}
}

func (r *Registry) objectChanged(key ObjectKey, now time.Time) {
	o := r.objects[key]
	tasks := byArrival(maps.Keys(o.tasks))
	for _, run := range slices.SortedFunc(maps.Keys(o.runs), func(a, b *run) int { return a.Compare(&b.Run) }) {
		r.settle(run, now)
	}
	for _, t := range tasks {
		r.sync(t, now)
	}
	r.dropIfUnused(key)
}

func (r *Registry) hasObjects(kind string) bool {
	return slices.ContainsFunc(r.config.Engines, func(adapter engine.Adapter) bool {
		_, reads := adapter.(engine.RunReader)
		return reads && adapter.Kind() == kind
	})
}

// Place is where a key on the object is in force.
func (o *Object) Place() annotation.Place {
	if o.Propagates {
		return annotation.OnRun | annotation.OnPod
	}
	return annotation.OnRun
}
