package integration

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestOlderGangWinsAlsoAfterARestart(t *testing.T) {
	s := scenario.New(t)
	blockers := scenario.Pods{}
	for i, node := range s.Slots(3) {
		blockers = append(blockers, s.Pod(fmt.Sprint("blocker-", i), h.On(node)))
	}
	s.Start()
	s.Group("z-old", 3)
	first := s.Pod("first", h.In("z-old"))
	s.NextSecond()
	young := s.Gang("a-young", 3)
	old := s.Members("z-old", 3)
	s.Record("z-old", scenario.InPhase(v1alpha1.PhaseWaiting))
	s.Delete(first)
	s.Restart()
	s.Say("Unschedulable", "0 of 3 fit", slices.Concat(old, young)...)

	s.Delete(blockers...)
	s.Bind(old...)
	s.Wait(young...)
	s.Succeed(old...)
	s.Bind(young...)
}

func TestPriorityComesBeforeAge(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	old := s.Gang("old", 2)
	s.NextSecond()
	urgent := s.Gang("urgent", 2, s.Priority(10))
	s.Start()
	s.Bind(urgent...)
	s.Wait(old...)
}

func TestPlainPodsAndGangsShareOneOrder(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	before := s.Pod("before")
	s.NextSecond()
	gang := s.Gang("g", 2)
	s.NextSecond()
	after := s.Pod("after")
	s.Start()
	s.Bind(append(gang, before)...)
	s.Wait(after)
}

// together asks that a gang's members share a node.
func together(gang string) h.PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.Affinity = &v1.Affinity{PodAffinity: &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: sameGang(gang)}}
	}
}

func sameGang(gang string) []v1.PodAffinityTerm {
	return []v1.PodAffinityTerm{{TopologyKey: v1.LabelHostname, LabelSelector: metav1.SetAsLabelSelector(labels.Set{pgv1alpha1.PodGroupLabel: gang})}}
}

// refusesSecondMembers is for an extender, which has the node named late for those alone. A plan does not ask it, so a gang finds out by trying.
func refusesSecondMembers(gang string) func(*v1.Pod, string) bool {
	return func(pod *v1.Pod, node string) bool { return (pod.Name == gang+"-1") != (node == "late") }
}

func failedAttempts(n int32) func(v1alpha1.RunRecordStatus) bool {
	return func(status v1alpha1.RunRecordStatus) bool { return status.Gang.FailedAttempts == n }
}

func TestGangThatFailsAsAUnitGoesBehindAlsoAfterARestart(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.UseExtender("{podGroupBackoffSeconds: 3}", refusesSecondMembers("old"))
	old := s.Gang("old", 2)
	s.NextSecond()
	young := s.Gang("young", 2, h.GPUs(2))
	s.Start()
	record := s.Record("old", failedAttempts(1))
	s.Scheduler.Kill()
	if status := record.Status; !status.QueueTimestamp.Equal(status.Gang.RetryAt) {
		t.Errorf("the timestamp is %v, want the end of the backoff, %v", status.QueueTimestamp, status.Gang.RetryAt)
	}

	s.Nodes(4)
	s.Must(s.Client.Delete(s.Ctx, h.Node("node-0", 0)))
	s.Must(s.Client.Delete(s.Ctx, h.Node("node-1", 0)))
	s.Eventually("the backoff is over", func() bool { return time.Now().After(record.Status.Gang.RetryAt.Time) })
	s.Start()
	s.Bind(young...)
	s.Wait(old...)
}

func TestFailingGangBacksOffAndThenRests(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	s.UseExtender("{}", refusesSecondMembers("g"))
	s.Start()
	gang := s.Gang("g", 2)
	var retries []time.Time
	for n := range int32(3) {
		retries = append(retries, s.Record("g", failedAttempts(n+1)).Status.Gang.RetryAt.Time)
	}
	if first, second := retries[1].Sub(retries[0]), retries[2].Sub(retries[1]); first < 2*time.Second || second < 4*time.Second {
		t.Errorf("the backoffs were %v and %v, want at least 2s and 4s", first, second)
	}
	s.Say("Unschedulable", "waits for room: 1 of 2 fit", gang...)
	s.Quiet(func() {})

	s.Create(h.Node("late", 1))
	s.Bind(gang...)
}

