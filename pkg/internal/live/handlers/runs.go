package handlers

import (
	"context"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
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
func (h *Handlers) watchRuns(ctx context.Context, w *runWatch) (bool, error) {
	if w.started {
		return true, nil
	}
	if listable, err := h.listable(ctx, w.Resource()); !listable {
		return false, err
	}
	informer := h.Client.NewDynamicInformer(w.Resource())
	utilruntime.Must(informer.SetTransform(func(obj any) (any, error) {
		if full, ok := obj.(*unstructured.Unstructured); ok {
			return h.condense(w, full), nil
		}
		return obj, nil
	}))
	w.started = true
	key := func(o *runObject) pipeline.ObjectKey {
		return pipeline.ObjectKey{Kind: w.Kind(), Namespace: o.Namespace, Name: o.Name}
	}
	// The first list is in no order. Applied as one step, it lets the runs that wait for it keep theirs.
	first := &batch{admitter: h.admitter}
	defer first.flush()
	return true, client.Run(ctx, informer, func(o *runObject) {
		if !o.object.Ended {
			h.warnOfUnknownKeys(o, &o.PartialObjectMetadata)
		}
		first.step(admission.RunChanged{Key: key(o), Object: o.object})
	}, func(o *runObject) {
		first.step(admission.RunChanged{Key: key(o)})
	})
}

// condense reads a run's object. It builds the graph outside the Admitter's lock, and only when it is new.
func (h *Handlers) condense(w *runWatch, full *unstructured.Unstructured) *runObject {
	annotations := full.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, v1alpha1.Prefix) })
	object := &pipeline.Object{Run: w.Run(full), UID: full.GetUID(), Annotations: annotations}
	if full.GetDeletionTimestamp() != nil && !object.Ended {
		object.Ended, object.Failed = true, true
	}
	if !object.Ended {
		key := pipeline.ObjectKey{Kind: w.Kind(), Namespace: full.GetNamespace(), Name: full.GetName()}
		object.Plan = h.admitter.KnownPlan(key, object)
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
func (h *Handlers) Lookup(kind string) { h.lookups.Add(kind) }

// lookup answers all open questions as one step, so that no run overtakes another by a quicker answer.
func (h *Handlers) lookup(ctx context.Context, kind string) error {
	asked := h.admitter.MissingRuns(kind)
	if len(asked) == 0 {
		return nil
	}
	w := h.runWatches[kind]
	watching, err := h.watchRuns(ctx, w)
	if err != nil {
		return err
	}
	answers := &batch{admitter: h.admitter}
	defer answers.flush()
	for key, uids := range asked {
		var found *unstructured.Unstructured
		if watching && len(content.IsDNS1123Subdomain(key.Name)) == 0 {
			found, err = h.Client.Dynamic.Resource(w.Resource()).Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		for _, uid := range uids {
			if found != nil && (uid == "" || uid == found.GetUID()) {
				h.lookups.AddAfter(kind, loop.Coalesce) // the watch will bring it, unless it is deleted first
			} else {
				answers.step(admission.RunAbsent{Key: key, UID: uid})
			}
		}
	}
	return nil
}
