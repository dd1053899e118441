package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// CatchUp returns when an informer has seen all that happened before the call. An informer whose watch is broken
// says nothing of it, and can be a minute behind.
func (c *Client) CatchUp(ctx context.Context, resource schema.GroupVersionResource, informer cache.SharedInformer) error {
	var live *liveObjects
	if err := Persist(ctx, resource.Resource, func() (err error) {
		live, err = c.listLive(ctx, resource)
		return err
	}); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(context.Context) (bool, error) { return live.seenBy(informer), nil })
}

// Persist tries a read until it succeeds or ctx ends. A new leader that gave up would keep the next waiting for its lease.
func Persist(ctx context.Context, resource string, read func() error) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := read()
		if err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Reading failed, and will be tried again", "resource", resource)
		}
		return err == nil, nil
	})
}

// liveObjects is those that existed at a resource version. newest is that of their latest change.
type liveObjects struct {
	uids            sets.Set[types.UID]
	version, newest string
}

func (c *Client) listLive(ctx context.Context, resource schema.GroupVersionResource) (*liveObjects, error) {
	live := &liveObjects{uids: sets.New[types.UID]()}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := c.metadata.Resource(resource).List(ctx, options)
		if err == nil {
			live.version = page.ResourceVersion
		}
		return page, err
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		object := item.(*metav1.PartialObjectMetadata)
		live.uids.Insert(object.UID)
		if live.newest == "" || before(live.newest, object.ResourceVersion) {
			live.newest = object.ResourceVersion
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return live, nil
}

// seenBy cannot wait for the list's own version, which an informer reaches only with some later event.
func (l *liveObjects) seenBy(informer cache.SharedInformer) bool {
	store := informer.GetStore()
	return !before(cmp.Or(store.LastStoreSyncResourceVersion(), informer.LastSyncResourceVersion()), l.newest) &&
		!slices.ContainsFunc(store.List(), func(item any) bool {
			object := item.(metav1.Object)
			return !l.uids.Has(object.GetUID()) && !before(l.version, object.GetResourceVersion())
		})
}

func before(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
