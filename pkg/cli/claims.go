package cli

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// dra is the cluster's devices, and who has them.
type dra struct {
	classes []*resourceapi.DeviceClass
	slices  []*resourceapi.ResourceSlice
	claims  []*resourceapi.ResourceClaim
}

// dra has the claims of one namespace, or of all. It is empty for a cluster without DeviceClasses.
func (e *env) dra(namespace string) (d dra, err error) {
	api := e.Kube.ResourceV1()
	if d.classes, err = listAll[*resourceapi.DeviceClass](e, api.DeviceClasses().List, ""); apierrors.IsNotFound(err) {
		return d, nil
	} else if len(d.classes) == 0 {
		return d, err
	}
	var claimsErr error
	d.slices, err = listAll[*resourceapi.ResourceSlice](e, api.ResourceSlices().List, "")
	d.claims, claimsErr = listAll[*resourceapi.ResourceClaim](e, api.ResourceClaims(namespace).List, "")
	return d, cmp.Or(err, claimsErr)
}

// visibleDRA is dra for a command that does without it if the user may not see it.
func (e *env) visibleDRA(namespace string) (dra, error) {
	d, err := e.dra(namespace)
	if apierrors.IsForbidden(err) {
		return dra{}, nil
	}
	return d, err
}

// objectsBeside is what the planner needs, with the claims as they would be if only the given pods were bound.
func (d dra) objectsBeside(bound []*v1.Pod) []metav1.Object {
	present := sets.New[types.UID]()
	for _, pod := range bound {
		present.Insert(pod.UID)
	}
	claims := make([]*resourceapi.ResourceClaim, len(d.claims))
	for i, c := range d.claims {
		claims[i] = claim.Without(c, func(consumer resourceapi.ResourceClaimConsumerReference) bool { return !present.Has(consumer.UID) })
	}
	return slices.Concat(asObjects(d.classes), asObjects(d.slices), asObjects(claims))
}

func asObjects[T metav1.Object](list []T) []metav1.Object {
	objects := make([]metav1.Object, len(list))
	for i, object := range list {
		objects[i] = object
	}
	return objects
}

// storageOf is what the planner needs to know of volumes, if one of the pods has a claim.
func (e *env) storageOf(pods []*v1.Pod) ([]metav1.Object, error) {
	if !slices.ContainsFunc(pods, func(pod *v1.Pod) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return volumes.ClaimName(pod, &v) != "" })
	}) {
		return nil, nil
	}
	claims, claimsErr := listAll[*v1.PersistentVolumeClaim](e, e.Kube.CoreV1().PersistentVolumeClaims(pods[0].Namespace).List, "")
	all, volumesErr := listAll[*v1.PersistentVolume](e, e.Kube.CoreV1().PersistentVolumes().List, "")
	classes, classesErr := listAll[*storagev1.StorageClass](e, e.Kube.StorageV1().StorageClasses().List, "")
	return slices.Concat(asObjects(claims), asObjects(all), asObjects(classes)), cmp.Or(claimsErr, volumesErr, classesErr)
}

// counts is the nodes' own devices as amounts, so that they can be shown like any other resource. A class's devices count
// under its name as a resource, and under its extended resource name.
type counts struct {
	byNode map[string]capacity.Resources
	// byPod gives a claim's devices to its first consumer.
	byPod map[types.UID]capacity.Resources
	// extended gives the extended resource of each class that has one.
	extended map[v1.ResourceName]v1.ResourceName
}

type deviceID struct{ driver, pool, name string }

func (d dra) count(ctx context.Context) counts {
	c := counts{map[string]capacity.Resources{}, map[types.UID]capacity.Resources{}, map[v1.ResourceName]v1.ResourceName{}}
	selectors, byDevice := devices.NewSelectors(), map[deviceID]capacity.Resources{}
	for _, slice := range d.slices {
		for i := 0; slice.Spec.NodeName != nil && i < len(slice.Spec.Devices); i++ {
			device, amounts := &slice.Spec.Devices[i], capacity.Resources{}
			for _, class := range d.classes {
				if selected, _ := selectors.Selects(ctx, class.Spec.Selectors, slice.Spec.Driver, device); !selected {
					continue
				}
				if amounts[capacity.OfClass(class.Name)] = 1; class.Spec.ExtendedResourceName != nil {
					name := v1.ResourceName(*class.Spec.ExtendedResourceName)
					amounts[name], c.extended[capacity.OfClass(class.Name)] = 1, name
				}
			}
			byDevice[deviceID{slice.Spec.Driver, slice.Spec.Pool.Name, device.Name}] = amounts
			c.byNode[*slice.Spec.NodeName] = sum(c.byNode[*slice.Spec.NodeName], amounts)
		}
	}
	for _, allocated := range d.claims {
		for _, device := range ptr.Deref(allocated.Status.Allocation, resourceapi.AllocationResult{}).Devices.Results {
			if consumers := allocated.Status.ReservedFor; len(consumers) > 0 && !ptr.Deref(device.AdminAccess, false) {
				c.byPod[consumers[0].UID] = sum(c.byPod[consumers[0].UID], byDevice[deviceID{device.Driver, device.Pool, device.Device}])
			}
		}
	}
	return c
}

func sum(total, more capacity.Resources) capacity.Resources {
	if total == nil {
		total = capacity.Resources{}
	}
	total.Add(more)
	return total
}

// offers is what a node has, its devices included.
func (c counts) offers(node *v1.Node) capacity.Resources {
	return larger(capacity.FromList(node.Status.Allocatable), c.byNode[node.Name])
}

// takes is what a pod requests, and the devices that it has. An extended resource can be both.
func (c counts) takes(pod *v1.Pod) capacity.Resources {
	return larger(capacity.Requests(pod), c.byPod[pod.UID])
}

// held names the devices in a reservation as takes does.
func (c counts) held(room capacity.Resources) capacity.Resources {
	for class, name := range c.extended {
		room[name] = max(room[name], room[class])
	}
	return room
}

func larger(a, b capacity.Resources) capacity.Resources {
	for name, amount := range b {
		a[name] = max(a[name], amount)
	}
	return a
}

// asks is what a waiting pod requests, with the devices of its claims by class.
func (d dra) asks(pod *v1.Pod) capacity.Resources {
	asked := capacity.Requests(pod)
	for _, c := range d.claims {
		named := slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry v1.PodResourceClaim) bool { return ptr.Deref(entry.ResourceClaimName, "") == c.Name })
		if c.Namespace == pod.Namespace && (named || metav1.IsControlledBy(c, pod)) {
			asked.Add(devices.RequestsOf(c.Spec.Devices))
		}
	}
	return asked
}
