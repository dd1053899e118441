package integration

import (
	"fmt"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const preempted = v1.PodReasonPreemptionByScheduler

func TestGangPreemptsOnlyIfAllOfItFitsAndOnlyOnce(t *testing.T) {
	s := newContended(t)
	low := fill(s, s.Slots(2), h.Annotation(h.AnnotationLinger, "10s"))
	s.Start()
	high := s.Priority(10)
	s.Say("Unschedulable", "0 of 3 fit", s.Gang("too-big", 3, high)...)
	never := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}, Value: 5, PreemptionPolicy: new(v1.PreemptNever)}
	s.Create(never)
	polite := s.Gang("polite", 2, func(pod *v1.Pod) { pod.Spec.PriorityClassName = never.Name })
	s.Say("Unschedulable", "0 of 2 fit", polite...)
	spared(s, scenario.AWhile, low...)
	s.Delete(polite...)

	gang := s.Gang("g", 2, high)
	s.Say("Unschedulable", "waits for them to exit", gang...)
	reborn := s.Pods("reborn", 2)
	s.Delete(low[0])
	s.Wait(reborn...)
	s.Restart()
	s.Bind(gang...)
	evicted(s, preempted, low[1])
	s.Wait(reborn...)
}

func TestVictimsAreFewUnimportantAndWithinTheirBudgets(t *testing.T) {
	s := newContended(t)
	nodes := s.Nodes(2, 2, 2, 2)
	many := s.Pods("many", 2, h.On(nodes[0]))
	important := s.Pod("important", h.On(nodes[1]), h.GPUs(2), s.Priority(5))
	guarded := s.Pod("guarded", h.On(nodes[2]), h.GPUs(2), h.Label("app", "guarded"))
	cheapest := s.Pod("cheapest", h.On(nodes[3]), h.GPUs(2))
	bystander := s.Pod("bystander", h.On(nodes[3]), h.CPU("1"))
	s.Create(s.Parse(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: guard}, spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}}`))
	s.Start()
	for i, victims := range []scenario.Pods{{cheapest}, many, {important}} {
		s.Bind(s.Gang(fmt.Sprint("g", i), 2, s.Priority(10))...)
		evicted(s, preempted, victims...)
	}
	spared(s, scenario.AWhile, guarded, bystander)
}

func TestPlainPodTakesPlainPodsAndSparesBeforeAWholeGang(t *testing.T) {
	s := newContended(t)
	s.Slots(6)
	s.Start()
	s.Group("g", 4)
	gang, plain := s.Members("g", 5), s.Pod("plain")
	s.Bind(append(gang, plain)...)
	before := s.Record("g", scenario.InPhase(v1alpha1.PhaseRunning)).Status.QueueTimestamp

	s.Bind(s.Pods("high", 2, s.Priority(10))...)
	evicted(s, preempted, plain)
	left := slices.DeleteFunc(slices.Clone(gang), func(pod *v1.Pod) bool { return s.Now(pod).DeletionTimestamp != nil })
	spared(s, scenario.AWhile, left...)
	if len(left) != 4 {
		t.Fatalf("%d members are left, want 4", len(left))
	}

	last := s.Pod("last", s.Priority(10))
	s.Bind(last)
	evicted(s, preempted, gang...)
	again := s.Pods("again", 4, h.In("g"))
	s.Say("Unschedulable", "3 of 4 fit", again...)
	if after := s.Record("g", scenario.InPhase(v1alpha1.PhaseWaiting)).Status; !after.QueueTimestamp.Equal(before) || after.RequeueState != nil {
		t.Errorf("being preempted cost the gang its place: %+v", after)
	}
	s.Succeed(last)
	s.Bind(again...)
}

func TestGangWithAffinityPreemptsOnOneNode(t *testing.T) {
	s := newContended(t)
	nodes := s.Nodes(1, 1, 2)
	apart, sharing := fill(s, nodes[:2]), s.Pods("low", 2, h.On(nodes[2]), s.Priority(1))
	s.Start()
	s.Bind(s.Gang("g", 2, s.Priority(10), together("g"))...)
	evicted(s, preempted, sharing...)
	spared(s, scenario.AWhile, apart...)
}

func TestGangPreemptsOnceAPeerHasEnded(t *testing.T) {
	s := newContended(t)
	nodes := s.Slots(2)
	low, peer := s.Pod("low", h.On(nodes[0])), s.Pod("peer", h.On(nodes[1]), s.Priority(10))
	s.Start()
	gang := s.Gang("g", 2, s.Priority(10))
	s.Say("Unschedulable", "is held for it", gang...)
	spared(s, scenario.AWhile, low)
	s.Succeed(peer)
	s.Bind(gang...)
}

func TestStockPreemptionIsKeptOffGangsWhereverItIsEnabled(t *testing.T) {
	s := scenario.New(t)
	s.UseConfig(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: muster
    plugins:
      multiPoint: {enabled: [{name: Coscheduling}]}
      preEnqueue: {disabled: [{name: DefaultPreemption}]}
`)
	s.Slots(2)
	s.Start()
	s.Group("g", 2)
	gang := scenario.Pods{s.Pod("low", h.In("g")), s.Pod("high", h.In("g"), s.Priority(20))}
	s.Bind(gang...)
	s.Wait(s.Pod("middle", s.Priority(10)))
	spared(s, scenario.AWhile, gang...)
}

func TestLogTellsAGangsStoryAtVerbosityTwo(t *testing.T) {
	s := newContended(t)
	s.Slots(2)
	s.Start("--v=2")
	s.Bind(s.Gang("low", 2)...)
	s.Bind(s.Gang("train", 2, s.Priority(10))...)
	for _, line := range []string{
		`"Decided" gang="%s/train" goal="Start" action="Preempt" cause="0 of 2 fit, short of nvidia.com/gpu"`,
		`"Reserved" gang="%s/train" kind="Preemption"`,
		`"Evicting" gang="%s/low" pods=2 cause="preempted to make room for gang`,
		`"Gang changed state" gang="%s/train" from="Placing" to="Admitted"`,
	} {
		s.Must(s.Scheduler.AwaitLog(s.Ctx, fmt.Sprintf(line, s.Namespace)))
	}
}
