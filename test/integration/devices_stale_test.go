package integration

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// breakClaimWatch keeps the scheduler from hearing of ResourceClaims until the proxy's rule is replaced. Other
// requests go by the rule given.
func breakClaimWatch(s *scenario.Scenario, rest func(*http.Request) h.Fault) {
	s.T.Helper()
	var blind atomic.Bool
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		// The informer asks for whole claims, and not for their metadata.
		if r.URL.Path == "/apis/resource.k8s.io/v1/resourceclaims" && !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
			blind.Store(true)
			return h.Expire
		}
		return rest(r)
	})
	s.Proxy.Cut()
	s.Eventually("the watch is broken", blind.Load)
}

func TestStandbyDoesNotGiveAwayADeviceThatTheLastLeaderAllocated(t *testing.T) {
	s := scenario.New(t)
	s.UseClaims()
	s.DeviceNodes(1)
	first, second := s.SharedDevices("first", 1), s.SharedDevices("second", 1)
	leader := s.Adopt(s.StartScheduler(s.Ctx, h.SchedulerOptions{Flags: elect}))
	s.Must(leader.AwaitLog(s.Ctx, h.Scheduling))
	s.Must(s.Launch(elect...).AwaitLog(s.Ctx, "muster-system/muster"))
	breakClaimWatch(s, func(*http.Request) h.Fault { return h.Pass })
	running := s.Pod("running", first)
	s.Bind(running)

	leader.Stop()
	waiting := s.Pod("waiting", second)
	s.Must(s.Scheduler.AwaitLog(s.Ctx, "Successfully acquired lease"))
	s.Wait(waiting)
	s.Proxy.Inject(nil)
	s.Must(s.Scheduler.AwaitLog(s.Ctx, h.Scheduling))
	s.Wait(waiting)

	s.Succeed(running)
	s.Bind(waiting)
}

func TestAllocationWhoseAnswerIsLostStillCounts(t *testing.T) {
	s := scenario.New(t)
	s.UseClaims()
	s.DeviceNodes(1)
	first, second := s.SharedDevices("first", 1), s.SharedDevices("second", 1)
	s.Start()
	breakClaimWatch(s, func(r *http.Request) h.Fault {
		if strings.HasSuffix(r.URL.Path, "/resourceclaims/first/status") {
			return h.LoseAnswer
		}
		return h.Pass
	})
	keepsItsDevices(s, s.Pod("unsure", first), "first", "second", second)
}

// keepsItsDevices shows that a pod's allocated claim keeps a rival claim waiting while the proxy's faults last. It then ends
// the faults, and the rival still waits until the pod ends.
func keepsItsDevices(s *scenario.Scenario, pod *v1.Pod, claim, rival string, usesRival h.PodOption) {
	s.T.Helper()
	s.Eventually("the pod's claim is allocated", func() bool { return s.ResourceClaim(claim).Status.Allocation != nil })
	waiting := s.Pod("waiting", usesRival)
	s.Stays(2*scenario.AWhile, "the rival claim is not allocated", func() bool { return s.ResourceClaim(rival).Status.Allocation == nil })

	s.Proxy.Inject(nil)
	s.Bind(pod)
	s.Wait(waiting)
	s.Succeed(pod)
	s.Bind(waiting)
}

func TestPodIsNotBoundOnAReservationThatItsFailedBindingGaveUp(t *testing.T) {
	s := scenario.New(t)
	s.UseClaims()
	s.DeviceNodes(1)
	device := s.SharedDevices("only", 1)
	s.Start()
	var gaveUp atomic.Bool
	breakClaimWatch(s, func(r *http.Request) h.Fault {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/resourceclaims/only/status") {
			gaveUp.Store(true)
		}
		if strings.HasSuffix(r.URL.Path, "/binding") && !gaveUp.Load() {
			return h.Refuse
		}
		return h.Pass
	})
	// The checker fails a binding without a reservation.
	s.Bind(s.Pod("pod", device))
	s.Proxy.Inject(nil)
}

func TestRollbackKeepsAnAllocationThatTheWatchHasNotShown(t *testing.T) {
	s := scenario.New(t)
	s.UseClaims()
	s.DeviceNodes(2)
	stored, refused, both := s.SharedDevices("stored", 1), s.SharedDevices("refused", 1), s.SharedDevices("both", 2)
	s.Start()
	breakClaimWatch(s, func(r *http.Request) h.Fault {
		if strings.Contains(r.URL.Path, "/resourceclaims/refused") {
			return h.Refuse
		}
		return h.Pass
	})
	keepsItsDevices(s, s.Pod("unlucky", stored, refused), "stored", "both", both)
}

func TestRollbackKeepsThePendingAllocationOfAnother(t *testing.T) {
	s := newClaiming(t, "{}")
	s.Episode("of a pod", func(s *scenario.Scenario) {
		rollbackDuringAllocation(s, func(shared h.PodOption) []*v1.Pod { return []*v1.Pod{s.Pod("next", shared)} })
	})
	s.Episode("of a gang", func(s *scenario.Scenario) {
		rollbackDuringAllocation(s, func(shared h.PodOption) []*v1.Pod {
			s.Group("g", 2)
			return s.Members("g", 2, shared)
		})
	})
}

// rollbackDuringAllocation fails the binding of a pod whose claim has since been freed, and is being allocated for the next pods.
func rollbackDuringAllocation(s *scenario.Scenario, create func(h.PodOption) []*v1.Pod) {
	// A gang's attempt also holds devices as room on its members' nodes, so one node must be left over.
	s.Nodes(0, 0, 0)
	s.Must(client.IgnoreAlreadyExists(s.Client.Create(s.Ctx, h.DeviceClass(s.Driver()))))
	s.Create(h.NetworkDevices(s.Driver(), 1))
	shared, other := s.SharedDevices("shared", 1), s.SharedDevices("other", 1)
	running := s.Pod("running", shared)
	s.Bind(running)

	var writes atomic.Int32
	first, failFirst := context.WithCancel(s.Ctx)
	others, passOthers := context.WithCancel(s.Ctx)
	defer failFirst()
	defer passOthers()
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/resourceclaims/shared") {
			return h.Pass
		}
		if writes.Add(1) == 1 {
			<-first.Done()
			return h.Refuse
		}
		<-others.Done()
		return h.Pass
	})
	late := s.Pod("late", shared)
	s.Eventually("the late pod is being bound", func() bool { return writes.Load() == 1 })
	s.Succeed(running)
	isReleased(s, "shared")
	next := create(shared)
	s.Eventually("the claim is being allocated again", func() bool { return writes.Load() == 2 })

	s.Delete(late)
	waiting := s.Pod("waiting", other)
	s.Wait(waiting)
	failFirst()
	s.Stays(2*scenario.AWhile, "the other claim is not allocated", func() bool { return s.ResourceClaim("other").Status.Allocation == nil })
	passOthers()
	s.Bind(next...)
	s.Succeed(next...)
	s.Bind(waiting)
}
