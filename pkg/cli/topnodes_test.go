package cli

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func TestRoomHeldOfOneKindOfGPULeavesTheOtherFree(t *testing.T) {
	four, three := resource.MustParse("4"), resource.MustParse("3")
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "mixed"}, Status: v1.NodeStatus{Allocatable: v1.ResourceList{"nvidia.com/gpu": four, "amd.com/gpu": four}}}
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "running"}, Spec: v1.PodSpec{
		NodeName: "mixed", Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{"nvidia.com/gpu": three}}}},
	}}
	record := &v1alpha1.RunRecord{Status: v1alpha1.RunRecordStatus{Gang: &v1alpha1.GangStatus{
		Reserved: []v1alpha1.ReservedRoom{{Nodes: []string{"mixed"}, Resources: v1.ResourceList{"nvidia.com/gpu": four}}},
	}}}
	use := usesOf([]*v1.Node{node}, []*v1.Pod{pod}, []*v1alpha1.RunRecord{record}, counts{})[0]
	if use.Used != 3 || use.Held != 1 || use.Free != 4 {
		t.Errorf("the node has %+v", use)
	}
}
