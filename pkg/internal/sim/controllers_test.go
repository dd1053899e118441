package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// driver is also the name of its DeviceClass, which serves GPUs as an extended resource.
const driver, fabric = "gpu.example.com", "fabric.example.com"

const team = "team"

// controllers stands in for those of claims and volumes, and for a provisioner.
type controllers struct {
	*world
	// lag is how long devices stay allocated after their last pod, and provisioning how long a volume takes.
	lag, provisioning time.Duration
	// stuck picks the claims whose volume does not come.
	stuck     func(*v1.PersistentVolumeClaim) bool
	templates map[string]resourceapi.DeviceClaim
	// byClaim has each new pod ask for its GPUs with a claim.
	byClaim bool
}

// withClaims starts the controllers. It adds classes for GPUs, for a fabric that all nodes reach, for volumes that are
// provisioned, and for local ones.
func (w *world) withClaims() *controllers {
	c := &controllers{world: w, templates: map[string]resourceapi.DeviceClaim{}, stuck: func(*v1.PersistentVolumeClaim) bool { return false }}
	for n := range 9 {
		c.templates[fmt.Sprint(n, "-gpus")] = wanting(driver, n)
	}
	w.controllers, w.WatchObjects, w.namespace = c, c.objectChanged, team
	w.Watch(c.podChanged)
	w.SetObject(deviceClass(driver, new(string(gpu))))
	w.SetObject(deviceClass(fabric, nil))
	w.SetObject(storageClass("provisioned", "csi.example.com"))
	w.SetObject(storageClass("local", volume.NotSupportedProvisioner))
	return c
}

// addFabric adds devices that all nodes reach.
func (c *controllers) addFabric(channels int) {
	slice := sliceOf(fabric, "all", channels)
	slice.Spec.NodeName, slice.Spec.AllNodes = nil, new(true)
	c.SetObject(slice)
}

func selecting(expression string) []resourceapi.DeviceSelector {
	return []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{Expression: expression}}}
}

func deviceClass(name string, extended *string) *resourceapi.DeviceClass {
	return &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       resourceapi.DeviceClassSpec{ExtendedResourceName: extended, Selectors: selecting(fmt.Sprintf("device.driver == %q", name))},
	}
}

func storageClass(name, provisioner string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
}

// sliceOf has devices whose attribute index counts from 0.
func sliceOf(driver, node string, devices int) *resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: node + "-" + driver},
		Spec:       resourceapi.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourceapi.ResourcePool{Name: node, ResourceSliceCount: 1}},
	}
	for i := range devices {
		slice.Spec.Devices = append(slice.Spec.Devices, resourceapi.Device{
			Name: fmt.Sprint("device-", i), Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"index": {IntValue: new(int64(i))}},
		})
	}
	return slice
}

func wanting(class string, count int, expressions ...string) resourceapi.DeviceClaim {
	request := &resourceapi.ExactDeviceRequest{DeviceClassName: class, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: int64(count)}
	for _, expression := range expressions {
		request.Selectors = append(request.Selectors, selecting(expression)...)
	}
	return resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "devices", Exactly: request}}}
}

// serveByDRA moves a node's GPUs from a device plugin to the driver. Its capacity keeps their number, for the oracle.
func (c *controllers) serveByDRA(node *v1.Node) {
	node = node.DeepCopy()
	node.Status.Capacity = v1.ResourceList{gpu: node.Status.Allocatable[gpu]}
	delete(node.Status.Allocatable, gpu)
	c.SetNode(node)
	c.SetObject(sliceOf(driver, node.Name, int(amount(node.Status.Capacity, gpu))))
}

// newDRAWorld is newWorld with all GPUs from the driver.
func newDRAWorld(t tester, args string, gpus ...int) *controllers {
	c := newWorld(t, args, gpus...).withClaims()
	for i := range gpus {
		c.serveByDRA(c.nodes[fmt.Sprint("n", i)])
	}
	return c
}

// fromTemplate gives a pod a claim of its own in the place of its GPUs. Its limit keeps their number, for the oracle.
func fromTemplate(name string) option {
	return func(pod *v1.Pod) {
		resources := &pod.Spec.Containers[0].Resources
		resources.Limits = v1.ResourceList{gpu: resources.Requests[gpu]}
		delete(resources.Requests, gpu)
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, v1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &name})
	}
}

func claimsGPUs(n int) option { return fromTemplate(fmt.Sprint(n, "-gpus")) }

func uses(name string) option {
	return func(pod *v1.Pod) {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, v1.PodResourceClaim{Name: name, ResourceClaimName: &name})
	}
}

func mounts(name string) option {
	return func(pod *v1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}})
	}
}

// ownVolume is an ephemeral one.
func ownVolume(class string) option {
	return func(pod *v1.Pod) {
		template := &v1.PersistentVolumeClaimTemplate{Spec: volumeClaim("", class, v1.ReadWriteOnce).Spec}
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: "scratch", VolumeSource: v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{VolumeClaimTemplate: template}}})
	}
}

func resourceClaim(name string, devices resourceapi.DeviceClaim) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: name}, Spec: resourceapi.ResourceClaimSpec{Devices: devices}}
}

var gibibyte = v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}

func volumeClaim(name, class string, mode v1.PersistentVolumeAccessMode) *v1.PersistentVolumeClaim {
	return &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: name},
		Spec:       v1.PersistentVolumeClaimSpec{StorageClassName: &class, AccessModes: []v1.PersistentVolumeAccessMode{mode}, Resources: v1.VolumeResourceRequirements{Requests: gibibyte}},
	}
}

