package admitter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	clocktesting "k8s.io/utils/clock/testing"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// stage is a scheduler whose planner says what a test tells it to, and lets the test act in the middle of a plan.
type stage struct {
	*Admitter
	t     *testing.T
	clock *clocktesting.FakeClock
	log   *strings.Builder
	// fit and preempt are the planner's answers, and onceFreed is that for when running pods have ended.
	fit, preempt, onceFreed plan.Result
	occupants               []*v1.Pod
	duringPlan              func()
	gone                    sets.Set[types.UID]

	mu      sync.Mutex
	effects admission.Effects
}

type noRecords struct{}

func (noRecords) Get(subject.ID) (*v1alpha1.RunRecord, bool) { return nil, true }
func (noRecords) Namesakes(subject.ID) []*v1alpha1.RunRecord { return nil }

func newStage(t *testing.T, verbosity int) *stage {
	s := &stage{t: t, clock: clocktesting.NewFakeClock(time.Unix(1000, 0)), log: &strings.Builder{}, duringPlan: func() {}, gone: sets.New[types.UID]()}
	logger := funcr.New(func(_, line string) { fmt.Fprintln(s.log, line) }, funcr.Options{Verbosity: verbosity})
	s.Admitter = New(logger, s.clock, admission.Config{
		GangProfiles: sets.New(""), LimitProfiles: sets.New(""), Gangs: podgroup.Config{AttemptTimeout: time.Minute},
		Policy: admission.Policy{ReserveAfter: time.Hour, ReserveFor: time.Hour, BackfillWindow: time.Hour},
	}, noRecords{})
	s.Open(s)
	return s
}

func (s *stage) Prepare(plan.Request) (plan.Problem, error) { return s, nil }
func (s *stage) Class() string                              { return "all" }
func (s *stage) Claims() []claim.Ref                        { return nil }
func (s *stage) UnusedClaims() []*resourceapi.ResourceClaim { return nil }
func (s *stage) Shapes() plan.Shapes {
	return plan.Shapes{Of: func(*v1.Pod) (plan.Shape, bool) { return plan.Shape{}, false }}
}
func (s *stage) MayPreempt() bool                                    { return true }
func (s *stage) Occupants(func(*v1.Pod) bool) []*v1.Pod              { return s.occupants }
func (*stage) ResourceClaimsOf(*v1.Pod) []*resourceapi.ResourceClaim { return nil }
func (*stage) Free(string) capacity.Resources                        { return nil }
func (s *stage) InPermit(types.UID) bool                             { return true }

func (s *stage) Fit(_ context.Context, scenario plan.Scenario) (plan.Result, error) {
	s.duringPlan()
	if scenario.Without != nil {
		return s.onceFreed, nil
	}
	return s.fit, nil
}

func (s *stage) Preempt(context.Context, plan.Scenario, plan.Victims) (plan.Result, error) {
	return s.preempt, nil
}

func (s *stage) Current(pod *v1.Pod) *v1.Pod {
	if s.gone.Has(pod.UID) {
		return nil
	}
	return pod
}

// Apply asks the Admitter as the queue does, and so deadlocks if it is called under the lock.
func (s *stage) Apply(e admission.Effects) {
	for _, pod := range e.Activate {
		s.Gates(pod)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.effects.Reject, s.effects.Evict = append(s.effects.Reject, e.Reject...), append(s.effects.Evict, e.Evict...)
	s.effects.Warnings = append(s.effects.Warnings, e.Warnings...)
}

func (s *stage) gang(name string, size int) (pods []*v1.Pod) {
	s.clock.Step(time.Second)
	s.Step(admission.GangChanged{Key: podgroup.Key{Name: name}, Spec: &podgroup.Spec{MinMember: size}})
	for i := range size {
		pods = append(pods, &v1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprint(name, i), UID: types.UID(fmt.Sprint(name, i)), CreationTimestamp: metav1.NewTime(s.clock.Now()), Labels: map[string]string{pgv1alpha1.PodGroupLabel: name},
		}})
		s.Step(admission.PodChanged{Pod: pods[i]})
	}
	return pods
}

