package claim

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
)

// Ref names something that a pod's volumes or devices depend on. A change can help a pod only if the two have a Ref in common.
type Ref struct {
	Kind Kind
	Name string
}

// Kind is what a Ref names.
type Kind int

// The kinds.
const (
	// VolumeClaim is a PersistentVolumeClaim by its Key, with the volumes that name it.
	VolumeClaim Kind = iota
	// Volume is a PersistentVolume.
	Volume
	// StorageClass is one with its capacity, and its volumes that no claim has.
	StorageClass
	// VolumeDriver is a CSI driver with its limits and attachments. Without a name it is any.
	VolumeDriver
	// ResourceClaim is one by its Key.
	ResourceClaim
	// Devices has no name. It is which devices there are, and which of them are free.
	Devices
	// Resource is an extended resource that a DeviceClass may serve.
	Resource
)

// Affected lists what an object's change may have made better. old is nil for a new object, and object for one that is gone.
func Affected(old, object metav1.Object) []Ref {
	return slices.Compact(slices.Concat(affectedBy(old, object), affectedBy(object, old), freed(old, object)))
}

// affectedBy reads one version of an object.
func affectedBy(object, other metav1.Object) []Ref {
	switch object := object.(type) {
	case *v1.PersistentVolumeClaim:
		return []Ref{{VolumeClaim, Key(object.Namespace, object.Name)}}
	case *v1.PersistentVolume:
		if owner := object.Spec.ClaimRef; owner != nil {
			return []Ref{{Volume, object.Name}, {VolumeClaim, Key(owner.Namespace, owner.Name)}}
		}
		return []Ref{{Volume, object.Name}, {StorageClass, volume.GetPersistentVolumeClass(object)}}
	case *storagev1.StorageClass:
		return []Ref{{StorageClass, object.Name}}
	case *storagev1.CSIStorageCapacity:
		return []Ref{{StorageClass, object.StorageClassName}}
	case *storagev1.CSIDriver:
		return []Ref{{Kind: VolumeDriver}, {VolumeDriver, object.Name}}
	case *storagev1.VolumeAttachment:
		return []Ref{{Kind: VolumeDriver}, {VolumeDriver, object.Spec.Attacher}}
	case *storagev1.CSINode:
		return changedDrivers(object, other)
	case *resourceapi.ResourceClaim:
		return []Ref{{ResourceClaim, Key(object.Namespace, object.Name)}}
	case *resourceapi.ResourceSlice:
		return []Ref{{Kind: Devices}}
	case *resourceapi.DeviceClass:
		refs := []Ref{{Kind: Devices}, {Resource, resourceapi.ResourceDeviceClassPrefix + object.Name}}
		if name := object.Spec.ExtendedResourceName; name != nil {
			refs = append(refs, Ref{Resource, *name})
		}
		return refs
	default:
		return nil
	}
}

func changedDrivers(node *storagev1.CSINode, other metav1.Object) []Ref {
	refs := []Ref{{Kind: VolumeDriver}}
	otherNode, _ := other.(*storagev1.CSINode)
	for _, driver := range node.Spec.Drivers {
		if otherNode == nil || !slices.ContainsFunc(otherNode.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return equality.Semantic.DeepEqual(d, driver) }) {
			refs = append(refs, Ref{VolumeDriver, driver.Name})
		}
	}
	return refs
}

// freed names Devices if a ResourceClaim has lost its allocation or a consumer. A claim that comes with an allocation
// and no earlier version may stand for one that was given up before it was stored.
func freed(old, object metav1.Object) []Ref {
	before, _ := old.(*resourceapi.ResourceClaim)
	after, _ := object.(*resourceapi.ResourceClaim)
	switch {
	case before == nil && (after == nil || after.Status.Allocation == nil), before != nil && before.Status.Allocation == nil:
		return nil
	case before != nil && after != nil && equality.Semantic.DeepEqual(before.Status.Allocation, after.Status.Allocation) &&
		!slices.ContainsFunc(before.Status.ReservedFor, func(c resourceapi.ResourceClaimConsumerReference) bool {
			return !slices.Contains(after.Status.ReservedFor, c)
		}):
		return nil
	default:
		return []Ref{{Kind: Devices}}
	}
}
