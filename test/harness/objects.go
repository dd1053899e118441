package harness

import (
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// GPU is the resource that test pods compete for.
const GPU v1.ResourceName = "nvidia.com/gpu"

// Node is a ready node with some GPUs, and plenty of everything else.
func Node(name string, gpus int) *v1.Node {
	capacity := v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("64"), v1.ResourceMemory: resource.MustParse("512Gi"),
		v1.ResourceEphemeralStorage: resource.MustParse("1Ti"), v1.ResourcePods: resource.MustParse("110"),
	}
	if gpus > 0 {
		capacity[GPU] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
	}
	return &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}},
		Status: v1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
		},
	}
}

// PodGroup is a gang's PodGroup.
func PodGroup(namespace, name string, minMember int) *pgv1alpha1.PodGroup {
	return &pgv1alpha1.PodGroup{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       pgv1alpha1.PodGroupSpec{MinMember: int32(minMember)},
	}
}

// PodOption changes a pod before it is created.
type PodOption func(*v1.Pod)

// Pod is a pod for Muster that asks for one GPU, and runs until it is told otherwise.
func Pod(namespace, name string, options ...PodOption) *v1.Pod {
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1.PodSpec{
			SchedulerName: "muster", RestartPolicy: v1.RestartPolicyNever,
			Containers: []v1.Container{{Name: "main", Image: "task"}},
		},
	}
	GPUs(1)(pod)
	for _, option := range options {
		option(pod)
	}
	return pod
}

// Requests has the pod ask for these resources and no others.
func Requests(resources v1.ResourceList) PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.Containers[0].Resources = v1.ResourceRequirements{Requests: resources, Limits: resources}
	}
}

// GPUs has the pod ask for so many GPUs only.
func GPUs(n int) PodOption {
	return Requests(v1.ResourceList{GPU: *resource.NewQuantity(int64(n), resource.DecimalSI)})
}

// CPU has the pod ask for CPU only.
func CPU(amount string) PodOption {
	return Requests(v1.ResourceList{v1.ResourceCPU: resource.MustParse(amount)})
}

// Label sets a label.
func Label(key, value string) PodOption {
	return func(pod *v1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

// Annotation sets an annotation.
func Annotation(key, value string) PodOption {
	return func(pod *v1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// In makes the pod a member of a gang.
func In(gang string) PodOption { return Label(pgv1alpha1.PodGroupLabel, gang) }

// On creates the pod already bound.
func On(node string) PodOption { return func(pod *v1.Pod) { pod.Spec.NodeName = node } }

// RunFor has the stand-in kubelet end the pod after a time.
func RunFor(d time.Duration) PodOption { return Annotation(AnnotationRunFor, d.String()) }

// Expects gives the pod expected-seconds, and a grace period that comes on top.
func Expects(seconds int, grace int64) PodOption {
	return func(pod *v1.Pod) {
		Annotation(v1alpha1.AnnotationExpectedSeconds, strconv.Itoa(seconds))(pod)
		pod.Spec.TerminationGracePeriodSeconds = &grace
	}
}

// Linger has the pod take a time to exit once it is deleted.
func Linger(d time.Duration) PodOption { return Annotation(AnnotationLinger, d.String()) }

// ExitCode has the pod exit with a code once it is deleted.
func ExitCode(code int) PodOption { return Annotation(AnnotationExitCode, strconv.Itoa(code)) }

// Scheduler names the pod's scheduler.
func Scheduler(name string) PodOption { return func(pod *v1.Pod) { pod.Spec.SchedulerName = name } }

// InRun puts the pod in a run that is known only by labels.
func InRun(pipeline, run string) PodOption {
	return func(pod *v1.Pod) {
		Label(v1alpha1.LabelPipeline, pipeline)(pod)
		Label(v1alpha1.LabelRun, run)(pod)
	}
}

// MaxTasks sets max-parallel-tasks.
func MaxTasks(n int) PodOption {
	return Annotation(v1alpha1.AnnotationMaxParallelTasks, strconv.Itoa(n))
}

// MaxRuns sets max-concurrent-runs.
func MaxRuns(n int) PodOption {
	return Annotation(v1alpha1.AnnotationMaxConcurrentRuns, strconv.Itoa(n))
}
