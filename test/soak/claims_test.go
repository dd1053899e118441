package soak

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/muster-scheduler/muster/test/harness"
)

// A node has as many devices of gpuDriver as GPUs, and a pod claims as many as it asks GPUs, or none. networkDriver has
// a device for every gang, and every volume reaches every node. So what fits by the checker's count fits its claims too,
// once those of the pods that have ended are freed.
const gpuDriver, networkDriver = "gpu.example.com", "network.example.com"

// installDrivers publishes the devices, and starts the controllers for claims and volumes.
func (s *soak) installDrivers() {
	s.UseClaims()
	s.Create(h.DeviceClass(gpuDriver))
	s.Create(h.DeviceClass(networkDriver))
	s.Create(h.NetworkDevices(networkDriver, beats))
	for i := range nodes {
		s.Create(h.NodeDevices(gpuDriver, machine(i).Name, gpusPerNode))
	}
	for n := int64(1); n <= gpusPerNode; n++ {
		s.Create(h.ResourceClaimTemplate(s.Namespace, templateFor(n), gpuDriver, n))
	}
	factory := informers.NewSharedInformerFactoryWithOptions(s.Kube, 0, informers.WithNamespace(s.Namespace))
	for _, informer := range []cache.SharedInformer{factory.Resource().V1().ResourceClaims().Informer(), factory.Core().V1().PersistentVolumeClaims().Informer()} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, claim any) { s.story.claim(claim.(client.Object)) }})
		s.Must(err)
		s.claims = append(s.claims, informer.GetStore())
	}
	factory.Start(s.Ctx.Done())
}

func templateFor(devices int64) string { return fmt.Sprint("devices-", devices) }

// claimsItsGPUs must follow the option that says how many those are.
func claimsItsGPUs(pod *v1.Pod) {
	h.ClaimsFrom(templateFor(pod.Spec.Containers[0].Resources.Requests.Name(h.GPU, "").Value()))(pod)
}

func (s *soak) provisioning() h.VolumeOption {
	return h.ProvisionedIn(time.Duration(s.dice.IntN(3)) * 200 * time.Millisecond)
}

// ownClaims draws the devices and the volume that a pod has to itself.
func (s *soak) ownClaims() []h.PodOption {
	return s.some(odds{30, claimsItsGPUs}, odds{10, h.MountsEphemeral(s.provisioning())})
}

// equip perhaps gives each member of a gang claims of its own, and all of them one device and one volume.
func (s *soak) equip(g *gang) *gang {
	name, options := g.group.Name, s.some(odds{50, claimsItsGPUs}, odds{20, h.MountsEphemeral(s.provisioning())})
	if s.chance(30) {
		s.Create(h.ResourceClaim(s.Namespace, name, networkDriver, 1))
		options = append(options, h.Claims(name))
	}
	if s.chance(30) {
		options = append(options, s.Volume(name, h.ReadWriteMany, s.provisioning()))
	}
	for _, member := range g.members {
		member.options = slices.Concat(member.options, options)
	}
	return g
}

// collectClaims deletes the claims whose pod is gone. Kubernetes' garbage collector would delete the gangs' pods as
// well, since their Jobs do not exist.
func (s *soak) collectClaims() {
	for _, store := range s.claims {
		for _, item := range store.List() {
			claim := item.(client.Object)
			if owner := metav1.GetControllerOf(claim); owner != nil && claim.GetDeletionTimestamp() == nil && !s.History.Of(owner.UID).Deleted.IsZero() {
				s.writeOnce(claim, func() error { return s.Client.Delete(s.Ctx, claim, client.Preconditions{UID: new(claim.GetUID())}) })
			}
		}
	}
}
