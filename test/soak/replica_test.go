package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	h "github.com/muster-scheduler/muster/test/harness"
)

// replica is one of the two schedulers, with a proxy of its own, restarted as a kubelet would.
type replica struct {
	proxy    *h.Proxy
	endpoint *h.Endpoint
	process  *h.Process
	started  time.Time
	killed   bool

	mu sync.Mutex
	// blindUntil is until when its watches fail, and flakyUntil the same for some of its writes.
	blindUntil, flakyUntil time.Time
}

var config = h.ConfigWith(fmt.Sprintf("{reserveAfterSeconds: %d, usage: {enabled: true}, topologyLevels: [%s, %s]}", int(reserveAfter.Seconds()), v1.LabelTopologyZone, rack), "{runIdleSeconds: 2}")

func (s *soak) startReplicas() {
	var err error
	s.server, err = s.StartAPIServer()
	s.Must(err)
	s.T.Cleanup(s.server.Stop)
	for range 2 {
		r := &replica{}
		r.proxy, err = s.server.StartProxy()
		s.Must(err)
		r.endpoint, err = s.NewEndpoint()
		s.Must(err)
		r.proxy.Inject(r.fate)
		s.replicas = append(s.replicas, r)
		s.T.Cleanup(func() {
			if r.process != nil {
				r.process.Kill()
			}
			r.proxy.Stop()
		})
	}
	s.until("a replica leads", func() bool { return s.leader() != nil })
}

// supervise restarts the replicas that have ended. One that led may only have been killed, or have lost its lease.
func (s *soak) supervise() {
	for _, r := range s.replicas {
		if r.process != nil && (!r.process.Exited() || time.Since(r.started) < time.Second) {
			continue
		}
		if r.process != nil && strings.Contains(r.process.Log(), "Successfully acquired lease") {
			s.Checker.LeaderStopped(time.Now())
			if log := r.process.Log(); !r.killed && !strings.Contains(log, "Leaderelection lost") {
				s.T.Log(log[max(0, len(log)-1500):])
				s.fail("a leader ended by itself")
			}
		}
		r.process = s.Adopt(s.StartScheduler(s.Ctx, h.SchedulerOptions{Config: config, Proxy: r.proxy, Flags: append([]string{
			"--leader-elect=true", "-v=3",
			"--leader-elect-lease-duration=3s", "--leader-elect-renew-deadline=2s", "--leader-elect-retry-period=300ms",
		}, r.endpoint.Flags...)}))
		s.processes = append(s.processes, r.process)
		r.started, r.killed = time.Now(), false
	}
}

// leader is the replica that schedules, or nil.
func (s *soak) leader() *replica {
	for _, r := range s.replicas {
		if r.process != nil && !r.process.Exited() && strings.Contains(r.process.Log(), h.Scheduling) {
			return r
		}
	}
	return nil
}

// fate decides what becomes of a request. The lease is spared, so that a leader lives to act on what it cannot see.
func (r *replica) fate(request *http.Request) h.Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case strings.Contains(request.URL.Path, "/leases"):
		return h.Pass
	case request.URL.Query().Has("watch") && time.Now().Before(r.blindUntil):
		return h.Expire
	case request.Method != http.MethodGet && time.Now().Before(r.flakyUntil):
		return []h.Fault{h.Pass, h.Refuse, h.Refuse, h.LoseAnswer, h.LoseAnswer}[rand.IntN(5)]
	default:
		return h.Pass
	}
}

func (r *replica) set(until *time.Time, d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*until = time.Now().Add(d)
}
