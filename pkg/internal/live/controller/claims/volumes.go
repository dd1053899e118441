package claims

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// bind asks once for a claim's volume, and reports whether the scheduler's caches have it. asked is the version of
// the claim with which it did, or empty.
func (w *Writer) bind(ctx context.Context, gang podgroup.Key, write claim.Write, asked string) (bool, error) {
	c, err := w.informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(gang.Namespace).Get(write.Storage.Name)
	switch {
	case err != nil || c.UID != write.UID() || c.DeletionTimestamp != nil:
		return false, failure("it was deleted")
	case volumes.Bound(c):
		_, err := w.informers.Core().V1().PersistentVolumes().Lister().Get(c.Spec.VolumeName)
		return err == nil, nil
	case asked != "":
		// A provisioner that cannot serve a node takes the annotation off.
		if order, _ := resourceversion.CompareResourceVersion(c.ResourceVersion, asked); order > 0 && write.Volume == nil && !volume.IsDelayBindingProvisioning(c) {
			return false, failure("its provisioner gave up on node " + write.Node)
		}
		return false, nil
	case write.Volume != nil:
		promised, _, failed := volume.GetBindVolumeToClaim(write.Volume, c)
		if err = failed; err == nil {
			_, err = w.kube.CoreV1().PersistentVolumes().Update(ctx, promised, metav1.UpdateOptions{})
		}
		if apierrors.IsConflict(err) {
			return false, failure("PersistentVolume " + write.Volume.Name + " has changed")
		}
	case !volume.IsDelayBindingProvisioning(c):
		c = c.DeepCopy()
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, volume.AnnSelectedNode, write.Node)
		c, err = w.kube.CoreV1().PersistentVolumeClaims(c.Namespace).Update(ctx, c, metav1.UpdateOptions{})
	}
	if err == nil {
		w.edit(gang, func(work *work) { work.volumes[write.UID()] = c.ResourceVersion })
	}
	return false, err
}