// volumeOf can be reached from the nodes with a label, or with an empty key from all.
func volumeOf(name, class, key, value string) *v1.PersistentVolume {
	pv := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1.PersistentVolumeStatus{Phase: v1.VolumeAvailable},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName: class, Capacity: gibibyte, AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce, v1.ReadWriteMany},
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "csi.example.com", VolumeHandle: name}},
		},
	}
	if key != "" {
		term := v1.NodeSelectorTerm{MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}}}}
		pv.Spec.NodeAffinity = &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{term}}}
	}
	return pv
}

func (c *controllers) podChanged(old, pod *v1.Pod) {
	switch {
	case old == nil:
		c.After(0, func() { c.generate(pod) })
	case pod == nil || podstate.Finished(pod):
		c.After(c.lag, func() { c.release(old) })
	case occupies(pod) && !occupies(old):
		c.checkClaims(pod)
	}
}

func controlledBy(pod *v1.Pod) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
}

// generate makes a pod's claims from their templates, and only then names them in its status.
func (c *controllers) generate(pod *v1.Pod) {
	for i, v := range pod.Spec.Volumes {
		if v.Ephemeral != nil {
			c.SetObject(&v1.PersistentVolumeClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: team, Name: volumes.ClaimName(pod, &pod.Spec.Volumes[i]), OwnerReferences: controlledBy(pod)}, Spec: v.Ephemeral.VolumeClaimTemplate.Spec,
			})
		}
	}
	for _, entry := range pod.Spec.ResourceClaims {
		if devices, found := c.templates[entry.Name]; found && entry.ResourceClaimTemplateName != nil {
			generated := resourceClaim(pod.Name+"-"+entry.Name, devices)
			generated.Namespace, generated.OwnerReferences = pod.Namespace, controlledBy(pod)
			c.SetObject(generated)
			c.Edit(pod.UID, func(pod *v1.Pod) {
				pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, v1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &generated.Name})
			})
		}
	}
}

func (c *controllers) resourceClaims() []*resourceapi.ResourceClaim {
	all, _ := c.ResourceClaims().List()
	slices.SortFunc(all, func(a, b *resourceapi.ResourceClaim) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (c *controllers) allocated() (names []string) {
	for _, stored := range c.resourceClaims() {
		if stored.Status.Allocation != nil {
			names = append(names, stored.Name)
		}
	}
	return names
}

func (c *controllers) release(pod *v1.Pod) {
	for _, stored := range c.resourceClaims() {
		if metav1.IsControlledBy(stored, pod) {
			c.DeleteObject(stored)
		} else if slices.Contains(stored.Status.ReservedFor, claim.Consumer(pod)) {
			c.SetObject(claim.Without(stored, func(consumer resourceapi.ResourceClaimConsumerReference) bool { return consumer.UID == pod.UID }))
		}
	}
}

func (c *controllers) volumeClaim(name string) *v1.PersistentVolumeClaim {
	found, _ := c.informers.Core().V1().PersistentVolumeClaims().Lister().PersistentVolumeClaims(team).Get(name)
	return found
}

func (c *controllers) objectChanged(object metav1.Object) {
	switch object := object.(type) {
	case *resourceapi.ResourceClaim:
		c.checkDevices()
		for _, consumer := range object.Status.ReservedFor {
			if pod := c.Pod(consumer.UID); pod == nil || podstate.Finished(pod) {
				c.After(c.lag, func() { c.release(&v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: consumer.Name, UID: consumer.UID}}) })
			}
		}
	case *v1.PersistentVolumeClaim:
		if volume.IsDelayBindingProvisioning(object) && !volumes.Bound(object) && !c.stuck(object) {
			c.After(c.provisioning, func() { c.provision(object.Name, "", "") })
		}
	case *v1.PersistentVolume:
		if object.Spec.ClaimRef != nil {
			c.After(0, func() {
				bound := c.volumeClaim(object.Spec.ClaimRef.Name).DeepCopy()
				bound.Spec.VolumeName = object.Name
				metav1.SetMetaDataAnnotation(&bound.ObjectMeta, volume.AnnBindCompleted, "yes")
				c.SetObject(bound)
			})
		}
	}
}

func (c *controllers) provision(name, key, value string) {
	pv, _, _ := volume.GetBindVolumeToClaim(volumeOf("pv-"+name, "provisioned", key, value), c.volumeClaim(name))
	c.SetObject(pv)
}

// checkDevices fails if two claims have one device.
func (c *controllers) checkDevices() {
	seen := sets.New[string]()
	for _, stored := range c.resourceClaims() {
		for i := 0; stored.Status.Allocation != nil && i < len(stored.Status.Allocation.Devices.Results); i++ {
			device := stored.Status.Allocation.Devices.Results[i]
			name := strings.Join([]string{device.Driver, device.Pool, device.Device}, "/")
			if seen.Has(name) && device.ShareID == nil {
				c.t.Fatalf("device %s is allocated to %s and another claim", name, stored.Name)
			}
			seen.Insert(name)
		}
	}
}

// checkClaims fails if a pod is bound without its devices.
func (c *controllers) checkClaims(pod *v1.Pod) {
	claims := c.ResourceClaimsOf(pod)
	if len(claims) < len(pod.Spec.ResourceClaims) || slices.ContainsFunc(claims, func(stored *resourceapi.ResourceClaim) bool {
		return !slices.Contains(stored.Status.ReservedFor, claim.Consumer(pod))
	}) {
		c.t.Fatalf("%s is bound without its ResourceClaims", pod.Name)
	}
}

func (c *controllers) boundVolumes() int {
	all, _ := c.informers.Core().V1().PersistentVolumeClaims().Lister().List(labels.Everything())
	return len(slices.DeleteFunc(all, func(stored *v1.PersistentVolumeClaim) bool { return !volumes.Bound(stored) }))
}