// begin starts a cycle, and ends it as the hooks do if the pod is gated.
func (s *stage) begin(pod *v1.Pod, afterPop ...admission.Event) admission.Verdict {
	s.Step(slices.Concat([]admission.Event{admission.NextCycle{}}, afterPop, []admission.Event{admission.SnapshotTaken{}})...)
	verdict, err := s.Begin(s.t.Context(), pod)
	if err != nil || verdict.Gated && s.Failed(pod, admission.Failure{}) != admission.Gate {
		s.t.Errorf("the cycle of %s ended with %+v and %v", pod.Name, verdict, err)
	}
	return verdict
}

var (
	noFit   = plan.Result{Outcome: plan.NoFit, Shortfall: capacity.Unproven{Reason: v1alpha1.ReasonUnschedulable, Message: "0 of 1 fit"}}
	newNode = admission.CapacityChanged{Cause: capacity.NodeChanged}
)

func TestDecisionForAGangThatChangedMeanwhileIsDropped(t *testing.T) {
	s := newStage(t, 0)
	pods := s.gang("g", 2)
	s.duringPlan = func() {
		s.Step(admission.GangChanged{Key: podgroup.Key{Name: "g"}, Spec: &podgroup.Spec{MinMember: 1, Version: "2"}})
	}
	if !s.begin(pods[0]).Gated || s.Gates(pods[0]) {
		t.Fatal("the gang must end its cycle, and be let back in at once")
	}
	if s.begin(pods[0]).Gated {
		t.Error("the next plan was dropped too")
	}
}

func TestChangeThatTheSnapshotMissedWakesTheGang(t *testing.T) {
	for _, missed := range []bool{false, true} {
		s := newStage(t, 0)
		pod := s.gang("g", 1)[0]
		if s.fit = noFit; missed {
			s.duringPlan = func() { s.Step(newNode) }
		}
		if !s.begin(pod).Gated || s.Gates(pod) == missed {
			t.Errorf("with missed %t, the gang's being gated is %t", missed, s.Gates(pod))
		}
	}
}

func TestGangYieldsCapacityThatCameAfterItLeftTheQueue(t *testing.T) {
	s := newStage(t, 0)
	old, young := s.gang("old", 1)[0], s.gang("young", 1)[0]
	s.fit = noFit
	s.begin(old)
	s.fit = plan.Result{}
	if !s.begin(young, newNode).Gated || s.begin(old).Gated {
		t.Error("the younger gang went first")
	}
}

func TestVictimThatIsGoneIsNeitherEvictedNorRemembered(t *testing.T) {
	s := newStage(t, 0)
	pod := s.gang("g", 1)[0]
	s.occupants = []*v1.Pod{{ObjectMeta: metav1.ObjectMeta{UID: "gone"}}, {ObjectMeta: metav1.ObjectMeta{UID: "there"}}}
	s.fit, s.preempt = noFit, plan.Result{Outcome: plan.Fits, Preemption: plan.Preemption{Pods: slices.Clone(s.occupants), Leaving: 2}}
	s.gone.Insert("gone")
	s.begin(pod)
	if len(s.effects.Evict) != 1 || len(s.effects.Evict[0].Pods) != 1 || s.effects.Evict[0].Pods[0].UID != "there" {
		t.Errorf("the evictions are %+v", s.effects.Evict)
	}
}

func TestOverrunPodThatIsGoneIsNeitherWarnedOfNorRemembered(t *testing.T) {
	s := newStage(t, 0)
	pod := s.gang("g", 1)[0]
	for _, uid := range []types.UID{"gone", "there"} {
		s.occupants = append(s.occupants, &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: uid, CreationTimestamp: pod.CreationTimestamp, Annotations: map[string]string{v1alpha1.AnnotationExpectedSeconds: "1"}},
			Spec:       v1.PodSpec{NodeName: "node"},
		})
	}
	s.clock.Step(2 * time.Hour)
	s.fit, s.preempt = noFit, noFit
	s.onceFreed = plan.Result{Outcome: plan.Fits, Assignments: capacity.Assignments{pod.UID: {Pod: pod, Node: "node", Requests: capacity.Resources{v1.ResourcePods: 1}}}}
	s.duringPlan = func() {
		s.gone.Insert("gone")
		s.Step(admission.PodDeleted{Pod: s.occupants[0]})
	}
	s.begin(pod)
	if len(s.effects.Warnings) != 1 || s.effects.Warnings[0].Pod.UID != "there" {
		t.Errorf("there are %d warnings", len(s.effects.Warnings))
	}
	s.Step(admission.PodDeleted{Pod: s.occupants[1]}, admission.PodDeleted{Pod: pod}, admission.GangChanged{Key: podgroup.Key{Name: "g"}})
	if stats, _ := s.Stats(); stats.Entries["gangs"] != 0 {
		t.Errorf("the State holds %v", stats.Entries)
	}
}

