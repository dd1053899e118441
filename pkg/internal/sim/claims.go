package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// SetObject adds or updates a claim, a volume, a ResourceSlice, a class or a CSINode, which must not be changed
// afterwards. No controller acts on them: that is for a watcher.
func (c *Cluster) SetObject(object metav1.Object) {
	object.SetResourceVersion(c.nextVersion())
	object.SetUID(cmp.Or(object.GetUID(), types.UID(fmt.Sprint(object.GetName(), ".", c.version))))
	old, err := c.set(object, true)
	c.objectChanged(old, object, err)
}

// DeleteObject undoes SetObject.
func (c *Cluster) DeleteObject(object metav1.Object) {
	old, err := c.set(object, false)
	c.objectChanged(old, nil, err)
}

func (c *Cluster) objectChanged(old, object metav1.Object, err error) {
	c.check(err)
	if !c.hasObjects {
		c.hasObjects = true
		for _, pod := range c.pods {
			c.listPod(nil, pod)
		}
	}
	if c.WatchObjects != nil && object != nil {
		c.WatchObjects(object)
	}
	c.reportObject(cmp.Or(object, old), object != nil)
	c.report(capacity.ObjectChange(old, object))
	for _, gang := range c.writingGangs() {
		c.writeClaimsSoon(gang)
	}
}

// reportObject stands in for the handlers of the objects that quotas count.
func (c *Cluster) reportObject(object metav1.Object, exists bool) {
	switch object := object.(type) {
	case *resourceapi.ResourceClaim:
		event := admission.ResourceClaimChanged{Key: types.NamespacedName{Namespace: object.Namespace, Name: object.Name}}
		if exists {
			event.Devices = elasticquota.Devices(object)
		}
		c.admitter.Step(event)
	case *resourceapi.DeviceClass:
		event := admission.DeviceClassChanged{Name: object.Name}
		if exists {
			event.Extended = elasticquota.ExtendedResource(object)
		}
		c.admitter.Step(event)
	}
}

// listPod keeps the pods' lister current, which only claims have a use for.
func (c *Cluster) listPod(old, pod *v1.Pod) {
	if c.hasObjects {
		_, err := c.set(cmp.Or(pod, old), pod != nil)
		c.check(err)
	}
}

// ResourceClaimsOf lists those that a pod names, as far as they exist.
func (c *Cluster) ResourceClaimsOf(pod *v1.Pod) (claims []*resourceapi.ResourceClaim) {
	for _, name := range claim.Names(pod) {
		if found, err := c.ResourceClaims().Get(pod.Namespace, name); err == nil {
			claims = append(claims, found)
		}
	}
	return claims
}

// reserveDevices runs the stock Reserve for a pod's devices. Its volumes are not assumed.
func (c *Cluster) reserveDevices(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node string) {
	if c.hasObjects && c.stockDRA != nil {
		c.check(c.stockDRA.Reserve(ctx, state, pod, node).AsError())
		c.allocating[pod.UID] = c.takeSignalled()
	}
}

func (c *Cluster) unreserveDevices(uid types.UID) {
	for _, pending := range c.allocating[uid] {
		c.ResourceClaims().MaybeRemoveClaimPendingAllocation(pending.UID, true)
	}
	delete(c.allocating, uid)
}

// bindDevices stores what PreBind would. It reports false if a claim is not as the pod's cycle saw it.
func (c *Cluster) bindDevices(pod *v1.Pod) bool {
	for _, pending := range c.allocating[pod.UID] {
		if pending = pending.DeepCopy(); pending.GenerateName != "" {
			pending.Name = pending.GenerateName + c.nextVersion()
		}
		pending.Status.ReservedFor = append(pending.Status.ReservedFor, claim.Consumer(pod))
		c.SetObject(pending)
	}
	c.unreserveDevices(pod.UID)
	for _, named := range c.ResourceClaimsOf(pod) {
		if named.Status.Allocation == nil {
			return false
		}
		if !slices.Contains(named.Status.ReservedFor, claim.Consumer(pod)) {
			named = named.DeepCopy()
			named.Status.ReservedFor = append(named.Status.ReservedFor, claim.Consumer(pod))
			c.SetObject(named)
		}
	}
	return true
}

func (c *Cluster) deallocate(claims []*resourceapi.ResourceClaim) {
	slices.SortFunc(claims, func(a, b *resourceapi.ResourceClaim) int { return cmp.Compare(a.Name, b.Name) })
	for _, unused := range claims {
		c.SetObject(claim.Without(unused, func(resourceapi.ResourceClaimConsumerReference) bool { return true }))
	}
}

