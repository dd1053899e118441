package feed

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/client"
	"github.com/muster-scheduler/muster/pkg/internal/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/desk"
	"github.com/muster-scheduler/muster/pkg/internal/pipeline"
)

// runWatch watches one engine's run objects, from when its CRD is found to be installed.
type runWatch struct {
	engine.RunReader
	// mu guards started. The informer runs from then on: if the CRD is removed, it waits for it to return.
	mu      sync.Mutex
	started bool
}

// runObject is all that is kept of a run's object, which can be megabytes.
type runObject struct {
	metav1.PartialObjectMetadata
	object *pipeline.Object
}

// watchRuns starts the engine's informer if its CRD is installed, and reports whether it runs.
func (f *Feed) watchRuns(ctx context.Context, w *runWatch) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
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
	return true, client.Run(ctx, informer, func(o *runObject) {
		if !o.object.Ended {
			f.warnOfUnknownKeys(o, &o.PartialObjectMetadata)
		}
		f.Desk.Do(func(s *desk.State, now time.Time) { s.Runs.SetObject(key(o), o.object, now) })
	}, func(o *runObject) {
		f.Desk.Do(func(s *desk.State, now time.Time) { s.Runs.DeleteObject(key(o), now) })
	})
}

// condense reads a run's object. It builds the graph outside the desk's lock, and only when it is new.
func (f *Feed) condense(w *runWatch, full *unstructured.Unstructured) *runObject {
	annotations := full.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.Prefix) })
	object := &pipeline.Object{Run: w.Run(full), UID: full.GetUID(), Annotations: annotations}
	if full.GetDeletionTimestamp() != nil && !object.Ended {
		object.Ended, object.Failed = true, true
	}
	if !object.Ended {
		key := pipeline.ObjectKey{Kind: w.Kind(), Namespace: full.GetNamespace(), Name: full.GetName()}
		f.Desk.Read(func(s *desk.State, _ time.Time) { object.Plan = s.Runs.KnownPlan(key, object) })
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

// Lookup settles whether a run's object exists, for a pod that came before any watch showed it.
func (f *Feed) Lookup(key pipeline.ObjectKey) { f.lookups.Add(key) }

func (f *Feed) lookup(ctx context.Context, key pipeline.ObjectKey) error {
	var asked []types.UID
	if f.Desk.Read(func(s *desk.State, _ time.Time) { asked = s.Runs.Asked(key) }); len(asked) == 0 {
		return nil
	}
	w := f.runWatches[key.Kind]
	watching, err := f.watchRuns(ctx, w)
	if err != nil {
		return err
	}
	found, err := f.Client.Dynamic.Resource(w.Resource()).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) && (watching || !apierrors.IsForbidden(err)) {
		return err
	}
	for _, uid := range asked {
		if err == nil && (uid == "" || uid == found.GetUID()) {
			f.lookups.AddAfter(key, loop.Coalesce) // the watch will bring it, unless it is deleted first
		} else {
			f.Desk.Do(func(s *desk.State, now time.Time) { s.Runs.ObjectAbsent(key, uid, now) })
		}
	}
	return nil
}
