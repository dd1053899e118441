package handlers

import (
	"context"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
)

// runWatch watches one engine's run objects, from when its CRD is found to be installed.
type runWatch struct {
	engine.RunReader
	// started is true once the informer runs. If the CRD is removed, it waits for it to return.
	started bool
}

// runObject is all that is kept of a run's object, which can be megabytes.
type runObject struct {
	metav1.PartialObjectMetadata
	object *pipeline.Object
}

// watchRuns starts the engine's informer if its CRD is installed, and reports whether it runs.
func (f *Handlers) watchRuns(ctx context.Context, w *runWatch) (bool, error) {
	if w.started {
		return true, nil
	}
	if listable, err := f.listable(ctx, w.Resource()); !listable {
		return false, err
	}
	informer := f.Client.NewDynamicInformer(w.Resource())
	utilruntime.Must(informer.SetTransform(func(obj any) (any, error) {
		if full, ok := obj.(*unstructured.Unstructured); ok {
			return f.condense(w, full), nil
		}
		return obj, nil
	}))
	w.started = true
	key := func(o *runObject) pipeline.ObjectKey {
		return pipeline.ObjectKey{Kind: w.Kind(), Namespace: o.Namespace, Name: o.Name}
	}
	// The first list is in no order. Applied as one step, it lets the runs that wait for it keep theirs.
	first := &batch{desk: f.desk}
	defer first.flush()
	return true, client.Run(ctx, informer, func(o *runObject) {
		if !o.object.Ended {
			f.warnOfUnknownKeys(o, &o.PartialObjectMetadata)
		}
		first.do(func(s *admitter.State, now time.Time) { s.Runs.SetObject(key(o), o.object, now) })
	}, func(o *runObject) {
		first.do(func(s *admitter.State, now time.Time) { s.Runs.DeleteObject(key(o), now) })
	})
}

// condense reads a run's object. It builds the graph outside the desk's lock, and only when it is new.
func (f *Handlers) condense(w *runWatch, full *unstructured.Unstructured) *runObject {
	annotations := full.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.Prefix) })
	object := &pipeline.Object{Run: w.Run(full), UID: full.GetUID(), Annotations: annotations}
	if full.GetDeletionTimestamp() != nil && !object.Ended {
		object.Ended, object.Failed = true, true
	}
	if !object.Ended {
		key := pipeline.ObjectKey{Kind: w.Kind(), Namespace: full.GetNamespace(), Name: full.GetName()}
		f.desk.Read(func(s *admitter.State, _ time.Time) { object.Plan = s.Runs.KnownPlan(key, object) })
		if object.Plan == nil {
			object.Plan = pipeline.NewPlan(w.Plan(full))
		}
	}
	return &runObject{object: object, PartialObjectMetadata: metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: full.GetAPIVersion(), Kind: full.GetKind()},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: full.GetNamespace(), Name: full.GetName(), UID: full.GetUID(), ResourceVersion: full.GetResourceVersion(), Annotations: annotations,
		},
	}}
}

// Lookup settles whether the objects of a kind exist that pods named before any watch showed them.
func (f *Handlers) Lookup(kind string) { f.lookups.Add(kind) }

// lookup answers all open questions as one step, so that no run overtakes another by a quicker answer.
func (f *Handlers) lookup(ctx context.Context, kind string) error {
	var asked map[pipeline.ObjectKey][]types.UID
	f.desk.Read(func(s *admitter.State, _ time.Time) { asked = s.Runs.Asked(kind) })
	if len(asked) == 0 {
		return nil
	}
	w := f.runWatches[kind]
	watching, err := f.watchRuns(ctx, w)
	if err != nil {
		return err
	}
	answers := &batch{desk: f.desk}
	defer answers.flush()
	for key, uids := range asked {
		var found *unstructured.Unstructured
		if watching && len(content.IsDNS1123Subdomain(key.Name)) == 0 {
			found, err = f.Client.Dynamic.Resource(w.Resource()).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		for _, uid := range uids {
			if found != nil && (uid == "" || uid == found.GetUID()) {
				f.lookups.AddAfter(kind, loop.Coalesce) // the watch will bring it, unless it is deleted first
			} else {
				answers.do(func(s *admitter.State, now time.Time) { s.Runs.ObjectAbsent(key, uid, now) })
			}
		}
	}
	return nil
}
