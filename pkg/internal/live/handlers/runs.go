package handlers

import (
	"context"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// runWatch watches one engine's run objects, from when its CRD is found to be installed.
type runWatch struct {
	engine.RunReader
	// store is set once the informer runs. If the CRD is removed, that waits for it to return.
	store atomic.Pointer[cache.Store]
	// failures counts, for the lookup's one worker, the rounds in a row in which each question has failed.
	failures map[pipeline.Question]int
}

func (w *runWatch) started() bool { return w != nil && w.store.Load() != nil }

// get is nil for a run that the watch, which may be nil, has not shown.
func (w *runWatch) get(namespace, name string) *runObject {
	if !w.started() {
		return nil
	}
	item, _, _ := (*w.store.Load()).GetByKey(namespace + "/" + name) // a store in memory has no errors
	run, _ := item.(*runObject)
	return run
}

// runObject is all that is kept of a run's object, which can be megabytes.
type runObject struct {
	metav1.PartialObjectMetadata
	object *pipeline.Object
}

// watchRuns starts the engine's informer if its CRD is installed, and reports whether it runs.
func (h *Handlers) watchRuns(ctx context.Context, w *runWatch) (bool, error) {
	if w.started() {
		return true, nil
	}
	if listable, err := h.listable(ctx, w.Resource()); !listable {
		return false, err
	}
	informer := h.Client.NewDynamicInformer(w.Resource())
	utilruntime.Must(informer.SetTransform(func(obj any) (any, error) {
		if full, ok := obj.(*unstructured.Unstructured); ok {
			return condense(w, full), nil
		}
		return obj, nil
	}))
	w.store.Store(new(informer.GetStore()))
	key := func(o *runObject) pipeline.ObjectKey {
		return pipeline.ObjectKey{Kind: w.Kind(), Namespace: o.Namespace, Name: o.Name}
	}
	// The first list is in no order. Applied as one step, it lets the runs that wait for it keep theirs.
	first := &batch{admitter: h.admitter}
	defer first.flush()
	return true, client.Run(ctx, informer, func(o *runObject) {
		if !o.object.Ended {
			h.warnOfKeys(&o.PartialObjectMetadata, annotation.Unknown(o, o.object.Place()))
		}
		first.step(admission.RunChanged{Key: key(o), Object: o.object})
	}, func(o *runObject) {
		first.step(admission.RunChanged{Key: key(o)})
	})
}

func condense(reader engine.RunReader, full *unstructured.Unstructured) *runObject {
	object := pipeline.ReadObject(reader, full)
	return &runObject{object: object, PartialObjectMetadata: metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: full.GetAPIVersion(), Kind: full.GetKind()},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: full.GetNamespace(), Name: full.GetName(), UID: full.GetUID(), ResourceVersion: full.GetResourceVersion(),
			Annotations: object.Annotations, Labels: annotation.Ours(full.GetLabels()),
		},
	}}
}
