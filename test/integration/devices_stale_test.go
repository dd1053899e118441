package integration

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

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
	unsure := s.Pod("unsure", first)
	s.Eventually("the first claim is allocated", func() bool { return s.ResourceClaim("first").Status.Allocation != nil })
	waiting := s.Pod("waiting", second)
	s.Stays(2*scenario.AWhile, "the second claim is not allocated", func() bool { return s.ResourceClaim("second").Status.Allocation == nil })

	s.Proxy.Inject(nil)
	s.Bind(unsure)
	s.Succeed(unsure)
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
