package harness

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/workqueue"
)

// What a pod can ask of the stand-in kubelet.
const (
	// AnnotationRunFor is a duration after which the pod succeeds.
	AnnotationRunFor = "simulate.muster.dev/run-for"
	// AnnotationLinger is how long the pod takes to exit once it is deleted.
	AnnotationLinger = "simulate.muster.dev/linger"
	// AnnotationExitCode is the code with which a running pod exits once it is deleted. Without it, SIGTERM kills it.
	AnnotationExitCode = "simulate.muster.dev/exit-code"
	// AnnotationManual leaves the pod's status to the test, until the pod is deleted.
	AnnotationManual = "simulate.muster.dev/manual"
	// MissingImage is an image that cannot be pulled.
	MissingImage = "no-such-image"
	// BrokenNode starts the name of a node on which no container starts.
	BrokenNode = "broken"
)

// Kubelet stands in for the kubelets of all nodes.
type Kubelet struct {
	// Finish, if set, may add to the status of a pod that succeeds on its own.
	Finish func(*v1.Pod)

	kube    kubernetes.Interface
	history *History
	queue   workqueue.TypedRateLimitingInterface[types.UID]
	// started and deleted hold when each pod started, or began to terminate, more exactly than its status does.
	started, deleted sync.Map
}

// Start runs the pods that the history shows bound, until ctx ends.
func (k *Kubelet) Start(ctx context.Context, kube kubernetes.Interface, history *History) {
	k.kube, k.history = kube, history
	k.queue = workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[types.UID](5*time.Millisecond, time.Second))
	context.AfterFunc(ctx, k.queue.ShutDown)
	history.Subscribe(func(e Event) {
		if e.New != nil && e.New.Spec.NodeName != "" {
			k.queue.Add(e.New.UID)
		}
	})
	for range 8 {
		go func() {
			for uid, done := k.queue.Get(); !done; uid, done = k.queue.Get() {
				// After a conflict, the watch brings the newer version.
				if err := k.sync(ctx, uid); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
					k.queue.AddRateLimited(uid)
				}
				k.queue.Done(uid)
			}
		}()
	}
}

func (k *Kubelet) sync(ctx context.Context, uid types.UID) error {
	life := k.history.Of(uid)
	if !life.Deleted.IsZero() {
		return nil
	}
	pod, pods := life.Pod.DeepCopy(), k.kube.CoreV1().Pods(life.Pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil && Finished(pod):
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(uid))})
	case pod.DeletionTimestamp != nil:
		if !k.elapsed(&k.deleted, pod, AnnotationLinger) {
			return nil
		}
		Exit(pod, codeOnDeletion(pod), time.Now())
	case Finished(pod) || pod.Annotations[AnnotationManual] != "":
		return nil
	case pod.Status.StartTime == nil:
		start(pod)
		k.started.Store(uid, time.Now())
	case pod.Status.Phase == v1.PodRunning && pod.Annotations[AnnotationRunFor] != "" && k.elapsed(&k.started, pod, AnnotationRunFor):
		Exit(pod, 0, time.Now())
		if k.Finish != nil {
			k.Finish(pod)
		}
	default:
		return nil
	}
	_, err := pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// elapsed reports whether the duration in an annotation has passed. If not, the pod is looked at again then.
func (k *Kubelet) elapsed(since *sync.Map, pod *v1.Pod, annotation string) bool {
	first, _ := since.LoadOrStore(pod.UID, time.Now())
	duration, _ := time.ParseDuration(pod.Annotations[annotation])
	left := time.Until(first.(time.Time).Add(duration))
	if left > 0 {
		k.queue.AddAfter(pod.UID, left)
	}
	return left <= 0
}

// codeOnDeletion is the pod's own only if its program runs, and so can handle the signal.
func codeOnDeletion(pod *v1.Pod) int32 {
	const sigterm = 143
	code, err := strconv.ParseInt(pod.Annotations[AnnotationExitCode], 10, 32)
	if err != nil || pod.Status.Phase != v1.PodRunning {
		return sigterm
	}
	return int32(code)
}

func start(pod *v1.Pod) {
	switch {
	case pod.Spec.Containers[0].Image == MissingImage:
		Stall(pod, "ImagePullBackOff", `Back-off pulling image "`+MissingImage+`"`)
	case strings.HasPrefix(pod.Spec.NodeName, BrokenNode):
		Stall(pod, "CreateContainerError", "the device is not responding")
	default:
		Run(pod, time.Now())
	}
}