func TestImpossibleGangsBlockNobody(t *testing.T) {
	s := scenario.New(t)
	s.Slots(4)
	for i := range 15 {
		s.Gang(fmt.Sprint("huge-", i), 6)
	}
	s.NextSecond()
	s.Start()
	for i := range 10 {
		churn := s.Pod(fmt.Sprint("churn-", i))
		s.Bind(churn)
		s.Delete(churn)
	}
	s.Bind(append(s.Gang("g", 2), s.Pod("plain"))...)
}

func TestFragmentedRoomHoldsNothing(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(6, 2, 2, 2)
	s.Start()
	s.Group("g", 3, minResources(h.GPU, "12"))
	gang := s.Members("g", 3, h.GPUs(4))
	s.Say("Unschedulable", "1 of 3 fit", gang...)
	s.Bind(s.Pod("wide", h.GPUs(6)))
	s.Record("g", failedAttempts(0))
}

func TestWaitingGangCostsNothing(t *testing.T) {
	s := scenario.New(t)
	nodes := s.Slots(15)
	s.Start("--v=3", "--pod-max-in-unschedulable-pods-duration=1s")
	gang := s.Gang("g", 16)
	s.Say("Unschedulable", "15 of 16 fit", gang...)
	cycles := func() int { return strings.Count(s.Scheduler.Log(), "Attempting to schedule pod") }
	var before int
	s.Quiet(func() {
		before = cycles()
		s.Delete(s.Pods("unrelated", 10, h.CPU("1"), h.On(nodes[0]))...)
	})
	if after := cycles(); before == 0 || after != before {
		t.Errorf("scheduling cycles went from %d to %d", before, after)
	}
	s.Bind(s.Pod("plain"))
}

func TestParkedPodsCountAsGatedUntilTheyStartOrGo(t *testing.T) {
	s := scenario.New(t)
	s.Slots(2)
	scrape := s.StartWithMetrics()
	gated := func(want float64) {
		s.Eventually(fmt.Sprint(want, " pods are gated"), func() bool {
			got, _ := h.Sum(scrape(), `scheduler_pending_pods\{queue="gated"\}`)
			return got == want
		})
	}
	gang := s.Gang("g", 3)
	s.Say("Unschedulable", "2 of 3 fit", gang...)
	orphans := s.Members("orphan", 2)
	gated(5)
	s.Delete(orphans...)
	gated(3)
	s.Slots(1)
	s.Bind(gang...)
	gated(0)
	s.Event("Scheduled", "Successfully assigned", "g-0")
}

func TestInterleavedGangsAllFinish(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8, 8)
	s.Start()
	random := rand.New(rand.NewPCG(2, 2))
	var pods scenario.Pods
	for i := range 40 {
		name, size := fmt.Sprint("g", i), 1+random.IntN(8)
		s.Group(name, size)
		for j := range size {
			pods = append(pods, h.Pod(s.Namespace, fmt.Sprint(name, "-", j), h.In(name), h.RunFor(100*time.Millisecond)))
		}
	}
	random.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	for _, pod := range pods {
		s.Create(pod)
	}
	s.Within(50*time.Second, "all gangs start, none having waited out a Permit timeout", func() bool { return len(s.BoundOf(pods...)) == len(pods) })
}

func TestGangThatCannotStartEvictsNobodyAndHoldsNoNomination(t *testing.T) {
	s := scenario.New(t)
	node := s.Slots(1)[0]
	low := s.Pod("low", h.On(node))
	gang := s.Gang("g", 2, s.Priority(10))
	s.Report(func(pod *v1.Pod) { pod.Status.NominatedNodeName = node }, gang[0])
	s.Start()
	s.Say("Unschedulable", "0 of 2 fit", gang...)
	s.Stays(scenario.AWhile, "the low pod is left alone", func() bool { return s.Now(low).DeletionTimestamp == nil })

	s.Delete(low)
	s.Bind(s.Pod("plain"))
	if nominated := s.Now(gang[0]).Status.NominatedNodeName; nominated != "" {
		t.Errorf("a member is still nominated to %s", nominated)
	}
}
