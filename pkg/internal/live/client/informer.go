package client

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

// ListWatcher is the part of a typed client that an informer needs.
type ListWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewInformer watches objects like the example through a typed client.
func NewInformer[L runtime.Object](source ListWatcher[L], example runtime.Object) cache.SharedIndexInformer {
	return withoutManagedFields(cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return source.List(ctx, options)
		},
		WatchFuncWithContext: source.Watch,
	}, example, 0, cache.Indexers{}))
}

// NewDynamicInformer watches a resource as unstructured objects, so that one that does not decode cannot fail
// the list of all.
func (c *Client) NewDynamicInformer(resource schema.GroupVersionResource) cache.SharedIndexInformer {
	return withoutManagedFields(dynamicinformer.NewFilteredDynamicInformer(c.Dynamic, resource, metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer())
}

func withoutManagedFields(informer cache.SharedIndexInformer) cache.SharedIndexInformer {
	utilruntime.Must(informer.SetTransform(func(obj any) (any, error) {
		if object, ok := obj.(metav1.Object); ok {
			object.SetManagedFields(nil)
		}
		return obj, nil
	}))
	return informer
}

// Follow calls set for every object of a running informer and for each change, and remove for each deletion. A
// reused name is a deletion and a new object. It returns when the existing objects have been handled.
func Follow[T metav1.Object](ctx context.Context, informer cache.SharedInformer, set, remove func(T)) error {
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { set(obj.(T)) },
		UpdateFunc: func(oldObj, newObj any) {
			old, object := oldObj.(T), newObj.(T)
			if old.GetUID() != object.GetUID() {
				remove(old)
			}
			set(object)
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if object, ok := obj.(T); ok {
				remove(object)
			}
		},
	})
	if err != nil {
		return err
	}
	if !cache.WaitFor(ctx, "", registration.HasSyncedChecker()) {
		return errors.Join(errors.New("stopped before the cache was filled"), ctx.Err())
	}
	return nil
}

// Run starts an informer, and follows it.
func Run[T metav1.Object](ctx context.Context, informer cache.SharedInformer, set, remove func(T)) error {
	go informer.RunWithContext(ctx)
	return Follow(ctx, informer, set, remove)
}
