// Package soak runs a seeded random workload on two replicas while things go wrong, under the promise checker.
package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 3, "how many seeds to run")
)

const (
	// Work arrives, and faults may happen, at each beat.
	beats, beat  = 80, 300 * time.Millisecond
	reserveAfter = 2 * time.Second
	// patience is how long the soak waits without a binding. It is above an informer's longest backoff, and below the
	// scheduler's flush, which would hide a lost wake-up.
	patience = 70 * time.Second
)

// checks allow for an informer whose backoff has grown.
var checks = h.CheckOptions{Model: true, Lag: time.Minute, ReserveAfter: reserveAfter, Overtaking: 3}

type soak struct {
	*scenario.Scenario
	workload
	server    *h.APIServer
	replicas  []*replica
	processes []*h.Process
	// removed is the node that is away, or nil.
	removed *v1.Node
	// paused is the record of the gang that is, or nil.
	paused *v1alpha1.RunRecord
	// written holds the version of each object that writeOnce last acted on.
	written map[types.UID]string
	// happened counts the faults, and calm is true when they are over.
	happened map[string]int
	calm     bool
	story    story
	// causes says why the soak failed, and awaited what it waits for.
	causes  []string
	awaited string
}

func TestMain(m *testing.M) { scenario.Main(m) }

func newSoak(s *scenario.Scenario, seed uint64) *soak {
	k := &soak{Scenario: s, workload: workload{dice: rand.New(rand.NewPCG(seed, 0)), timed: seed%2 == 1}, happened: map[string]int{}, written: map[types.UID]string{}}
	s.History.Subscribe(k.story.pod)
	k.prepare()
	k.formTeams(seed%3 != 1)
	return k
}

// TestSoak ends its output with the causes of failure, and so does each seed, since CI shows only the last lines.
func TestSoak(t *testing.T) {
	verdicts := make([]string, *seeds)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(strings.Join(verdicts, ""))
		}
	})
	for i := range *seeds {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			var causes []string
			t.Cleanup(func() {
				if t.Failed() {
					verdicts[i] = verdict(seed, causes)
					t.Log(verdicts[i])
				}
			})
			s := newSoak(scenario.NewChecked(t, checks), seed)
			t.Cleanup(func() { causes = s.diagnose() })
			t.Cleanup(s.tell)
			s.startReplicas()
			idle := sum(s.measure("go_goroutines"))
			s.open()
			s.play(s.disturb)
			s.drain()
			s.takeEverything()
			s.shareTheCluster()
			s.keptPromises()
			s.leaveNothing(idle)
			s.keptPromises()
		})
	}
}

// TestCheckerFailsStockScheduler shows that the checker can fail. It has no hopeless gang, one of which would fill
// the cluster for good.
func TestCheckerFailsStockScheduler(t *testing.T) {
	prompt := checks
	prompt.Lag = 0
	s := newSoak(scenario.NewChecked(t, prompt), 1)
	config, err := s.WriteFile("stock-*.yaml", fmt.Appendf(nil, `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
clientConnection: {kubeconfig: %q}
profiles: [{schedulerName: muster}]
`, s.Kubeconfig))
	s.Must(err)
	s.Adopt(s.Cluster.Run(h.Binary("kube-scheduler"), nil, "--config", config, "--secure-port=0"))
	s.play(func(int) {})
	s.Expect("P1", "P7")
}

// play submits the workload.
func (s *soak) play(disturb func(beat int)) {
	for n := range beats {
		s.arrive(n)
		disturb(n)
		next := time.Now().Add(beat)
		s.until("the next beat comes", func() bool { return time.Now().After(next) })
	}
}

// until keeps the controllers and the replicas going until a condition holds.
func (s *soak) until(what string, done func() bool) {
	s.T.Helper()
	bindings, since := s.History.Bindings(), time.Now()
	s.awaited = what
	s.Within(5*patience, what, func() bool {
		s.supervise()
		s.collectGarbage()
		s.collectClaims()
		s.reconcile()
		if n := s.History.Bindings(); n != bindings {
			bindings, since = n, time.Now()
		} else if time.Since(since) > patience {
			s.T.Fatalf("nothing was bound for %v, and it is not so that %s", patience, what)
		}
		return done()
	})
	s.awaited = ""
}

