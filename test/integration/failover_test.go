package integration

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

var elect = []string{"--leader-elect", "--leader-elect-lease-duration=6s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=500ms"}

func TestStandbyTakesOver(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Start(elect...)
	leader, standby := s.Scheduler, s.Launch()
	s.Must(standby.AwaitLog(s.Ctx, "muster-system/muster"))
	gang := s.Gang("g", 3)
	s.Bind(gang...)
	if strings.Contains(standby.Log(), h.Scheduling) {
		t.Fatal("the standby schedules while the leader lives")
	}

	leader.Kill()
	s.Fail(gang[0])
	s.Bind(s.Pod("replacement", h.In("g")))
}

func TestLeaderThatWasFrozenPastItsLeaseWritesNothing(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Start(elect...)
	// The leader is caught with a binding that it is going to try again.
	var refused atomic.Bool
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if h.BindingOf(r) == "" {
			return h.Pass
		}
		refused.Store(true)
		return h.Refuse
	})
	task := []h.PodOption{h.InRun("p", "r"), h.MaxTasks(1)}
	stale := s.Pod("stale", task...)
	s.Eventually("the leader tries to bind", refused.Load)
	s.Must(s.Scheduler.Freeze())
	urgent := s.Pod("urgent", append(task, s.Priority(10))...)
	// It finds this pod in its socket when it thaws, and kube-scheduler has an Event to write.
	s.Pod("too-large", h.CPU("1000"))
	standby := s.Adopt(s.StartScheduler(s.Ctx, h.SchedulerOptions{Flags: elect}))
	s.Must(standby.AwaitLog(s.Ctx, h.Scheduling))
	s.Bind(urgent)

	// Its watches broke meanwhile, so only the lease can stop it.
	s.Proxy.Cut()
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if r.URL.Path == "/api/v1/pods" {
			return h.Expire
		}
		return h.Pass
	})
	before := len(s.Proxy.Writes())
	s.Must(s.Scheduler.Thaw())
	s.Eventually("the old leader ends", s.Scheduler.Exited)
	if writes := s.Proxy.Writes()[before:]; len(writes) > 0 {
		t.Errorf("it wrote on a lease that had expired: %v", writes)
	}
	neverBound(s, stale)
}

// standBy launches a scheduler that leads once the returned lease is deleted.
func standBy(s *scenario.Scenario) client.Object {
	lease := s.Parse(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: muster-system, name: muster},
  spec: {holderIdentity: leader, leaseDurationSeconds: 3600}}`)
	s.Create(lease)
	s.Must(s.Launch(elect...).AwaitLog(s.Ctx, "muster-system/muster"))
	return lease
}

func TestTakeoverOutlastsTheFailureOfEachRead(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Nodes(8)
	s.Create(h.ElasticQuota(s.Namespace, h.GPU, 0, 2))
	lease := standBy(s)
	within, over := s.Gang("within", 2), s.Gang("over", 3)

	var asked sync.Map
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if r.Method == http.MethodGet {
			if _, again := asked.LoadOrStore(r.URL.Path, true); !again {
				return h.Refuse
			}
		}
		return h.Pass
	})
	s.Must(s.Client.Delete(s.Ctx, lease))
	s.Bind(within...)
	s.Wait(over...)
}

func TestStandbyWithABrokenWatchCatchesUpBeforeItDecides(t *testing.T) {
	for name, missed := range map[string]func(s *scenario.Scenario, gang scenario.Pods, db h.PodOption){
		"a binding":  func(s *scenario.Scenario, _ scenario.Pods, db h.PodOption) { s.Pod("holder", db, h.On("node-0")) },
		"a deletion": func(s *scenario.Scenario, gang scenario.Pods, _ h.PodOption) { s.Delete(gang[1]) },
	} {
		t.Run(name, func(t *testing.T) {
			s := scenario.NewOwn(t, h.Options{})
			s.Nodes(8)
			_, db := s.Limit("db", 2)
			gang := s.Gang("g", 2, db)
			lease := standBy(s)

			var blind atomic.Bool
			s.Proxy.Inject(func(r *http.Request) h.Fault {
				// The informer asks for whole pods, and not for their metadata.
				if r.URL.Path == "/api/v1/pods" && !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata") {
					blind.Store(true)
					return h.Expire
				}
				return h.Pass
			})
			s.Proxy.Cut()
			s.Eventually("the watch is broken", blind.Load)
			missed(s, gang, db)
			s.Must(s.Client.Delete(s.Ctx, lease))
			s.Must(s.Scheduler.AwaitLog(s.Ctx, "Successfully acquired lease"))
			s.Wait(gang...)
			s.Proxy.Inject(nil)
			s.Must(s.Scheduler.AwaitLog(s.Ctx, h.Scheduling))
			s.Wait(gang...)
		})
	}
}
