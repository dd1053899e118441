package integration

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func minResources(name v1.ResourceName, amount string) func(*pgv1alpha1.PodGroup) {
	return func(group *pgv1alpha1.PodGroup) {
		group.Spec.MinResources = v1.ResourceList{name: resource.MustParse(amount)}
	}
}

func TestMixedShapesArePackedWhereGreedyFails(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(7, 7)
	s.Group("g", 6)
	var gang scenario.Pods
	for i, gpus := range []int{2, 2, 2, 2, 3, 3} {
		gang = append(gang, s.Pod(fmt.Sprint("g-", i), h.In("g"), h.GPUs(gpus)))
	}
	s.Start()
	s.Bind(gang...)
	s.Record("g", failedAttempts(0))
}

func TestSpareThatFitsNowhereDoesNotFailTheGang(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Group("g", 2)
	spare, gang := s.Pod("a-spare", h.In("g"), h.GPUs(8)), s.Members("g", 2)
	s.Start()
	s.Bind(gang...)
	s.Say("Unschedulable", "Insufficient nvidia.com/gpu", spare)
	s.Nodes(8)
	s.Bind(spare)
}

func TestMinResourcesMustBeFree(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start()
	s.Group("g", 1, minResources(h.GPU, "4"))
	driver := s.Members("g", 1)
	s.Say("Unschedulable", "minResources asks for 4, and 3 is free", driver...)
	s.Slots(1)
	s.Bind(driver...)
	s.Bind(s.Pods("executor", 3, h.In("g"))...)
}

func TestAntiAffinityIsCountedWithoutAnAttempt(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8, 8)
	s.Start()
	gang := s.Gang("g", 3, func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: sameGang("g")}}
	})
	s.Say("Unschedulable", "2 of 3 fit, 2 node(s) didn't match pod anti-affinity rules", gang...)
	s.Record("g", failedAttempts(0))
	s.Slots(1)
	s.Bind(gang...)
}

func TestWorkersFollowALeaderThatIsQueuedAfterThem(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(3, 3)
	s.Group("g", 3)
	gang := s.Pods("a-worker", 2, h.In("g"), func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{
			{TopologyKey: v1.LabelHostname, LabelSelector: metav1.SetAsLabelSelector(labels.Set{"role": "leader"})},
		}}}
	})
	gang = append(gang, s.Pod("z-leader", h.In("g"), h.Label("role", "leader")))
	s.Start()
	s.Bind(gang...)
	s.Record("g", failedAttempts(0))
}

func TestTopologySpreadIsKept(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8, 8)
	s.Start()
	gang := s.Gang("g", 6, func(pod *v1.Pod) {
		pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: v1.LabelHostname, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: sameGang("g")[0].LabelSelector},
		}
	})
	s.Bind(gang...)
	perNode := map[string]int{}
	for _, pod := range gang {
		perNode[s.Now(pod).Spec.NodeName]++
	}
	if perNode["node-0"] != 3 {
		t.Errorf("members per node are %v, want 3 on each", perNode)
	}
}

func TestStalePlanFallsBackToAnOrdinaryCycle(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8, 8)
	// The plan sees both claims fit the first node's one volume; only the first member's reservation takes it.
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
	s.Create(class)
	s.Pod("ballast", h.CPU("60"), h.On("node-1"))
	s.Group("g", 2)
	size, once := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	var gang scenario.Pods
	for _, node := range []string{"node-0", "node-1"} {
		s.Create(&v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace + node}, Spec: v1.PersistentVolumeSpec{
			Capacity: size, AccessModes: once, StorageClassName: class.Name,
			PersistentVolumeSource: v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/data"}},
			NodeAffinity: &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{
				{MatchExpressions: []v1.NodeSelectorRequirement{{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn, Values: []string{node}}}},
			}}},
		}})
		s.Create(&v1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: node},
			Spec:       v1.PersistentVolumeClaimSpec{StorageClassName: &class.Name, AccessModes: once, Resources: v1.VolumeResourceRequirements{Requests: size}},
		})
		gang = append(gang, s.Pod("for-"+node, h.In("g"), func(pod *v1.Pod) {
			pod.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: node}}}}
		}))
	}
	controllers := s.Adopt(s.StartControllers("persistentvolume-binder-controller"))
	s.Eventually("the volumes are available", func() bool { return strings.Count(s.Run("get", "pv"), "Available") >= 2 || controllers.Exited() })
	s.Start()
	s.Bind(gang...)
	s.Record("g", failedAttempts(0))
}
