package volumes

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// anyDriver is for a volume of an in-tree plugin, which a CSI driver of another name may serve.
var anyDriver = claim.Ref{Kind: claim.VolumeDriver}

// Refs lists all that the demand depends on.
func (d *Demand) Refs() []claim.Ref { return d.refs }

// Described lists the claims, and their volumes, whose names are not among the demand's exported fields.
func (d *Demand) Described() []claim.Ref {
	if d == nil {
		return nil
	}
	return d.described
}

// InlineRefs lists what volumes depend on that have no claim.
func InlineRefs(sources []v1.VolumeSource) (refs []claim.Ref) {
	for i := range sources {
		switch source := &sources[i]; {
		case source.CSI != nil:
			refs = append(refs, claim.Ref{Kind: claim.VolumeDriver, Name: source.CSI.Driver})
		case source.NFS == nil:
			refs = append(refs, anyDriver)
		}
	}
	return refs
}

func ownRefs(c *v1.PersistentVolumeClaim) []claim.Ref {
	refs := []claim.Ref{{Kind: claim.VolumeClaim, Name: claim.Key(c.Namespace, c.Name)}}
	if c.Spec.VolumeName != "" {
		refs = append(refs, claim.Ref{Kind: claim.Volume, Name: c.Spec.VolumeName})
	}
	return refs
}

func boundRefs(c *v1.PersistentVolumeClaim, described *traits) []claim.Ref {
	switch refs := ownRefs(c); {
	case described == nil || described.InTree != "":
		return append(refs, anyDriver, claim.Ref{Kind: claim.StorageClass, Name: volume.GetPersistentVolumeClaimClass(c)})
	case described.Driver != "":
		return append(refs, claim.Ref{Kind: claim.VolumeDriver, Name: described.Driver})
	default:
		return refs
	}
}

func provisionerRefs(class *storagev1.StorageClass) []claim.Ref {
	switch {
	case class.Provisioner == volume.NotSupportedProvisioner:
		return nil
	case strings.HasPrefix(class.Provisioner, "kubernetes.io/"):
		return []claim.Ref{anyDriver}
	default:
		return []claim.Ref{{Kind: claim.VolumeDriver, Name: class.Provisioner}}
	}
}
