package devices

import (
	"fmt"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// Demand is the devices that a pod wants. Its exported fields are equal for pods that want the same.
type Demand struct {
	// Problem is set if the pod can have no node as its claims and classes stand.
	Problem claim.Problem `json:",omitzero"`
	// Own holds the unallocated claims that no sibling names, and Named the others' names.
	Own   []ownClaim `json:",omitempty"`
	Named []string   `json:",omitempty"`
	// Extended gives the class behind each extended resource, for the nodes that do not have it from a device plugin.
	Extended []extended `json:",omitempty"`

	// shared holds the unallocated claims that siblings name too.
	shared, allocated []*resourceapi.ResourceClaim
	// refs and described are what Refs and Described return.
	refs, described []claim.Ref
}

// Refs lists the claims that the demand depends on.
func (d *Demand) Refs() []claim.Ref { return d.refs }

// Described lists those of them whose names are not among its exported fields.
func (d *Demand) Described() []claim.Ref {
	if d == nil {
		return nil
	}
	return d.described
}

// ownClaim has the name of its template, or of its entry in the pod.
type ownClaim struct {
	Name string
	Spec resourceapi.DeviceClaim
}

type extended struct {
	Resource v1.ResourceName
	Class    string
	Count    int64
}

// Demands has an entry for each of the pods, which are planned together, that wants devices.
func (i *Inventory) Demands(pods []*v1.Pod) map[types.UID]*Demand {
	if i == nil {
		return nil
	}
	users, demands := map[string]int{}, map[types.UID]*Demand{}
	i.named, i.planned = sets.New[types.UID](), sets.New[types.UID]()
	for _, pod := range pods {
		for _, entry := range pod.Spec.ResourceClaims {
			users[ptr.Deref(entry.ResourceClaimName, "")]++
		}
	}
	for _, pod := range pods {
		d := Demand{Extended: i.extendedOf(pod)}
		for n := 0; n < len(pod.Spec.ResourceClaims) && d.Problem.Message == ""; n++ {
			d.Problem = i.add(&d, pod, &pod.Spec.ResourceClaims[n], users)
		}
		if d.Problem.Message != "" || len(d.Own)+len(d.Named)+len(d.Extended) > 0 {
			demands[pod.UID] = new(d)
			i.planned.Insert(pod.UID)
		}
	}
	return demands
}

func (i *Inventory) extendedOf(pod *v1.Pod) (list []extended) {
	served := func(c v1.Container) bool {
		for name := range c.Resources.Requests {
			if i.Serves(name) {
				return true
			}
		}
		return false
	}
	if !slices.ContainsFunc(pod.Spec.Containers, served) && !slices.ContainsFunc(pod.Spec.InitContainers, served) {
		return nil
	}
	requests := capacity.Requests(pod)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if class := i.classOf(name); class != nil {
			list = append(list, extended{name, class.Name, requests[name]})
		}
	}
	return list
}

func (i *Inventory) add(d *Demand, pod *v1.Pod, entry *v1.PodResourceClaim, users map[string]int) claim.Problem {
	name, generated, err := resourceclaim.Name(pod, entry)
	template := ptr.Deref(entry.ResourceClaimTemplateName, entry.Name)
	if err != nil {
		return claim.Problem{Message: fmt.Sprintf("no ResourceClaim has been made from ResourceClaimTemplate %s; it may not exist", template)}
	}
	if name == nil || slices.Contains(d.Named, *name) {
		return claim.Problem{}
	}
	problem := func(text string) claim.Problem {
		return claim.Problem{Message: "ResourceClaim " + *name + " " + text, Claim: claim.Key(pod.Namespace, *name)}
	}
	ref := claim.Ref{Kind: claim.ResourceClaim, Name: claim.Key(pod.Namespace, *name)}
	d.refs = append(d.refs, ref)
	c, err := i.manager.ResourceClaims().Get(pod.Namespace, *name)
	if err != nil {
		return problem("does not exist")
	}
	// A pod that stands in for a missing member has the status of another, and would get a claim like that one's.
	standsIn := generated && !metav1.IsControlledBy(c, pod)
	switch gang, marked := claim.AllocatedFor(c); {
	case standsIn:
	case c.DeletionTimestamp != nil:
		return problem("is being deleted")
	case marked && !i.inUse(c):
		return problem("is allocated for an attempt of gang " + gang.Name)
	case c.Status.Allocation != nil:
		i.named.Insert(c.UID)
		d.Named, d.allocated = append(d.Named, c.Name), append(d.allocated, c)
		return claim.Problem{}
	case i.manager.ResourceClaims().GetPendingAllocation(c.UID) != nil:
		return problem("is being allocated")
	}
	if !generated && users[c.Name] > 1 {
		d.Named, d.shared = append(d.Named, c.Name), append(d.shared, c)
	} else {
		d.Own, d.described = append(d.Own, ownClaim{template, c.Spec.Devices}), append(d.described, ref)
	}
	for _, class := range classesOf(c.Spec.Devices) {
		if _, err := i.manager.DeviceClasses().Get(class); err != nil {
			// A generated claim is not made again, and its name would give each pod a shape of its own.
			return claim.Problem{Message: fmt.Sprintf("DeviceClass %s does not exist", class), Class: claim.Key("", class), Claim: claim.Key(pod.Namespace, ptr.Deref(entry.ResourceClaimName, ""))}
		}
	}
	return claim.Problem{}
}

