package devices

import (
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Shortage counts the devices that are freed towards the pods that a plan could not place. It does not hear of those
// that are taken again, so it may be too hopeful.
type Shortage struct {
	// lacking is how many pods of a size find no devices, and left what each pool has free beyond whole pods.
	lacking, size int64
	left          map[pool]int64
}

// Shortage is for so many pods that each want at least size devices of the resources. Nothing may be placed.
func (l *Ledger) Shortage(nodes []fwk.NodeInfo, resources []v1.ResourceName, pods, size int64) *Shortage {
	s := &Shortage{lacking: pods, size: max(1, size), left: map[pool]int64{}}
	for _, node := range nodes {
		for _, name := range resources {
			free := map[pool]int64{}
			for id := range l.selectionOf(node.Node(), name).ids {
				key := pool{id.Driver.String(), id.Pool.String()}
				if free[key]++; l.state.AllocatedDevices.Has(id) {
					free[key]--
				}
			}
			for key, count := range free {
				s.left[key] = max(s.left[key], count%s.size)
			}
		}
	}
	return s
}

// Ends takes freed devices, and reports whether they make up for the last of the pods. A nil Shortage never ends.
func (s *Shortage) Ends(freed []resourceapi.DeviceRequestAllocationResult) bool {
	if s == nil {
		return false
	}
	before := s.lacking
	for _, device := range freed {
		key := pool{device.Driver, device.Pool}
		if left, wanted := s.left[key]; wanted {
			s.lacking, s.left[key] = s.lacking-(left+1)/s.size, (left+1)%s.size
		}
	}
	return s.lacking <= 0 && s.lacking < before
}

// Wants lists the classes that a demand may take devices of, as resources, and how many devices it takes at least.
func (d *Demand) Wants() (resources []v1.ResourceName, least int64) {
	var classes []string
	for _, e := range d.Extended {
		classes, least = append(classes, e.Class), least+e.Count
	}
	for _, own := range d.Own {
		classes = append(classes, classesOf(own.Spec)...)
	}
	for _, c := range d.shared {
		classes = append(classes, classesOf(c.Spec.Devices)...)
	}
	for _, class := range classes {
		resources = append(resources, capacity.OfClass(class))
	}
	if d.Class() == "" {
		return resources, 1
	}
	return resources, least + d.Requests()[capacity.OfClass(d.Class())]
}
