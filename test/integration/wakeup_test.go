package integration

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestEveryOrderOfArrivalStartsTheGang(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(24)
	s.Start()
	for _, pause := range []bool{false, true} {
		// The members are alike, so only the PodGroup's place among them matters.
		for groupAt := range 4 {
			name := fmt.Sprint("g-", groupAt, "-", pause)
			var gang scenario.Pods
			for step := range 4 {
				if step == groupAt {
					s.Group(name, 3)
				} else {
					gang = append(gang, s.Pod(fmt.Sprint(name, "-", step), h.In(name)))
				}
				if pause && step < 3 && len(gang) > 0 {
					s.Say(map[bool]string{true: "PodGroupNotFound", false: "WaitingForMembers"}[step < groupAt], name, gang...)
				}
			}
			s.Bind(gang...)
		}
	}
}

func TestEditingMinMemberWakesTheGang(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start()
	group, gang := s.Group("g", 4), s.Members("g", 3)
	s.Say("WaitingForMembers", "3 of 4 members exist", gang...)
	s.Patch(group, `{"spec": {"minMember": 3}}`)
	s.Bind(gang...)
}

func TestEachKindOfChangeWakesAWaitingGang(t *testing.T) {
	const taint = `{"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}`
	node := h.Node("node-1", 1)
	type change func(s *scenario.Scenario, gang scenario.Pods)
	patch := func(text string) change { return func(s *scenario.Scenario, _ scenario.Pods) { s.Patch(node, text) } }
	for name, c := range map[string]struct {
		block, unblock change
		message        string
	}{
		"uncordon": {patch(`{"spec": {"unschedulable": true}}`), patch(`{"spec": {"unschedulable": false}}`), "1 node(s) were unschedulable"},
		"untaint":  {patch(taint), patch(`{"spec": {"taints": null}}`), "untolerated taint"},
		"toleration": {patch(taint), func(s *scenario.Scenario, gang scenario.Pods) {
			s.Patch(gang[1], `{"spec": {"tolerations": [{"operator": "Exists"}, {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}, {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}]}}`)
		}, "untolerated taint"},
		"finish": {
			func(s *scenario.Scenario, _ scenario.Pods) {
				s.Pod("other", h.On(node.Name), h.Scheduler("default-scheduler"))
			},
			func(s *scenario.Scenario, _ scenario.Pods) { s.Succeed(h.Pod(s.Namespace, "other")) }, "short of nvidia.com/gpu",
		},
		"leave": {patch(taint), func(s *scenario.Scenario, gang scenario.Pods) {
			s.Patch(gang[1], `{"metadata": {"labels": {"scheduling.x-k8s.io/pod-group": null}}}`)
			s.Bind(gang[1])
			s.Slots(2)
			s.Pod("third", h.In("g"))
		}, "1 of 2 fit"},
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario.New(t)
			s.Slots(2)
			gang := s.Gang("g", 2)
			c.block(s, gang)
			s.Start()
			s.Say("Unschedulable", c.message, gang...)
			c.unblock(s, gang)
			s.Bind(gang...)
		})
	}
}

func TestGangWaitsForTheFirstNode(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	gang := s.Gang("g", 2)
	s.Say("Unschedulable", "no nodes", gang...)
	s.Nodes(2)
	s.Bind(gang...)
}

func TestGangWaitsForItsVolume(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Start()
	gang := s.Gang("g", 2, func(pod *v1.Pod) {
		pod.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	})
	s.Say(waitingForClaims, "PersistentVolumeClaim data does not exist", gang...)

	size, shared := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{v1.ReadWriteMany}
	s.Create(&v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Spec: v1.PersistentVolumeSpec{
		Capacity: size, AccessModes: shared, PersistentVolumeSource: v1.PersistentVolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/data"}},
	}})
	s.Create(&v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "data", Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: s.Namespace, AccessModes: shared, Resources: v1.VolumeResourceRequirements{Requests: size}},
	})
	s.Bind(gang...)
}
