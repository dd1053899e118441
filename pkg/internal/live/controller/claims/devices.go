package claims

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// allocate marks a shared claim, and then stores its allocation. Since that reserves it for the members too, their
// bindings do not contend for it.
func (w *Writer) allocate(ctx context.Context, gang podgroup.Key, planned *resourceapi.ResourceClaim) error {
	api := w.kube.ResourceV1().ResourceClaims(planned.Namespace)
	c, err := api.Get(ctx, planned.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	switch owner, _ := claim.AllocatedFor(c); {
	case c.UID != planned.UID || c.DeletionTimestamp != nil:
		return failure("it was deleted")
	case c.Status.Allocation == nil:
		if c, err = api.Update(ctx, claim.Marked(c, gang.Name), metav1.UpdateOptions{}); err != nil {
			return err
		}
		c.Status = *planned.Status.DeepCopy()
		c.Status.Allocation.AllocationTimestamp = new(metav1.Now())
		if c, err = api.UpdateStatus(ctx, c, metav1.UpdateOptions{}); err != nil {
			return err
		}
	case owner != gang || !equality.Semantic.DeepEqual(c.Status.ReservedFor, planned.Status.ReservedFor):
		return failure("it was allocated elsewhere")
	}
	Assume(w.dra.ResourceClaims(), c)
	return nil
}

// unmark ends a gang's part in a claim. Unless the gang has started, the claim is taken from its members first.
func (w *Writer) unmark(ctx context.Context, gang podgroup.Key, name string, started bool) error {
	api := w.kube.ResourceV1().ResourceClaims(gang.Namespace)
	c, err := api.Get(ctx, name, metav1.GetOptions{})
	if err == nil && c.Annotations[v1alpha1.AnnotationAllocatedFor] == gang.Name {
		if !started && c.Status.Allocation != nil {
			c, err = w.deallocate(ctx, gang, c)
		}
		if err == nil {
			_, err = api.Update(ctx, claim.Unmarked(c), metav1.UpdateOptions{})
		}
	}
	if err = client.IgnoreNotFound(err); err == nil {
		w.edit(gang, func(work *work) { work.marked.Delete(name) })
	}
	return err
}

// deallocate reads the pods live, since the answer to a member's binding can have been lost.
func (w *Writer) deallocate(ctx context.Context, gang podgroup.Key, c *resourceapi.ResourceClaim) (*resourceapi.ResourceClaim, error) {
	pods := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return w.kube.CoreV1().Pods(c.Namespace).List(ctx, options)
	})
	inUse, others := false, sets.New[types.UID]()
	err := pods.EachListItem(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}, func(item runtime.Object) error {
		pod := item.(*v1.Pod)
		if slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry v1.PodResourceClaim) bool { return ptr.Deref(entry.ResourceClaimName, "") == c.Name }) {
			if key, _ := subject.GangOf(pod); key != gang {
				others.Insert(pod.UID)
			}
			inUse = inUse || pod.Spec.NodeName != ""
		}
		return nil
	})
	if err != nil || inUse {
		return c, err
	}
	without := claim.Without(c, func(consumer resourceapi.ResourceClaimConsumerReference) bool { return !others.Has(consumer.UID) })
	return w.kube.ResourceV1().ResourceClaims(c.Namespace).UpdateStatus(ctx, without, metav1.UpdateOptions{})
}
