package harness

import (
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// claimStream is a stream whose objects have resource versions, in the order in which they are written.
type claimStream struct {
	*stream
	rules    *claimRules
	revision int
}

func newClaimStream() *claimStream {
	s := &claimStream{stream: newStream()}
	s.rules = s.addClaimRules()
	s.rules.node(Node("node", 2), false, s.now)
	return s
}

func (s *claimStream) stamp(object metav1.Object) {
	s.revision++
	object.SetResourceVersion(strconv.Itoa(s.revision))
}

// run creates a pod and binds it.
func (s *claimStream) run(name string, options ...PodOption) {
	s.create(name, 0, options...)
	s.edit(func(pod *v1.Pod) {
		bind(pod)
		s.stamp(pod)
	}, name)
}

// allocated is the next version of a claim, with a device of a node, reserved for pods.
func (s *claimStream) allocated(name, node, device string, users ...string) *resourceapi.ResourceClaim {
	claim := s.unallocated(name)
	claim.Status.Allocation = &resourceapi.AllocationResult{
		Devices:      resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{{Driver: "driver", Pool: node, Device: device}}},
		NodeSelector: reaching(v1.LabelHostname, node).Required,
	}
	for _, user := range users {
		claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourceapi.ResourceClaimConsumerReference{UID: types.UID(user)})
	}
	return claim
}

func (s *claimStream) unallocated(name string) *resourceapi.ResourceClaim {
	claim := ResourceClaim("ns", name, "class", 1)
	s.stamp(claim)
	return claim
}

func (s *claimStream) see(claim *resourceapi.ResourceClaim) {
	s.rules.resourceClaim(claim, false, s.now)
}

func (s *claimStream) bindVolume(claimName, volume string) {
	claim := VolumeClaim("ns", claimName)
	claim.Spec.VolumeName = volume
	s.stamp(claim)
	s.rules.volumeClaim(claim, false, s.now)
}

// claimStories are named for the violation that they end in if broken is true.
var claimStories = map[string]func(s *claimStream, broken bool){
	"device driver/node/0 was allocated to ns/second while ns/first had it": func(s *claimStream, broken bool) {
		s.see(s.allocated("first", "node", "0"))
		if !broken {
			s.see(s.unallocated("first"))
		}
		s.see(s.allocated("second", "node", "0"))
		s.see(s.unallocated("first"))
		s.see(s.unallocated("second"))
	},
	`p was bound when ResourceClaim "late" was not allocated`: func(s *claimStream, broken bool) {
		// Its stream is behind the pods' either way.
		claim := s.allocated("late", "node", "0", "p")
		s.run("p", Claims("late"))
		if broken {
			s.stamp(claim)
		}
		s.see(claim)
	},
	`p was bound when ResourceClaim "" was not allocated`: func(s *claimStream, broken bool) {
		s.see(s.allocated("made", "node", "0", "p"))
		s.run("p", ClaimsFrom("template"), func(pod *v1.Pod) {
			if !broken {
				pod.Status.ResourceClaimStatuses = []v1.PodResourceClaimStatus{{Name: pod.Spec.ResourceClaims[0].Name, ResourceClaimName: new("made")}}
			}
		})
	},
	`p was bound when ResourceClaim "extended" was not reserved for it`: func(s *claimStream, broken bool) {
		s.see(s.allocated("extended", "node", "0", pick(broken, "other", "p")))
		s.run("p", func(pod *v1.Pod) {
			pod.Status.ExtendedResourceClaimStatus = &v1.PodExtendedResourceClaimStatus{ResourceClaimName: "extended"}
		})
	},
	`p was bound when ResourceClaim "c" was allocated on another node`: func(s *claimStream, broken bool) {
		claim := s.allocated("c", "other", "0", "p")
		if !broken {
			claim.Status.Allocation.NodeSelector = nil
		}
		s.see(claim)
		s.run("p", Claims("c"))
	},
	`p was bound when PersistentVolumeClaim "data" had no volume`: func(s *claimStream, broken bool) {
		s.bindVolume("data", pick(broken, "", "disk"))
		s.run("p", Mounts("data"))
		s.bindVolume("data", "disk")
	},
	`p was bound when PersistentVolumeClaim "p-volume-0" had no volume`: func(s *claimStream, broken bool) {
		s.bindVolume(pick(broken, "other-volume-0", "p-volume-0"), "disk")
		s.run("p", MountsEphemeral())
	},
	"ns/ended stays allocated": func(s *claimStream, broken bool) {
		s.see(s.allocated("ended", "node", "0", "p"))
		s.run("p", Claims("ended"))
		s.edit(succeed, "p")
		if !broken {
			s.see(s.unallocated("ended"))
		}
	},
	"ns/waiting stays allocated": func(s *claimStream, broken bool) {
		s.create("p", 0, Claims("waiting"))
		s.see(s.allocated("waiting", "node", "0", "p"))
		s.rules.resourceClaim(s.allocated("waiting", "node", "0"), !broken, s.now)
	},
	"ns/c keeps the annotation": func(s *claimStream, broken bool) {
		claim := s.unallocated("c")
		claim.Annotations = map[string]string{pick(broken, v1alpha1.AnnotationAllocatedFor, "other"): "g"}
		s.see(claim)
	},
}

func TestCheckerTellsClaimsThatAreMisusedFromOthers(t *testing.T) {
	for want, story := range claimStories {
		for _, broken := range []bool{true, false} {
			s := newClaimStream()
			story(s, broken)
			got := strings.Join(s.violations(s.now.Add(time.Minute)), "; ")
			if broken && !strings.Contains(got, want) || !broken && got != "" {
				t.Errorf("%s, broken: %t: got %q", want, broken, got)
			}
		}
	}
}
