package hooks

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	internalqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
	"k8s.io/utils/clock"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
)

// rig is the hooks around kube-scheduler's real cache and queue, with a planner for which nothing fits.
type rig struct {
	*Hooks
	plan.Problem
	admitter *admitter.Admitter
	sched    *scheduler.Scheduler
	pods     cache.Indexer
	// stockFailures counts the calls of kube-scheduler's own failure handler.
	stockFailures int
}

func newRig(t *testing.T) *rig {
	metrics.Register()
	r := &rig{pods: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})}
	r.admitter = admitter.New(klog.Logger{}, clock.RealClock{}, admission.Config{GangProfiles: sets.New("")}, &records.Store{})
	queue := internalqueue.NewSchedulingQueue(func(a, b fwk.QueuedEntityInfo) bool { return a.GetTimestamp().Before(b.GetTimestamp()) }, informers.NewSharedInformerFactory(nil, 0),
		internalqueue.WithMetricsRecorder(metrics.NewMetricsAsyncRecorder(1000, time.Second, t.Context().Done())))
	t.Cleanup(queue.Close)
	r.sched = &scheduler.Scheduler{
		Cache: internalcache.New(t.Context(), nil, false, false), SchedulingQueue: queue, NextEntity: queue.Pop,
		FailureHandler: func(context.Context, framework.Framework, *framework.QueuedPodInfo, *fwk.Status, *fwk.NominatingInfo, time.Time) {
			r.stockFailures++
		},
	}
	r.Hooks = Attach(t.Context(), r.sched, Options{Admitter: r.admitter, Pace: client.NewPace(), Dequeued: func(types.UID) {}, Lead: func() {}})
	r.queue.pods = corelisters.NewPodLister(r.pods)
	r.admitter.Open(r)
	return r
}

func (*rig) ResourceClaimsOf(*v1.Pod) []*resourceapi.ResourceClaim { return nil }

func (r *rig) Prepare(plan.Request) (plan.Problem, error) { return r, nil }
func (r *rig) Claims() []claim.Ref                        { return nil }
func (r *rig) UnusedClaims() []*resourceapi.ResourceClaim { return nil }
func (r *rig) Class() string                              { return "all" }
func (r *rig) MayPreempt() bool                           { return false }
func (r *rig) Apply(e admission.Effects)                  { r.Activate(e.Activate) }

func (r *rig) Shapes() plan.Shapes {
	return plan.Shapes{Of: func(*v1.Pod) (plan.Shape, bool) { return plan.Shape{}, false }}
}

func (r *rig) Fit(context.Context, plan.Scenario) (plan.Result, error) {
	return plan.Result{Outcome: plan.NoFit, Shortfall: capacity.Unproven{Reason: v1alpha1.ReasonUnschedulable, Message: "no fit"}}, nil
}

// member adds a pod of a gang of two, as the two handlers do.
func (r *rig) member(t *testing.T, gang, name string) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), Labels: map[string]string{pgv1alpha1.PodGroupLabel: gang}}}
	if err := r.pods.Add(pod); err != nil {
		t.Error(err)
	}
	var handlers sync.WaitGroup
	handlers.Go(func() { r.sched.SchedulingQueue.Add(t.Context(), pod) })
	r.admitter.Step(admission.GangChanged{Key: podgroup.Key{Namespace: "ns", Name: gang}, Spec: &podgroup.Spec{MinMember: 2}}, admission.PodChanged{Pod: pod})
	handlers.Wait()
	return pod
}

func (r *rig) queued() int {
	pods, _ := r.sched.SchedulingQueue.PendingPods()
	return len(pods)
}

// refuse runs the cycle of the next pod, which ends with the given status.
func (r *rig) refuse(t *testing.T, status *fwk.Status) {
	entity, err := r.sched.NextEntity(klog.Logger{})
	info := entity.(*framework.QueuedPodInfo)
	err = errors.Join(err, r.sched.Cache.UpdateSnapshot(klog.Logger{}, internalcache.NewEmptySnapshot()))
	if !errors.Is(status.AsError(), scheduler.ErrNoNodesAvailable) {
		_, beginErr := r.admitter.Begin(t.Context(), info.Pod)
		err = errors.Join(err, beginErr)
	}
	if err != nil {
		t.Error(err)
	}
	r.sched.FailureHandler(t.Context(), nil, info, status, nil, time.Now())
}

func TestGatedPodsStayOutOfTheQueueWhicheverHandlerIsFirst(t *testing.T) {
	r := newRig(t)
	const gangs = 100
	for member, want := range []int{0, 2 * gangs} {
		var all sync.WaitGroup
		for i := range gangs {
			all.Go(func() { r.member(t, fmt.Sprint("g", i), fmt.Sprint("g", i, "-", member)) })
		}
		if all.Wait(); r.queued() != want {
			t.Fatalf("with %d members each, %d pods are queued", member+1, r.queued())
		}
	}
}

func TestRefusedGangIsGatedSilentlyAndWokenBeforeASnapshotShowsTheNode(t *testing.T) {
	for _, status := range []*fwk.Status{fwk.NewStatus(fwk.Unschedulable), fwk.NewStatus(fwk.UnschedulableAndUnresolvable).WithError(scheduler.ErrNoNodesAvailable)} {
		r := newRig(t)
		r.member(t, "g", "a")
		r.member(t, "g", "b")
		r.refuse(t, status)
		r.refuse(t, status)
		if r.queued() > 0 || r.stockFailures > 0 {
			t.Fatalf("after %v, %d pods are queued, and the stock handler saw %d", status, r.queued(), r.stockFailures)
		}
		go r.sched.Cache.AddNode(klog.Logger{}, &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}})
		for snapshot := internalcache.NewEmptySnapshot(); snapshot.NumNodesInPlacement() == 0; {
			if err := r.sched.Cache.UpdateSnapshot(klog.Logger{}, snapshot); err != nil {
				t.Fatal(err)
			}
		}
		if r.queued() != 1 {
			t.Errorf("%d pods are queued when the node can be seen, want the representative", r.queued())
		}
	}
}

func TestFailureOfAPodThatIsBoundOrGoneWritesNothing(t *testing.T) {
	r := newRig(t)
	for want, current := range [][]*v1.Pod{{{Spec: v1.PodSpec{NodeName: "node"}}, {ObjectMeta: metav1.ObjectMeta{UID: "another"}}}, {{}}} {
		for _, pod := range current {
			pod.Namespace, pod.Name = "ns", "pod"
			if err := r.pods.Add(pod); err != nil {
				t.Fatal(err)
			}
			tried := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod"}}
			r.sched.FailureHandler(t.Context(), nil, &framework.QueuedPodInfo{PodInfo: &framework.PodInfo{Pod: tried}}, fwk.AsStatus(errors.New("lost")), nil, time.Now())
		}
		if r.stockFailures != want {
			t.Errorf("the stock handler ran %d times, want %d", r.stockFailures, want)
		}
	}
}
