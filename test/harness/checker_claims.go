package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// claimRules checks that no device is allocated twice, that a pod has its devices and volumes when it binds, and that
// nothing stays allocated without a pod that runs on it.
//
// All kinds are in one etcd, whose revisions are their resource versions. So the streams can be put in their true
// order, and no rule needs to allow for one being behind another.
type claimRules struct {
	world *world
	// nodes keeps those that have been deleted, for the pods that were bound to them.
	nodes        map[string]*v1.Node
	devices      versions[*resourceapi.ResourceClaim]
	volumeClaims versions[*v1.PersistentVolumeClaim]
	// bindings holds the pods as they were bound.
	bindings []*v1.Pod
	// holders holds the claim that each device is allocated to.
	holders map[string]types.NamespacedName
	found   []string
}

func newClaimRules(w *world) *claimRules {
	return &claimRules{
		world: w, nodes: map[string]*v1.Node{}, holders: map[string]types.NamespacedName{},
		devices: versions[*resourceapi.ResourceClaim]{}, volumeClaims: versions[*v1.PersistentVolumeClaim]{},
	}
}

// versions holds what each name has stood for, oldest first.
type versions[T metav1.Object] map[types.NamespacedName][]version[T]

type version[T metav1.Object] struct {
	revision int64
	// object is nil from a deletion on.
	object T
}

func revisionOf(object metav1.Object) int64 {
	revision, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64)
	return revision
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (v versions[T]) add(object T, deleted bool) {
	next := version[T]{revision: revisionOf(object)}
	if !deleted {
		next.object = object
	}
	v[keyOf(object)] = append(v[keyOf(object)], next)
}

// when returns what a name in the pod's namespace stood for when that version of the pod was written, or nil.
func (v versions[T]) when(pod *v1.Pod, name string) (object T) {
	for _, version := range v[types.NamespacedName{Namespace: pod.Namespace, Name: name}] {
		if version.revision < revisionOf(pod) {
			object = version.object
		}
	}
	return object
}

func (r *claimRules) node(node *v1.Node, _ bool, _ time.Time) { r.nodes[node.Name] = node }

func (r *claimRules) volumeClaim(claim *v1.PersistentVolumeClaim, deleted bool, _ time.Time) {
	r.volumeClaims.add(claim, deleted)
}

func (r *claimRules) resourceClaim(claim *resourceapi.ResourceClaim, deleted bool, _ time.Time) {
	r.devices.add(claim, deleted)
	key, holds := keyOf(claim), sets.New[string]()
	if allocation := claim.Status.Allocation; allocation != nil && !deleted {
		for _, result := range allocation.Devices.Results {
			holds.Insert(result.Driver + "/" + result.Pool + "/" + result.Device)
		}
	}
	for device, holder := range r.holders {
		if holder == key && !holds.Has(device) {
			delete(r.holders, device)
		}
	}
	for device := range holds {
		r.holders[device] = cmp.Or(r.holders[device], key)
		twice := fmt.Sprintf("Claims: device %s was allocated to %s while %s had it", device, key, r.holders[device])
		if r.holders[device] != key && !slices.Contains(r.found, twice) {
			r.found = append(r.found, twice)
		}
	}
}

func (r *claimRules) pod(e Event) {
	if e.IsBinding() && isMusters(e.New) {
		r.bindings = append(r.bindings, e.New)
	}
}

// resourceClaimsOf has "" for a claim that has yet to be made from its template.
func resourceClaimsOf(pod *v1.Pod) (names []string) {
	for _, claim := range pod.Spec.ResourceClaims {
		name := claim.ResourceClaimName
		for _, made := range pod.Status.ResourceClaimStatuses {
			if made.Name == claim.Name {
				name = made.ResourceClaimName
			}
		}
		names = append(names, *cmp.Or(name, new("")))
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, extended.ResourceClaimName)
	}
	return names
}

func volumeClaimsOf(pod *v1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, ephemeral.VolumeClaimName(pod, &volume))
		}
	}
	return names
}

// lacks says what a pod was bound without.
func (r *claimRules) lacks(pod *v1.Pod) (lacking []string) {
	for _, name := range resourceClaimsOf(pod) {
		switch claim := r.devices.when(pod, name); {
		case claim == nil || claim.Status.Allocation == nil:
			lacking = append(lacking, fmt.Sprintf("ResourceClaim %q was not allocated", name))
		case !slices.ContainsFunc(claim.Status.ReservedFor, func(user resourceapi.ResourceClaimConsumerReference) bool { return user.UID == pod.UID }):
			lacking = append(lacking, fmt.Sprintf("ResourceClaim %q was not reserved for it", name))
		case !r.reaches(claim.Status.Allocation.NodeSelector, pod.Spec.NodeName):
			lacking = append(lacking, fmt.Sprintf("ResourceClaim %q was allocated on another node", name))
		}
	}
	for _, name := range volumeClaimsOf(pod) {
		if claim := r.volumeClaims.when(pod, name); claim == nil || claim.Spec.VolumeName == "" {
			lacking = append(lacking, fmt.Sprintf("PersistentVolumeClaim %q had no volume", name))
		}
	}
	return lacking
}

func (r *claimRules) reaches(selector *v1.NodeSelector, node string) bool {
	if selector == nil {
		return true
	}
	matches, _ := corehelpers.MatchNodeSelectorTerms(r.nodes[node], selector) // the API server has validated it
	return matches
}

// leftOver lists the claims that are as only an attempt under way, or a pod that has just ended, may leave them.
func (r *claimRules) leftOver() (found []string) {
	used := sets.New[types.NamespacedName]()
	for _, pod := range r.world.pods {
		if pod.Spec.NodeName == "" {
			continue
		}
		for _, name := range resourceClaimsOf(pod) {
			used.Insert(types.NamespacedName{Namespace: pod.Namespace, Name: name})
		}
	}
	for key, all := range r.devices {
		switch claim := all[len(all)-1].object; {
		case claim == nil:
		case claim.Status.Allocation != nil && !used.Has(key):
			found = append(found, fmt.Sprintf("Claims: %s stays allocated, and no pod runs on it", key))
		case metav1.HasAnnotation(claim.ObjectMeta, v1alpha1.AnnotationAllocatedFor):
			found = append(found, fmt.Sprintf("Claims: %s keeps the annotation %s", key, v1alpha1.AnnotationAllocatedFor))
		}
	}
	return found
}

func (r *claimRules) violations(time.Time) []string {
	found := slices.Clone(r.found)
	for _, pod := range r.bindings {
		for _, lacking := range r.lacks(pod) {
			found = append(found, fmt.Sprintf("Claims: %s was bound when %s", pod.Name, lacking))
		}
	}
	return append(found, r.leftOver()...)
}