// inUse reports whether a bound pod has a claim, which then stays allocated.
func (i *Inventory) inUse(c *resourceapi.ResourceClaim) bool {
	return slices.ContainsFunc(c.Status.ReservedFor, func(consumer resourceapi.ResourceClaimConsumerReference) bool {
		pod, err := i.pods.Pods(c.Namespace).Get(consumer.Name)
		return err == nil && pod.UID == consumer.UID && pod.Spec.NodeName != ""
	})
}

func classesOf(spec resourceapi.DeviceClaim) (classes []string) {
	for _, request := range spec.Requests {
		if request.Exactly != nil {
			classes = append(classes, request.Exactly.DeviceClassName)
		}
		for _, alternative := range request.FirstAvailable {
			classes = append(classes, alternative.DeviceClassName)
		}
	}
	return classes
}

// RequestsOf is how many devices of each class a claim takes at least.
func RequestsOf(spec resourceapi.DeviceClaim) capacity.Resources {
	requests := capacity.Resources{}
	for _, request := range spec.Requests {
		if exact := request.Exactly; exact != nil && !ptr.Deref(exact.AdminAccess, false) {
			requests[capacity.OfClass(exact.DeviceClassName)] += min(max(1, exact.Count), math.MaxInt32)
		}
	}
	return requests
}

// Requests is that of the pod's own claims, on any node.
func (d *Demand) Requests() capacity.Resources {
	requests := capacity.Resources{}
	for _, own := range d.Own {
		requests.Add(RequestsOf(own.Spec))
	}
	return requests
}

// Shares reports whether the pod and a sibling name the same unallocated claim.
func (d *Demand) Shares() bool { return d != nil && len(d.shared) > 0 }

// Class is the one class of which the pod wants a number of devices and nothing more. It is empty for any other demand.
func (d *Demand) Class() string {
	classes := sets.New[string]()
	for _, e := range d.Extended {
		classes.Insert(e.Class)
	}
	for _, own := range d.Own {
		if !countsOnly(own.Spec) {
			return ""
		}
		classes.Insert(classesOf(own.Spec)...)
	}
	if len(classes) != 1 || len(d.Named) > 0 {
		return ""
	}
	return classes.UnsortedList()[0]
}

// countsOnly reports whether any devices of its classes would do for a claim.
func countsOnly(spec resourceapi.DeviceClaim) bool {
	return len(spec.Constraints) == 0 && !slices.ContainsFunc(spec.Requests, func(request resourceapi.DeviceRequest) bool {
		exact := request.Exactly
		return exact == nil || len(exact.Selectors)+len(exact.Tolerations) > 0 || exact.AllocationMode == resourceapi.DeviceAllocationModeAll
	})
}

// Unused lists the allocated claims that only the plan's pods could use, and that tie them to nodes or were made
// for them. A binding that failed leaves such a claim behind, and no controller frees it.
func (i *Inventory) Unused() (unused []*resourceapi.ResourceClaim) {
	for _, c := range i.allocatedClaims() {
		owner := metav1.GetControllerOfNoCopy(c)
		ours := owner != nil && i.planned.Has(owner.UID) || i.named.Has(c.UID) && c.Status.Allocation.NodeSelector != nil
		if ours && !slices.ContainsFunc(c.Status.ReservedFor, func(consumer resourceapi.ResourceClaimConsumerReference) bool { return !i.planned.Has(consumer.UID) }) {
			unused = append(unused, c)
		}
	}
	return unused
}