func TestPodThatGoesBeforeItsGatedCycleIsNotRemembered(t *testing.T) {
	s := newStage(t, 0)
	member := s.gang("g", 2)[0]
	s.begin(member)
	s.Permit(member, "node")
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "urgent", UID: "urgent"}, Spec: v1.PodSpec{Priority: new(int32(1))}}
	s.Step(admission.PodChanged{Pod: pod})
	s.begin(pod, admission.PodDeleted{Pod: pod})
	// It wants devices, so that it has a plan of its own, which is dropped.
	if verdict, err := s.NoNode(t.Context(), pod, reason.Wait{}, true); err != nil || !verdict.Gated || s.Failed(pod, admission.Failure{}) != admission.Gate {
		t.Fatalf("its cycle ended with %+v and %v", verdict, err)
	}
	if stats, _ := s.Stats(); stats.Entries["cycles"] != 0 {
		t.Errorf("the State holds %v", stats.Entries)
	}
}

func TestMemberWhoseDeletionIsNotHeardOfYetMakesNoQuorum(t *testing.T) {
	s := newStage(t, 0)
	pods := s.gang("g", 2)
	s.begin(pods[0])
	s.Permit(pods[0], "node")
	s.gone.Insert(pods[0].UID)
	s.begin(pods[1])
	if permit := s.Permit(pods[1], "node"); permit.Granted {
		t.Errorf("got %+v", permit)
	}
}

func TestTimerRollsAnAttemptBackAtItsDeadline(t *testing.T) {
	s := newStage(t, 0)
	go s.Run(t.Context())
	pods := s.gang("g", 2)
	s.begin(pods[0])
	s.Permit(pods[0], "node")
	err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
		s.clock.Step(100 * time.Millisecond)
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.effects.Reject) > 0, nil
	})
	if waited := s.clock.Since(pods[0].CreationTimestamp.Time); err != nil || waited < time.Minute {
		t.Errorf("after %v: %v", waited, err)
	}
}

func TestDecisionsAreLoggedAtTwoAndDetailAtFour(t *testing.T) {
	decided, moved := `"msg"="Decided" "gang"={"name"="g"} "goal"="Start" "action"="Wait" "cause"="0 of 1 fit"`, `"from"="Queued" "to"="Unschedulable" "cause"="gang g waits for room: 0 of 1 fit"`
	for verbosity, want := range map[int][3]bool{1: {}, 2: {true, true}, 4: {true, true, true}} {
		s := newStage(t, verbosity)
		s.fit = noFit
		s.begin(s.gang("g", 1)[0])
		log := s.log.String()
		if got := [3]bool{strings.Contains(log, decided), strings.Contains(log, moved), strings.Contains(log, `"msg"="Planned"`)}; got != want {
			t.Errorf("at verbosity %d the log is:\n%s", verbosity, log)
		}
	}
}

func TestHandlersWritersAndCyclesMayAllCallAtOnce(t *testing.T) {
	s := newStage(t, 4)
	go s.Run(t.Context())
	gangs := make(chan []*v1.Pod)
	var all sync.WaitGroup
	all.Go(func() {
		defer close(gangs)
		for i := range 50 {
			gangs <- s.gang(fmt.Sprint("g", i, "-"), 2)
			s.Step(newNode)
		}
	})
	for pods := range gangs {
		for _, pod := range pods {
			all.Go(func() {
				s.Why(pod.UID)
				s.Stats()
				s.GatedMembers(podgroup.Key{Name: pod.Labels[pgv1alpha1.PodGroupLabel]})
			})
			if !s.begin(pod).Gated && s.TakeSlots(pod) && s.Permit(pod, "node").Granted {
				all.Go(func() { s.MayBind(pod); s.Unreserve(pod); s.Failed(pod, admission.Failure{}) })
			}
		}
	}
	all.Wait()
	if stats, _ := s.Stats(); stats.Admitted != 50 {
		t.Errorf("%d gangs were admitted", stats.Admitted)
	}
}
