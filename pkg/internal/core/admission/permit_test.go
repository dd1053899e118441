package admission

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// The simulator cannot show this: its events are never behind the scheduler.
func TestPermitChargesAClaimThatNoEventHasToldOfYet(t *testing.T) {
	for devices, want := range map[int64]bool{2: true, 3: false} {
		now, profiles := time.Unix(0, 0), sets.New("muster")
		s := NewState(Config{GangProfiles: profiles, QuotaProfiles: profiles}, nil)
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "pod", UID: "pod"},
			Spec:       v1.PodSpec{SchedulerName: "muster", ResourceClaims: []v1.PodResourceClaim{{Name: "gpus", ResourceClaimTemplateName: new("template")}}},
		}
		s.Step(now, QuotaChanged{Namespace: "team", Spec: &elasticquota.Spec{Max: capacity.Resources{capacity.OfClass("gpu"): 2}}})
		s.Step(now, PodChanged{Pod: pod})

		pod = pod.DeepCopy()
		pod.Status.ResourceClaimStatuses = []v1.PodResourceClaimStatus{{Name: "gpus", ResourceClaimName: new("generated")}}
		generated := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "generated"}}
		generated.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "gpu", Count: devices}}}
		if got := s.TakeQuota(now, pod, []*resourceapi.ResourceClaim{generated}); got != want {
			t.Errorf("%d devices under a max of 2: permitted is %t", devices, got)
		}
	}
}
