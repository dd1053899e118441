package sim

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"
	"k8s.io/dynamic-resource-allocation/resourceslice/tracker"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"
)

// objects holds the claims, volumes, devices and their classes, in the caches that kube-scheduler's plugins read. The
// informers never start: each change is put in by hand.
type objects struct {
	fwk.SharedDRAManager
	informers informers.SharedInformerFactory
	// claimEvents is the handler of the manager's cache of ResourceClaims.
	claimEvents cache.ResourceEventHandler
	// signalled lists the allocations that Reserve has made since it was last emptied.
	signalled []*resourceapi.ResourceClaim
}

func newObjects(ctx context.Context) (*objects, error) {
	o := &objects{informers: informers.NewSharedInformerFactory(nil, 0)}
	resourceSlices, err := tracker.StartTracker(ctx, tracker.Options{SliceInformer: o.informers.Resource().V1().ResourceSlices()})
	o.SharedDRAManager = dynamicresources.NewDRAManager(ctx, assumecache.NewAssumeCache(quiet, o, "ResourceClaim", "", nil), resourceSlices, o.informers)
	return o, err
}

// AddEventHandler implements assumecache.Informer.
func (o *objects) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	o.claimEvents = handler
	return nil, nil
}

// ResourceClaims implements fwk.SharedDRAManager.
func (o *objects) ResourceClaims() fwk.ResourceClaimTracker {
	return signalling{o.SharedDRAManager.ResourceClaims(), o}
}

type signalling struct {
	fwk.ResourceClaimTracker
	objects *objects
}

func (s signalling) SignalClaimPendingAllocation(uid types.UID, c *resourceapi.ResourceClaim) error {
	s.objects.signalled = append(s.objects.signalled, c)
	return s.ResourceClaimTracker.SignalClaimPendingAllocation(uid, c)
}

// set stores an object or removes it, and returns its last version, or nil.
func (o *objects) set(object metav1.Object, exists bool) (old metav1.Object, err error) {
	var informer cache.SharedIndexInformer
	var handler cache.ResourceEventHandler = cache.ResourceEventHandlerFuncs{}
	switch object.(type) {
	case *resourceapi.ResourceClaim:
		informer, handler = o.informers.Resource().V1().ResourceClaims().Informer(), o.claimEvents
	case *resourceapi.DeviceClass:
		informer, handler = o.informers.Resource().V1().DeviceClasses().Informer(), o.DeviceClassResolver().(*extendedresourcecache.ExtendedResourceCache)
	case *resourceapi.ResourceSlice:
		informer = o.informers.Resource().V1().ResourceSlices().Informer()
	case *v1.PersistentVolumeClaim:
		informer = o.informers.Core().V1().PersistentVolumeClaims().Informer()
	case *v1.PersistentVolume:
		informer = o.informers.Core().V1().PersistentVolumes().Informer()
	case *storagev1.StorageClass:
		informer = o.informers.Storage().V1().StorageClasses().Informer()
	case *storagev1.CSINode:
		informer = o.informers.Storage().V1().CSINodes().Informer()
	case *policyv1.PodDisruptionBudget:
		informer = o.informers.Policy().V1().PodDisruptionBudgets().Informer()
	case *v1.Pod:
		informer = o.informers.Core().V1().Pods().Informer()
	default:
		return nil, fmt.Errorf("a simulation has no %T", object)
	}
	stored, _, _ := informer.GetStore().Get(object)
	if old, _ = stored.(metav1.Object); !exists {
		handler.OnDelete(object)
		return old, informer.GetStore().Delete(object)
	}
	handler.OnAdd(object, false)
	return old, informer.GetStore().Update(object)
}

// takeSignalled empties signalled.
func (o *objects) takeSignalled() []*resourceapi.ResourceClaim {
	defer func() { o.signalled = nil }()
	return slices.Clip(o.signalled)
}
