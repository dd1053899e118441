package capacity

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Cause is the kind of a change in the cluster.
type Cause int

// The causes that can let a waiting gang in.
const (
	// PodLeft means that a pod left Node, or shrank.
	PodLeft Cause = iota
	// RolledBack means that a member of a gang gave up its reservation on Node.
	RolledBack
	// NodeChanged means that Node is new, gone, or changed in a way that a Filter can see.
	NodeChanged
	// NominationEnded means that a preempting pod is no longer nominated.
	NominationEnded
	// MoreVictims is a pod that may be preempted again.
	MoreVictims
	// PodBound means that Pod has got its node, and NeighboursChanged that a bound pod has other labels. Affinity and
	// spread see both.
	PodBound
	NeighboursChanged
	// VolumesChanged is a change of a PersistentVolumeClaim, a PersistentVolume or an object of storage.k8s.io.
	VolumesChanged
	// DevicesChanged is a change of a ResourceClaim or a ResourceSlice.
	DevicesChanged
	// DeviceClassChanged can also help a pod that has no claims, by serving an extended resource.
	DeviceClassChanged
	// OtherObjectChanged is a change of an object that only a plugin from outside kube-scheduler watches.
	OtherObjectChanged
)

// OfObject reports whether it is a cause that ObjectChange gives.
func (c Cause) OfObject() bool { return c >= VolumesChanged }

// Causes is a set of them. It is a word of bits, since each change is tested against one for every class of waiting gangs.
type Causes uint32

// AnyCause holds all, and OnANode those that name a node.
const (
	AnyCause = ^Causes(0)
	OnANode  = Causes(1<<PodLeft | 1<<RolledBack | 1<<NodeChanged)
)

// With is the set with some more.
func (s Causes) With(causes ...Cause) Causes {
	for _, c := range causes {
		s |= 1 << c
	}
	return s
}

// Has reports whether a cause is in the set.
func (s Causes) Has(c Cause) bool { return s&(1<<c) != 0 }

// Change is one change in the cluster.
type Change struct {
	Cause Cause
	// Node and Free, its unrequested resources afterwards, are set for the first three causes.
	Node string
	Free Resources
	// Pod is the one that left or was bound.
	Pod *v1.Pod
	// Ended is true for a pod that left because it has finished or is gone.
	Ended bool
	// Object is the claim or class that changed, as claim.Key names it, and Freed the devices that it has given up.
	Object string
	Freed  []resourceapi.DeviceRequestAllocationResult
	// Affected lists what an object's change may have made better.
	Affected []claim.Ref
}

// ObjectChange is the change that a claim, a class, a volume or the like makes. old is nil for a new one, and object for
// one that is gone.
func ObjectChange(old, object metav1.Object) Change {
	last := cmp.Or(object, old)
	change := Change{Cause: causeOf(last), Affected: claim.Affected(old, object)}
	if last != nil {
		change.Object = claim.Key(last.GetNamespace(), last.GetName())
	}
	before, _ := old.(*resourceapi.ResourceClaim)
	after, _ := object.(*resourceapi.ResourceClaim)
	if before != nil && before.Status.Allocation != nil && (after == nil || after.Status.Allocation == nil) {
		change.Freed = before.Status.Allocation.Devices.Results
	}
	return change
}

func causeOf(object metav1.Object) Cause {
	switch object.(type) {
	case *v1.PersistentVolumeClaim, *v1.PersistentVolume, *storagev1.StorageClass, *storagev1.CSIStorageCapacity, *storagev1.CSIDriver, *storagev1.CSINode, *storagev1.VolumeAttachment:
		return VolumesChanged
	case *resourceapi.ResourceClaim, *resourceapi.ResourceSlice:
		return DevicesChanged
	case *resourceapi.DeviceClass:
		return DeviceClassChanged
	default:
		return OtherObjectChanged
	}
}

// Departure is the change that a pod makes by leaving its node.
func Departure(pod *v1.Pod) Change {
	return Change{Cause: PodLeft, Node: pod.Spec.NodeName, Pod: pod}
}

// End is the Departure of a pod that has finished or is gone.
func End(pod *v1.Pod) Change {
	change := Departure(pod)
	change.Ended = true
	return change
}

// Rollback is the change that a pod makes by giving up a node to which it was not bound yet.
func Rollback(pod *v1.Pod) Change {
	change := Departure(pod)
	if _, member := subject.GangOf(pod); member {
		change.Cause = RolledBack
	}
	return change
}

// Hint is what a change means for a gang that did not fit.
type Hint int

// The hints, from worst to best.
const (
	// Unchanged means that the change is of no concern.
	Unchanged Hint = iota
	// Restated means that the gang still cannot fit, and that the shortfall has new numbers for its message.
	Restated
	// Closer means that the gang still cannot fit, and the numbers in its message are old.
	Closer
	// Possible means that only a new plan can tell.
	Possible
	// Likely means that the capacity which was lacking is there.
	Likely
)

// Present is how the cluster stands for one gang.
type Present struct {
	// Free is what no pod on a node has requested.
	Free     func(node string) Resources
	Reserved Reservations
	// Released is true if a reservation that was in the gang's way no longer is.
	Released bool
}

// Shortfall is why a gang did not fit.
type Shortfall interface {
	// Why names the cause and the numbers.
	Why() reason.Wait
	// Causes holds those of the changes that it must observe.
	Causes() Causes
	// Observe takes a change into account. It may be too hopeful, but never too gloomy.
	Observe(Change) Hint
	// Recount says what is left of the changes that it has observed, now that others may have taken what they freed.
	// From then on it counts with the present reservations.
	Recount(Present) Hint
	// Concerns is false for a node that no pod's departure opens to the gang, such as a tainted one.
	Concerns(node string) bool
}

// Unproven is a shortfall found by trying, of which only the message is known. Any change may end it, but for
// a rollback: gangs that fail this way would otherwise wake one another for ever.
type Unproven reason.Wait

// Why implements Shortfall.
func (u Unproven) Why() reason.Wait { return reason.Wait(u) }

// Causes implements Shortfall.
func (Unproven) Causes() Causes { return AnyCause }

// Recount implements Shortfall.
func (Unproven) Recount(Present) Hint { return Likely }

// Concerns implements Shortfall.
func (Unproven) Concerns(string) bool { return true }

// Observe implements Shortfall.
func (Unproven) Observe(change Change) Hint {
	if change.Cause == RolledBack {
		return Unchanged
	}
	return Possible
}