func (c *Cluster) beginClaims(attempt admission.ClaimWrites) {
	for _, write := range attempt.Writes {
		if write.Devices != nil {
			c.check(c.ResourceClaims().SignalClaimPendingAllocation(write.UID(), write.Devices))
		}
	}
	c.writing[attempt.Gang] = append(c.writing[attempt.Gang], c.takeSignalled()...)
	c.writeClaimsSoon(attempt.Gang)
}

func (c *Cluster) writingGangs() (gangs []podgroup.Key) {
	for gang := range c.writing {
		gangs = append(gangs, gang)
	}
	slices.SortFunc(gangs, func(a, b podgroup.Key) int { return cmp.Compare(a.String(), b.String()) })
	return gangs
}

func (c *Cluster) writeClaimsSoon(gang podgroup.Key) {
	if _, has := c.writing[gang]; has && !slices.Contains(c.work, Work{Kind: Claims, gang: gang}) {
		c.work = append(c.work, Work{Kind: Claims, gang: gang})
	}
}

// writeClaims stands in for the writer of claims.
func (c *Cluster) writeClaims(gang podgroup.Key) {
	claims, settled := c.admitter.Claims(gang), sets.New[types.UID]()
	for _, write := range claims.Unsettled {
		if write.Devices != nil {
			c.SetObject(claim.Marked(write.Devices, gang.Name))
		}
		if write.Devices != nil || c.askForVolume(write) {
			settled.Insert(write.UID())
		}
	}
	signalled := c.writing[gang]
	if c.writing[gang] = nil; !claims.InUse {
		delete(c.writing, gang)
		c.unmark(gang, claims.Started)
	}
	for _, pending := range signalled {
		c.ResourceClaims().MaybeRemoveClaimPendingAllocation(pending.UID, true)
		c.report(capacity.ObjectChange(nil, pending))
	}
	if len(settled) > 0 {
		c.admitter.Step(admission.ClaimsSettled{Gang: gang, UIDs: settled})
	}
}

// askForVolume reports whether the claim is bound.
func (c *Cluster) askForVolume(write claim.Write) bool {
	current, err := c.informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(write.Storage.Namespace).Get(write.Storage.Name)
	switch {
	case err != nil || volumes.Bound(current):
		return err == nil
	case write.Volume != nil:
		if stored, _ := c.informers.Core().V1().PersistentVolumes().Lister().Get(write.Volume.Name); stored != nil && stored.Spec.ClaimRef == nil {
			promised, _, err := volume.GetBindVolumeToClaim(stored, current)
			c.check(err)
			c.SetObject(promised)
		}
	case !volume.IsDelayBindingProvisioning(current):
		current = current.DeepCopy()
		metav1.SetMetaDataAnnotation(&current.ObjectMeta, volume.AnnSelectedNode, write.Node)
		c.SetObject(current)
	}
	return false
}

// markedClaims lists those that an attempt answers for, by name.
func (c *Cluster) markedClaims() []*resourceapi.ResourceClaim {
	all, _ := c.ResourceClaims().List() // a cache
	slices.SortFunc(all, func(a, b *resourceapi.ResourceClaim) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(all, func(stored *resourceapi.ResourceClaim) bool {
		_, marked := claim.AllocatedFor(stored)
		return !marked
	})
}

func (c *Cluster) unmark(gang podgroup.Key, started bool) {
	for _, marked := range c.markedClaims() {
		if owner, _ := claim.AllocatedFor(marked); owner != gang {
			continue
		}
		if !started {
			marked = claim.Without(marked, func(consumer resourceapi.ResourceClaimConsumerReference) bool { return !occupies(c.pods[consumer.UID]) })
		}
		c.SetObject(claim.Unmarked(marked))
	}
}

// dropClaims is what a crash does to the allocations that are not stored.
func (c *Cluster) dropClaims() {
	for uid := range c.allocating {
		c.unreserveDevices(uid)
	}
	for _, signalled := range c.writing {
		for _, pending := range signalled {
			c.ResourceClaims().MaybeRemoveClaimPendingAllocation(pending.UID, true)
		}
	}
}

// resumeClaims takes up the claims that an earlier process has marked.
func (c *Cluster) resumeClaims() {
	for _, marked := range c.markedClaims() {
		gang, _ := claim.AllocatedFor(marked)
		c.writing[gang] = nil
		c.writeClaimsSoon(gang)
	}
}
