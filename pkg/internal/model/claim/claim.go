// Package claim is the vocabulary of the ResourceClaims and PersistentVolumeClaims that an attempt writes before its
// members have their cycles. kube-scheduler writes a claim only after Permit, where a member's siblings would wait for
// it in vain, and where it is too late to keep them from binding.
package claim

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Write is one claim, and what a plan has chosen for it.
type Write struct {
	// Devices, if set, is a shared ResourceClaim with the status to give it.
	Devices *resourceapi.ResourceClaim
	// Storage, if set, is bound to Volume, or if there is none provisioned for Node.
	Storage *v1.PersistentVolumeClaim
	Volume  *v1.PersistentVolume
	Node    string
}

// UID is the claim's.
func (w Write) UID() types.UID {
	if w.Devices != nil {
		return w.Devices.UID
	}
	return w.Storage.UID
}

// String names the claim.
func (w Write) String() string {
	if w.Devices != nil {
		return "ResourceClaim " + w.Devices.Name
	}
	return "PersistentVolumeClaim " + w.Storage.Name
}

// Problem is why a pod can have no node, whatever is free.
type Problem struct {
	Message string
	// Claim and Class are the objects whose change can end it, as Key names them. Either may be empty.
	Claim, Class string
}

// Key names a claim or a class among those of all kinds. Two that share a key only cost a plan.
func Key(namespace, name string) string { return namespace + "/" + name }

// Ungenerated reports whether a pod's ResourceClaims have yet to be made from their templates.
func Ungenerated(pod *v1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.ResourceClaims, func(c v1.PodResourceClaim) bool {
		return c.ResourceClaimTemplateName != nil &&
			!slices.ContainsFunc(pod.Status.ResourceClaimStatuses, func(s v1.PodResourceClaimStatus) bool { return s.Name == c.Name })
	})
}

// Names lists a pod's ResourceClaims, each once, as far as they are generated.
func Names(pod *v1.Pod) (names []string) {
	for i := range pod.Spec.ResourceClaims {
		if name, _, _ := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); name != nil && !slices.Contains(names, *name) {
			names = append(names, *name)
		}
	}
	return names
}

// Consumer is a pod as a claim's status.reservedFor lists it.
func Consumer(pod *v1.Pod) resourceapi.ResourceClaimConsumerReference {
	return resourceapi.ResourceClaimConsumerReference{Resource: string(v1.ResourcePods), Name: pod.Name, UID: pod.UID}
}

// AllocatedFor names the gang whose attempt answers for a claim's allocation, if one does.
func AllocatedFor(c *resourceapi.ResourceClaim) (gang types.NamespacedName, marked bool) {
	name, marked := c.Annotations[v1alpha1.AnnotationAllocatedFor]
	return types.NamespacedName{Namespace: c.Namespace, Name: name}, marked
}

// Marked is a claim as it must be stored before a gang's attempt allocates it, so that a later process can undo that.
func Marked(c *resourceapi.ResourceClaim, gang string) *resourceapi.ResourceClaim {
	c = c.DeepCopy()
	metav1.SetMetaDataAnnotation(&c.ObjectMeta, v1alpha1.AnnotationAllocatedFor, gang)
	if !slices.Contains(c.Finalizers, resourceapi.Finalizer) {
		c.Finalizers = append(c.Finalizers, resourceapi.Finalizer)
	}
	return c
}

// Unmarked is a claim that no attempt answers for any more.
func Unmarked(c *resourceapi.ResourceClaim) *resourceapi.ResourceClaim {
	c = c.DeepCopy()
	delete(c.Annotations, v1alpha1.AnnotationAllocatedFor)
	if c.Status.Allocation == nil {
		c.Finalizers = slices.DeleteFunc(c.Finalizers, func(name string) bool { return name == resourceapi.Finalizer })
	}
	return c
}

// Without is a claim less some of its consumers, and deallocated if that leaves none.
func Without(c *resourceapi.ResourceClaim, gone func(resourceapi.ResourceClaimConsumerReference) bool) *resourceapi.ResourceClaim {
	c = c.DeepCopy()
	if c.Status.ReservedFor = slices.DeleteFunc(c.Status.ReservedFor, gone); len(c.Status.ReservedFor) == 0 {
		c.Status = resourceapi.ResourceClaimStatus{}
	}
	return c
}
