package hooks

import (
	"context"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"
	internalqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	queuemetrics "k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// gatingQueue keeps the pods that Muster gates outside kube-scheduler's queue, which looks at each of its waiting
// pods on every event in the cluster. They still count as gated in its metrics.
type gatingQueue struct {
	internalqueue.SchedulingQueue
	logger   klog.Logger
	pods     corelisters.PodLister
	admitter *admitter.Admitter
	dequeued func(types.UID)

	// mu is taken before the inner queue's lock and the Admitter's.
	mu    sync.Mutex
	gated map[types.UID]*v1.Pod
}

func (q *gatingQueue) Add(ctx context.Context, pod *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.admit(ctx, pod)
}

func (q *gatingQueue) Update(ctx context.Context, old, pod *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.gated[pod.UID] != nil {
		q.admit(ctx, pod)
	} else {
		q.SchedulingQueue.Update(ctx, q.unnominated(old), q.unnominated(pod))
	}
}

func (q *gatingQueue) Delete(logger klog.Logger, pod *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.set(pod.UID, nil)
	q.SchedulingQueue.Delete(logger, pod)
	q.dequeued(pod.UID)
}

func (q *gatingQueue) current(pod *v1.Pod) *v1.Pod {
	if latest, err := q.pods.Pods(pod.Namespace).Get(pod.Name); err == nil && latest.UID == pod.UID {
		return latest
	}
	return nil
}

// admit queues a pod unless the Admitter gates it. A bound pod is queued only to be resized.
func (q *gatingQueue) admit(ctx context.Context, pod *v1.Pod) {
	if pod.Spec.NodeName == "" && q.admitter.Gates(pod) {
		q.set(pod.UID, pod)
		return
	}
	q.set(pod.UID, nil)
	q.SchedulingQueue.Add(ctx, q.unnominated(pod))
}

// unnominated hides a nomination that is only for others to see. The queue would count it against the pod's own siblings.
func (q *gatingQueue) unnominated(pod *v1.Pod) *v1.Pod {
	if pod.Status.NominatedNodeName == "" {
		return pod
	}
	if _, forGang := q.admitter.Nomination(pod); forGang {
		pod = new(*pod)
		pod.Status.NominatedNodeName = ""
	}
	return pod
}

// set gates a pod, or with nil takes it out.
func (q *gatingQueue) set(uid types.UID, pod *v1.Pod) {
	before := len(q.gated)
	q.gated[uid] = pod
	if pod == nil {
		delete(q.gated, uid)
	}
	if change := len(q.gated) - before; change != 0 {
		queuemetrics.GatedPods().Add(float64(change))
	}
}

// activate has pods tried at once, unless they are still gated.
func (q *gatingQueue) activate(pods []*v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	ctx, queued := klog.NewContext(context.Background(), q.logger), map[string]*v1.Pod{}
	for _, pod := range pods {
		if latest := q.gated[pod.UID]; latest != nil {
			q.admit(ctx, latest)
		} else {
			queued[string(pod.UID)] = pod
		}
	}
	q.Activate(q.logger, queued)
}

// gate takes back a pod whose cycle Muster ended. That was no attempt, so it gets no backoff. Asking the Admitter
// again makes up for a wake-up that came while the pod was in no queue.
func (q *gatingQueue) gate(ctx context.Context, tried *v1.Pod) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.Done(tried.UID)
	// Read under the lock, a pod that is still there has its deletion or binding yet to come.
	pod := q.current(tried)
	if pod == nil || podstate.Finished(pod) || pod.Spec.NodeName != "" {
		return
	}
	// An update can have queued a pod that had been in its binding cycle.
	if _, queued := q.GetPod(pod.Name, pod.Namespace, pod.Spec.SchedulingGroup); queued {
		q.Activate(q.logger, map[string]*v1.Pod{string(pod.UID): pod})
		return
	}
	q.DeleteNominatedPodIfExists(pod)
	q.admit(ctx, pod)
}
