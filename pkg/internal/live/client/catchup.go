package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// CatchUp returns when a pod informer has seen all that happened before the call. An informer whose watch is broken
// says nothing of it, and can be a minute behind.
func (c *Client) CatchUp(ctx context.Context, pods cache.SharedInformer) error {
	var live *livePods
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if live == nil {
			var err error
			if live, err = c.listPods(ctx); err != nil {
				utilruntime.HandleErrorWithContext(ctx, err, "Listing pods failed, and will be tried again")
				return false, nil
			}
		}
		return live.seenBy(pods), nil
	})
}

// livePods is the pods that existed at a resource version. newest is that of their latest change.
type livePods struct {
	uids            sets.Set[types.UID]
	version, newest string
}

func (c *Client) listPods(ctx context.Context) (*livePods, error) {
	live := &livePods{uids: sets.New[types.UID]()}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := c.metadata.Resource(v1.SchemeGroupVersion.WithResource("pods")).List(ctx, options)
		if err == nil {
			live.version = page.ResourceVersion
		}
		return page, err
	}).EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		pod := item.(*metav1.PartialObjectMetadata)
		live.uids.Insert(pod.UID)
		if live.newest == "" || before(live.newest, pod.ResourceVersion) {
			live.newest = pod.ResourceVersion
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return live, nil
}

// seenBy cannot wait for the list's own version, which an informer reaches only with some later event.
func (l *livePods) seenBy(informer cache.SharedInformer) bool {
	store := informer.GetStore()
	return !before(cmp.Or(store.LastStoreSyncResourceVersion(), informer.LastSyncResourceVersion()), l.newest) &&
		!slices.ContainsFunc(store.List(), func(item any) bool {
			pod := item.(*v1.Pod)
			return !l.uids.Has(pod.UID) && !before(l.version, pod.ResourceVersion)
		})
}

func before(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
