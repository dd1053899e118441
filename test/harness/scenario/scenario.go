// Package scenario lets a test tell a story on a real control plane: given these nodes and pods, when this happens,
// then that. The promise checker runs throughout, and any request that RBAC refuses fails the test.
package scenario

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/test/harness"
)

// Scenario is one test's cluster.
type Scenario struct {
	*harness.Cluster
	T         *testing.T
	Ctx       context.Context
	Namespace string
	History   *harness.History
	Checker   *harness.Checker
	Kubelet   *harness.Kubelet
	Proxy     *harness.Proxy
	// Scheduler is the latest one started.
	Scheduler *harness.Process

	options    harness.SchedulerOptions
	processes  []*harness.Process
	namespaces []string
	nodes      int
	// expected is true when promises are meant to be broken.
	expected bool
	// claims is true once the claim controllers run.
	claims bool
}

var namespaces atomic.Int32

// New gives a parallel test an empty cluster. No scheduler runs until Start.
func New(t *testing.T) *Scenario { return NewChecked(t, harness.CheckOptions{}) }

// NewChecked is New with other options for the checker.
func NewChecked(t *testing.T, checks harness.CheckOptions) *Scenario {
	t.Parallel()
	cluster, err := borrow(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	s := &Scenario{Cluster: cluster, T: t}
	t.Cleanup(func() {
		if err := giveBack(cluster, s.namespaces); err != nil {
			t.Error(err)
		}
	})
	s.begin(checks)
	return s
}

// NewOwn is New with a control plane that no other test will use.
func NewOwn(t *testing.T, options harness.Options) *Scenario {
	t.Parallel()
	cluster, err := harness.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	s := &Scenario{Cluster: cluster, T: t}
	t.Cleanup(func() { s.Must(cluster.Stop()) })
	s.begin(harness.CheckOptions{})
	return s
}

func (s *Scenario) begin(checks harness.CheckOptions) {
	ctx, cancel := context.WithCancel(context.Background())
	s.T.Cleanup(cancel)
	s.Ctx, s.Kubelet = ctx, &harness.Kubelet{}
	s.Namespace = s.NewNamespace()
	var err error
	s.History, err = s.Watch(ctx)
	s.Must(err)
	s.Checker, err = s.CheckWith(ctx, s.History, checks)
	s.Must(err)
	s.Kubelet.Start(ctx, s.Kube, s.History)
	s.Proxy, err = s.StartProxy()
	s.Must(err)
	s.T.Cleanup(s.end)
}

func (s *Scenario) end() {
	if !s.T.Failed() && !s.expected {
		_ = s.Poll(Promptly, func() bool { return len(s.Checker.Violations()) == 0 })
		for _, violation := range s.Checker.Violations() {
			s.T.Error(violation)
		}
	}
	if forbidden := s.Proxy.Forbidden(); len(forbidden) > 0 {
		s.T.Errorf("the shipped RBAC refused %v", forbidden)
	}
	for _, process := range s.processes {
		process.Kill()
		if strings.Contains(process.Log(), "panic") {
			s.T.Error("a process panicked")
		}
		if log := process.Log(); s.T.Failed() {
			s.T.Log(log[max(0, len(log)-1500):])
		}
	}
	if s.T.Failed() {
		s.T.Log(s.describePods())
	}
	s.Proxy.Stop()
}

// Expect has the test pass only if the checker finds each of these promises broken.
func (s *Scenario) Expect(promises ...string) {
	s.T.Helper()
	s.expected = true
	counts := map[string]int{}
	for _, violation := range s.Checker.Violations() {
		name, _, _ := strings.Cut(violation, ":")
		counts[name]++
	}
	s.T.Log("violations:", counts)
	for _, name := range promises {
		if counts[name] == 0 {
			s.T.Errorf("the checker did not find %s broken", name)
		}
	}
}

// Must ends the test on an error.
func (s *Scenario) Must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// NewNamespace creates a further namespace.
func (s *Scenario) NewNamespace() string {
	name := fmt.Sprint("test-", namespaces.Add(1))
	s.Create(&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	s.namespaces = append(s.namespaces, name)
	return name
}

// Create creates an object.
func (s *Scenario) Create(object client.Object) {
	s.T.Helper()
	s.Must(s.Client.Create(s.Ctx, object))
}

// Configure gives later schedulers the shipped configuration with these Coscheduling arguments, in flow style.
func (s *Scenario) Configure(args string) { s.UseConfig(harness.ConfigWith(args, "{}")) }

// ConfigureLimits is Configure for the arguments of ConcurrencyLimit.
func (s *Scenario) ConfigureLimits(args string) { s.UseConfig(harness.ConfigWith("{}", args)) }

// UseConfig gives later schedulers a whole configuration.
func (s *Scenario) UseConfig(config string) { s.options.Config = config }

// Launch starts a scheduler, and does not wait for it. Later ones get the same flags.
func (s *Scenario) Launch(flags ...string) *harness.Process {
	s.T.Helper()
	s.options.Proxy = s.Proxy
	if len(flags) > 0 {
		s.options.Flags = flags
	}
	s.Scheduler = s.Adopt(s.StartScheduler(s.Ctx, s.options))
	return s.Scheduler
}

// Adopt has a process ended with the test.
func (s *Scenario) Adopt(process *harness.Process, err error) *harness.Process {
	s.T.Helper()
	s.Must(err)
	s.processes = append(s.processes, process)
	return process
}

// Start starts a scheduler, and waits until it schedules.
func (s *Scenario) Start(flags ...string) {
	s.T.Helper()
	s.Must(s.Launch(flags...).AwaitLog(s.Ctx, harness.Scheduling))
}

// Restart kills the scheduler and starts another.
func (s *Scenario) Restart() {
	s.T.Helper()
	s.Scheduler.Kill()
	s.Start()
}

// Run runs kubectl in the test's namespace, and returns what it printed.
func (s *Scenario) Run(args ...string) string {
	s.T.Helper()
	out, err := s.Kubectl(s.Ctx, append([]string{"-n", s.Namespace}, args...)...)
	s.Must(err)
	return out
}

// Chapter tells a subtest's story on the same cluster and scheduler, in a namespace of its own.
func (s *Scenario) Chapter(t *testing.T, story func(*Scenario)) {
	outer, namespace := s.T, s.Namespace
	defer func() { s.T, s.Namespace = outer, namespace }()
	s.T = t
	s.Namespace = s.NewNamespace()
	story(s)
}

// Episode is a Chapter, run as a subtest, that leaves no pod, quota, node, device or volume to the next.
func (s *Scenario) Episode(name string, story func(*Scenario)) {
	s.T.Run(name, func(t *testing.T) {
		s.Chapter(t, func(s *Scenario) {
			defer s.clear()
			story(s)
		})
	})
}

func (s *Scenario) clear() {
	if s.T.Failed() {
		s.T.Log(s.describePods())
	}
	s.Must(s.Client.DeleteAllOf(s.Ctx, &v1.Node{}))
	s.Must(s.Client.DeleteAllOf(s.Ctx, &v1.Pod{}, client.InNamespace(s.Namespace), client.GracePeriodSeconds(0)))
	s.Must(s.Client.DeleteAllOf(s.Ctx, &pgv1alpha1.ElasticQuota{}, client.InNamespace(s.Namespace)))
	if s.claims {
		s.removeDevicesAndVolumes()
	}
}
