package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// victims lists the pods of the test's namespace that have been preempted.
func victims(s *scenario.Scenario) scenario.Pods {
	var pods scenario.Pods
	for _, life := range s.History.All() {
		if life.Pod.Namespace == s.Namespace && h.Condition(life.Pod, v1.DisruptionTarget).Reason == preempted {
			pods = append(pods, life.Pod)
		}
	}
	return pods
}

// nominated waits until the pods are nominated to exactly these nodes, in any order.
func nominated(s *scenario.Scenario, nodes []string, pods ...*v1.Pod) {
	s.T.Helper()
	s.Eventually(fmt.Sprint("the nominations are ", nodes), func() bool {
		var got []string
		for _, pod := range pods {
			if node := s.Now(pod).Status.NominatedNodeName; node != "" {
				got = append(got, node)
			}
		}
		return slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(nodes)))
	})
}

func TestFreedRoomIsKeptForTheGang(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	s.Episode("a freed port is not taken by the recreated victim", func(s *scenario.Scenario) {
		nodes, port := s.Nodes(4, 4), h.HostPort(8080)
		slow, quick := s.Pod("slow", h.On(nodes[0]), port, h.Linger(time.Hour)), s.Pod("quick", h.On(nodes[1]), port)
		gang := s.Gang("g", 2, s.Priority(10), port)
		evicted(s, preempted, quick)
		s.Wait(s.Pod("quick", port))
		s.Delete(slow)
		s.Bind(gang...)
		if n := len(victims(s)); n != 2 {
			s.T.Errorf("%d pods were evicted, want each of the 2 once", n)
		}
	})
	s.Episode("it is nominated until the hold ends", func(s *scenario.Scenario) {
		nodes := s.Slots(2)
		fill(s, nodes, h.Linger(time.Hour))
		gang := s.Gang("g", 2, s.Priority(10))
		s.Say("Unschedulable", "waits for them to exit", gang...)
		nominated(s, nodes, gang...)
		s.Must(s.Client.Delete(s.Ctx, h.Node(nodes[0], 1)))
		nominated(s, nil, gang...)
	})
}

// replicaSet keeps one pod of the default scheduler's.
func replicaSet(s *scenario.Scenario, name string, linger time.Duration) *appsv1.ReplicaSet {
	pod := h.Pod("", "", h.Scheduler(v1.DefaultSchedulerName), h.Label("app", name), h.Linger(linger), restartsAlways)
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}, Spec: appsv1.ReplicaSetSpec{
		Selector: metav1.SetAsLabelSelector(pod.Labels), Template: v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
	}}
	s.Create(set)
	return set
}

func TestPreemptionThatAnotherSchedulerUndoesBacksOff(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.Adopt(s.StartDefaultScheduler())
	s.Adopt(s.StartControllers("replicaset-controller"))
	s.Start()
	sets := []*appsv1.ReplicaSet{replicaSet(s, "quick", time.Second), replicaSet(s, "slow", 2500*time.Millisecond)}
	s.Within(time.Minute, "the default scheduler fills the nodes", func() bool { return s.History.Bindings() == 2 })

	gang := s.Gang("g", 2, s.Priority(10))
	s.Eventually("the gang preempts", func() bool { return len(victims(s)) == 2 })
	s.Stays(8*time.Second, "it does not preempt again within its backoff", func() bool { return len(victims(s)) == 2 })
	s.Stays(4*time.Second, "it preempts at most once more", func() bool { return len(victims(s)) <= 4 })
	t.Logf("%d evictions, and %d members bound", len(victims(s)), len(s.BoundOf(gang...)))

	for _, set := range sets {
		s.Patch(set, `{"spec": {"replicas": 0}}`)
	}
	s.Bind(gang...)
}

// The high gang needs every node, so it cannot start on those that the low one has not come to yet.
func TestGangPreemptsAGangThatWasInPermitWhenItCame(t *testing.T) {
	const size = 300
	s := scenario.New(t)
	s.Nodes(size/3, size/3, size/3)
	s.Members("low", size)
	high := s.Members("high", 3, s.Priority(10), h.GPUs(size/3))
	permitted := regexp.MustCompile(`extension_point_duration_seconds_count\{extension_point="Permit"`)
	scrape := s.StartWithMetrics()
	s.Group("low", size)
	s.Eventually("a member has come to Permit", func() bool { return permitted.MatchString(scrape()) })
	s.Group("high", 3)
	s.Eventually("the high gang preempts", func() bool { return len(victims(s)) > 0 })
	s.Within(3*scenario.Promptly, "it starts once so many are gone", func() bool { return len(s.BoundOf(high...)) == len(high) })
}

func TestOnlyTheTaskThatHasTheSlotPreempts(t *testing.T) {
	const longerThanASlotIsKept = 6 * time.Second
	s := scenario.New(t)
	nodes := s.Slots(4)
	s.Start()
	for _, node := range nodes {
		s.Bind(s.Gang("on-"+node, 1, h.Selects(v1.LabelHostname, node), h.Linger(time.Second))...)
	}
	// The scheduling loop waits for this write, as it would behind thousands of pods.
	var stalled atomic.Bool
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if strings.HasSuffix(r.URL.Path, "/pods/ahead/status") && !stalled.Swap(true) {
			time.Sleep(longerThanASlotIsKept)
		}
		return h.Pass
	})
	s.Pod("ahead", h.GPUs(2))
	s.Eventually("the scheduling loop is stalled", stalled.Load)
	var tasks scenario.Pods
	for _, node := range nodes {
		tasks = append(tasks, s.Pod("for-"+node, s.Priority(10), h.InRun("p", "r"), h.MaxTasks(1), h.Selects(v1.LabelHostname, node)))
	}
	s.Exactly(1, tasks...)
	if n := len(victims(s)); n != 1 {
		t.Errorf("%d gangs were evicted for one pod", n)
	}
}