func (s *soak) drain() {
	s.calm = true
	s.restoreNode()
	s.resumeGang()
	s.setDB(mostOfDB)
	s.raiseMaxes()
	s.until("everything feasible finishes", func() bool { return len(s.pending) == 0 })
}

// takeEverything shows that no node, device or slot is held, though the hopeless gangs still wait: one gang of the lowest
// priority gets them all.
func (s *soak) takeEverything() {
	const size = nodes * gpusPerNode
	g := s.newGang("everything", size, size, s.low, h.Tolerates(spot), claimsItsGPUs, h.RunFor(time.Millisecond))
	for i, member := range g.members[:mostOfDB+6] {
		limit := []h.PodOption{s.inDB, s.inBuild}
		if i >= mostOfDB {
			limit = []h.PodOption{s.inPool, h.Label("team", fmt.Sprint(i%2))}
		}
		member.options = slices.Concat(member.options, limit)
	}
	s.submit(g)
	s.until("a gang gets every GPU, device and slot", func() bool { return len(s.pending) == 0 })
}

// keptPromises asks the checker.
func (s *soak) keptPromises() {
	asked := time.Now()
	s.until("the checker is content", func() bool { return len(s.Checker.Violations()) == 0 || time.Since(asked) > scenario.Promptly })
	if found := s.Checker.Violations(); len(found) > 0 {
		s.T.Fatal(strings.Join(found, "\n"))
	}
}

// leaveNothing deletes the workload, and waits until the leader is as it was when idle.
func (s *soak) leaveNothing(idleGoroutines float64) {
	// Open connections come and go.
	const spareGoroutines = 10
	s.deleteWork()
	for series, most := range map[string]float64{
		`muster_state_entries\{.*\}`: 0, `muster_limit_slots_in_use\{.*\}`: 0, `scheduler_pending_pods\{.*\}`: 0,
		`scheduler_cache_size\{type="(assumed_)?pods"\}`: 0, "go_goroutines": idleGoroutines + spareGoroutines,
	} {
		var lines []string
		if s.Poll(scenario.Promptly, func() bool {
			lines = s.measure(series)
			return sum(lines) <= most
		}) != nil {
			s.fail(fmt.Sprintf("more than %v is left: %q", most, aboveZero(lines)))
		}
	}
	for _, record := range s.allRecords() {
		if run := record.Status.Run; run != nil && len(run.Slots) > 0 {
			s.fail("the record of " + record.Spec.Subject.Name + " keeps a run slot")
		}
		if stored := record.Status.Breakdown; stored != nil && slices.ContainsFunc(stored.PodSets, func(set v1alpha1.UsagePodSet) bool { return set.Running != nil }) {
			s.fail("the record of " + record.Spec.Subject.Name + " goes on accruing usage")
		}
	}
}

func aboveZero(series []string) []string {
	return slices.DeleteFunc(series, func(line string) bool { return strings.HasSuffix(line, " 0") })
}

// deleteWork also runs after a failure, since the next seed gets the same control plane.
func (s *soak) deleteWork() {
	s.hopeless, s.pending = nil, nil
	s.deleteTeamsWork()
	for _, kind := range []client.Object{&v1.Pod{}, &pgv1alpha1.PodGroup{}, s.Parse(`{apiVersion: tekton.dev/v1, kind: PipelineRun}`)} {
		s.Must(s.Client.DeleteAllOf(s.Ctx, kind, client.InNamespace(s.Namespace), client.GracePeriodSeconds(0)))
	}
}

func (s *soak) allRecords() []v1alpha1.RunRecord {
	var list v1alpha1.RunRecordList
	s.Must(s.Client.List(s.Ctx, &list, client.InNamespace(s.Namespace)))
	return list.Items
}

// measure returns the series of the leader's metrics that match a pattern.
func (s *soak) measure(series string) (lines []string) {
	s.until("the leader reports "+series, func() bool {
		if r := s.leader(); r != nil {
			metrics, _ := r.endpoint.Get(s.Ctx, "/metrics") // it is asked again
			lines = regexp.MustCompile(`(?m)^`+series+` .*`).FindAllString(metrics, -1)
		}
		return len(lines) > 0
	})
	return lines
}

func sum(series []string) float64 {
	total, _ := h.Sum(strings.Join(series, "\n"), ".*")
	return total
}
