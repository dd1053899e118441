package scenario

import (
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

// UseClaims starts the controllers for devices and volumes, and has the checker judge those too.
func (s *Scenario) UseClaims() {
	s.T.Helper()
	s.removeWithClasses()
	s.T.Cleanup(s.removeWithClasses)
	s.Must(s.CheckClaims(s.Ctx, s.Checker))
	s.Adopt(s.StartClaimControllers(s.Ctx))
	s.claims = true
}

func (s *Scenario) removeWithClasses() {
	s.removeDevicesAndVolumes()
	s.removeAll(&storagev1.StorageClassList{})
}

func (s *Scenario) removeDevicesAndVolumes() {
	s.removeAll(&resourceapi.ResourceSliceList{}, &resourceapi.DeviceClassList{}, &resourceapi.ResourceClaimTemplateList{}, &resourceapi.ResourceClaimList{},
		&v1.PersistentVolumeClaimList{}, &v1.PersistentVolumeList{})
}

// removeAll deletes every object of some kinds, and does not wait for their finalizers.
func (s *Scenario) removeAll(lists ...client.ObjectList) {
	for _, list := range lists {
		s.Must(s.Client.List(s.Ctx, list))
		s.Must(meta.EachListItem(list, func(item runtime.Object) error {
			object := item.(client.Object)
			err := s.Client.Delete(s.Ctx, object)
			if err == nil {
				err = s.Client.Patch(s.Ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`)))
			}
			return client.IgnoreNotFound(err)
		}))
	}
}

// Driver names the DRA driver of the test or chapter, and its DeviceClass.
func (s *Scenario) Driver() string { return s.Namespace + ".example.com" }

// DeviceNodes adds a node without GPUs for each number of the driver's devices, and returns their names.
func (s *Scenario) DeviceNodes(devices ...int) []string {
	s.T.Helper()
	s.Must(client.IgnoreAlreadyExists(s.Client.Create(s.Ctx, harness.DeviceClass(s.Driver()))))
	nodes := s.Nodes(make([]int, len(devices))...)
	for i, node := range nodes {
		s.Create(harness.NodeDevices(s.Driver(), node, devices[i]))
	}
	return nodes
}

// ServeGPUs has the driver's devices meet requests for harness.GPU.
func (s *Scenario) ServeGPUs() {
	s.T.Helper()
	class := harness.DeviceClass(s.Driver())
	class.Name, class.Spec.ExtendedResourceName = "gpu."+class.Name, new(string(harness.GPU))
	s.Create(class)
}

// OwnDevices creates a ResourceClaimTemplate. Each pod with the option asks for so many devices, instead of a GPU.
func (s *Scenario) OwnDevices(count int64) harness.PodOption {
	s.T.Helper()
	template := harness.ResourceClaimTemplate(s.Namespace, "", s.Driver(), count)
	template.GenerateName = "devices-"
	s.Create(template)
	return insteadOfAGPU(harness.ClaimsFrom(template.Name))
}

// SharedDevices creates a ResourceClaim for so many devices. All pods with the option use it, instead of a GPU.
func (s *Scenario) SharedDevices(name string, count int64) harness.PodOption {
	s.T.Helper()
	s.Create(harness.ResourceClaim(s.Namespace, name, s.Driver(), count))
	return insteadOfAGPU(harness.Claims(name))
}

func insteadOfAGPU(claims harness.PodOption) harness.PodOption {
	return func(pod *v1.Pod) {
		harness.CPU("1")(pod)
		claims(pod)
	}
}

// ResourceClaim reads one.
func (s *Scenario) ResourceClaim(name string) *resourceapi.ResourceClaim {
	s.T.Helper()
	var claim resourceapi.ResourceClaim
	s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, &claim))
	return &claim
}

// Volume creates a PersistentVolumeClaim. All pods with the option mount it.
func (s *Scenario) Volume(name string, options ...harness.VolumeOption) harness.PodOption {
	s.T.Helper()
	s.Create(harness.VolumeClaim(s.Namespace, name, options...))
	return harness.Mounts(name)
}

// VolumeClaim reads one.
func (s *Scenario) VolumeClaim(name string) *v1.PersistentVolumeClaim {
	s.T.Helper()
	var claim v1.PersistentVolumeClaim
	s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, &claim))
	return &claim
}
