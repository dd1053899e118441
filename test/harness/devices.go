package harness

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DeviceClass selects every device of a DRA driver, and has the driver's name.
func DeviceClass(driver string) *resourceapi.DeviceClass {
	return &resourceapi.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: driver},
		Spec: resourceapi.DeviceClassSpec{Selectors: []resourceapi.DeviceSelector{
			{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}},
		}},
	}
}

// NodeDevices is the ResourceSlice in which a driver publishes a node's devices.
func NodeDevices(driver, node string, n int) *resourceapi.ResourceSlice {
	slice := resourceSlice(driver, node, n)
	slice.Spec.NodeName = &node
	return slice
}

// NetworkDevices is a ResourceSlice of devices that every node reaches.
func NetworkDevices(driver string, n int) *resourceapi.ResourceSlice {
	slice := resourceSlice(driver, "network", n)
	slice.Spec.AllNodes = new(true)
	return slice
}

func resourceSlice(driver, pool string, n int) *resourceapi.ResourceSlice {
	slice := &resourceapi.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: pool + "." + driver},
		Spec:       resourceapi.ResourceSliceSpec{Driver: driver, Pool: resourceapi.ResourcePool{Name: pool, ResourceSliceCount: 1}},
	}
	for i := range n {
		slice.Spec.Devices = append(slice.Spec.Devices, resourceapi.Device{Name: fmt.Sprint("device-", i)})
	}
	return slice
}

// ResourceClaim asks for so many devices of a class, in a request named "devices".
func ResourceClaim(namespace, name, class string, count int64) *resourceapi.ResourceClaim {
	return &resourceapi.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{
			{Name: "devices", Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: class, Count: count}},
		}}},
	}
}

// ResourceClaimTemplate gives each pod that names it such a claim of its own.
func ResourceClaimTemplate(namespace, name, class string, count int64) *resourceapi.ResourceClaimTemplate {
	claim := ResourceClaim(namespace, name, class, count)
	return &resourceapi.ResourceClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: resourceapi.ResourceClaimTemplateSpec{Spec: claim.Spec}}
}

// Claims has the pod use a ResourceClaim.
func Claims(claim string) PodOption { return usesClaim(v1.PodResourceClaim{ResourceClaimName: &claim}) }

// ClaimsFrom has the pod use a claim of its own, made from a ResourceClaimTemplate.
func ClaimsFrom(template string) PodOption {
	return usesClaim(v1.PodResourceClaim{ResourceClaimTemplateName: &template})
}

func usesClaim(source v1.PodResourceClaim) PodOption {
	return func(pod *v1.Pod) {
		claim := *source.DeepCopy()
		claim.Name = fmt.Sprint("claim-", len(pod.Spec.ResourceClaims))
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, claim)
	}
}
