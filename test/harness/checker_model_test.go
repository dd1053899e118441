package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// stream plays events to a Checker with the model, on one node of 2 GPUs. Each comes two seconds after the last.
type stream struct {
	*Checker
	now  time.Time
	pods map[string]*v1.Pod
}

func newStream() *stream {
	s := &stream{Checker: newChecker(CheckOptions{Model: true, Lag: 5 * time.Second, ReserveAfter: time.Second, Overtaking: 1}), now: time.Unix(1000, 0), pods: map[string]*v1.Pod{}}
	s.world.node(Node("node", 2), false, s.now)
	return s
}

func (s *stream) set(name string, pod *v1.Pod) {
	s.now = s.now.Add(2 * time.Second)
	s.pod(Event{Old: s.pods[name], New: pod, At: s.now})
	s.pods[name] = pod
}

func (s *stream) edit(change PodOption, names ...string) {
	for _, name := range names {
		pod := s.pods[name].DeepCopy()
		change(pod)
		s.set(name, pod)
	}
}

func (s *stream) create(name string, priority int32, options ...PodOption) {
	pod := Pod("ns", name, options...)
	pod.UID, pod.CreationTimestamp, pod.Spec.Priority = types.UID(name), metav1.NewTime(s.now.Add(2*time.Second)), &priority
	s.set(name, pod)
}

// tell gives a waiting pod one message after another.
func (s *stream) tell(name string, pause time.Duration, messages string) {
	for message := range strings.FieldsSeq(messages) {
		s.now = s.now.Add(pause - 2*time.Second)
		s.edit(say(v1.PodScheduled, v1.PodReasonUnschedulable, message), name)
	}
}

// gang creates one whose members are named after it, from 1.
func (s *stream) gang(name string, size int, priority int32) {
	group := PodGroup("ns", name, size)
	group.UID = types.UID(name)
	s.podGroup(group, false, s.now)
	for i := range size {
		s.create(fmt.Sprint(name, i+1), priority, In(name))
	}
}

// store changes the record of gang g.
func (s *stream) store(status v1alpha1.RunRecordStatus) {
	s.record(&v1alpha1.RunRecord{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Generation: 1}, Spec: v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Name: "g", UID: "g"}}, Status: status,
	}, false, s.now)
}

// storePlain changes the record of the plain pods.
func (s *stream) storePlain(status v1alpha1.RunRecordStatus) {
	s.record(&v1alpha1.RunRecord{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", UID: "pods"}, Spec: v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Kind: v1alpha1.KindPods, Name: "pods"}}, Status: status,
	}, false, s.now)
}

var (
	bind    = On("node")
	succeed = func(pod *v1.Pod) { pod.Status.Phase = v1.PodSucceeded }
	refuse  = say(v1.PodScheduled, v1.PodReasonUnschedulable, "")
	preempt = say(v1.DisruptionTarget, v1.PodReasonPreemptionByScheduler, "preempted to make room for gang ns/high, which has a higher priority")
)

func say(kind v1.PodConditionType, reason, message string) PodOption {
	return func(pod *v1.Pod) {
		pod.Status.Conditions = []v1.PodCondition{{Type: kind, Reason: reason, Message: message}}
	}
}

func usage(pods int64) v1alpha1.RunRecordStatus {
	return v1alpha1.RunRecordStatus{Accounts: v1alpha1.Accounts{Usage: &v1alpha1.Usage{Pods: pods}}}
}

func requeued(count int32, at time.Time) v1alpha1.RunRecordStatus {
	return v1alpha1.RunRecordStatus{RequeueState: &v1alpha1.RequeueState{Count: count, RequeueAt: &metav1.MicroTime{Time: at}}}
}

// pick is the first for a story that breaks its promise, and the second for the same story when it keeps it.
func pick[T int | int32 | int64 | ~string | time.Duration](broken bool, breaks, keeps T) T {
	if broken {
		return breaks
	}
	return keeps
}

// stories are named for the violation that they end in if broken is true.
var stories = map[string]func(s *stream, broken bool){
	"P3: g1 was written to 4 times": func(s *stream, broken bool) {
		s.gang("g", 3, 0)
		s.edit(refuse, slices.Repeat([]string{"g1"}, pick(broken, 4, 3))...)
	},
	"P3: circling was written to 4 times": func(s *stream, broken bool) {
		s.create("circling", 0)
		s.tell("circling", 50*time.Millisecond, pick(broken, "a b a b a b", "a b c d e f"))
	},
	"P3: counting was written to 4 times": func(s *stream, broken bool) {
		s.create("counting", 0)
		s.tell("counting", pick(broken, 300*time.Millisecond, 50*time.Millisecond), "1 2 3 4 5")
	},
	"P3: patient was written to 4 times": func(s *stream, broken bool) {
		s.create("patient", 0)
		again := s.now.Add(pick(broken, time.Hour, 5*time.Second)).UTC().Format(time.RFC3339)
		s.edit(say(v1.PodScheduled, v1.PodReasonUnschedulable, "it may preempt again at "+again), "patient", "patient")
		s.edit(refuse, "patient", "patient")
	},
	"P3: erring was written to 4 times": func(s *stream, broken bool) {
		s.create("erring", 0)
		message := pick(broken, `running PreFilter plugin "Coscheduling": no`, `running PreBind plugin "DynamicResources": no`)
		s.edit(say(v1.PodScheduled, v1.PodReasonSchedulerError, message), slices.Repeat([]string{"erring"}, 4)...)
	},
	"topology: b was bound to": func(s *stream, broken bool) {
		s.world.node(Node("other", 2), false, s.now)
		s.podGroup(PodGroup("ns", "g", 2), false, s.now)
		for _, name := range []string{"a", "b"} {
			s.create(name, 0, In("g"), Annotation(v1alpha1.AnnotationTopologyRequired, v1.LabelHostname))
		}
		s.edit(bind, "a")
		s.edit(On(pick(broken, "other", "node")), "b")
	},
	"P1: gang ns/g started without 1 of the role leader": func(s *stream, broken bool) {
		s.podGroup(PodGroup("ns", "g", 1), false, s.now)
		for _, name := range []string{"leader", "worker"} {
			s.create(name, 0, In("g"), Label(v1alpha1.LabelRole, name), Annotation(v1alpha1.AnnotationMinPerRole, "leader=1"))
		}
		s.edit(bind, pick(broken, "worker", "leader"))
	},
	"P3: g1 is nominated": func(s *stream, broken bool) {
		s.gang("g", 3, 0)
		s.edit(func(pod *v1.Pod) { pod.Status.NominatedNodeName = pick(broken, "node", "") }, "g1")
	},
	"P3: high1 is nominated": func(s *stream, broken bool) {
		s.create("low", 0, bind, GPUs(2))
		s.gang("high", 2, 1)
		s.edit(preempt, "low")
		s.edit(func(pod *v1.Pod) { pod.Status.NominatedNodeName = "node" }, "high1")
		if broken {
			s.set("low", nil)
		}
	},
	"P6: below was preempted for nothing that could fit": func(s *stream, broken bool) {
		s.create("below", 0, bind)
		s.create("above", 2, bind, CPU("1"), HostPort(80))
		s.podGroup(PodGroup("ns", "high", 1), false, s.now)
		s.create("high1", 1, In("high"), GPUs(2), HostPort(pick[int32](broken, 80, 81)))
		s.edit(preempt, "below")
	},
	"P5: newer pods took the room of gang ns/g in 2 seconds": func(s *stream, broken bool) {
		s.gang("g", 2, 0)
		s.edit(refuse, "g1", "g2")
		for _, name := range []string{"a", "b"} {
			s.create(name, pick[int32](broken, 0, 1))
			s.edit(bind, name)
		}
	},
	"P6: low was preempted for nothing that could fit": func(s *stream, broken bool) {
		s.create("low", 0, bind)
		s.gang("high", pick(broken, 3, 2), 1)
		s.edit(preempt, "low")
	},
	"P6: aside was preempted for nothing that could fit": func(s *stream, broken bool) {
		s.create("aside", 0, bind)
		s.podGroup(PodGroup("ns", "high", 1), false, s.now)
		s.create("high1", 1, In("high"))
		s.create("spare", 1, In("high"))
		if s.edit(say(v1.DisruptionTarget, v1.PodReasonPreemptionByScheduler, preemptedFor("pod ns/spare")), "aside"); !broken {
			s.edit(bind, "high1")
		}
	},
	"P6: g2 still runs": func(s *stream, broken bool) {
		s.gang("g", 2, 0)
		s.edit(bind, "g1", "g2")
		s.gang("high", 1, 1)
		s.edit(preempt, "g1", pick(broken, "g1", "g2"))
		s.edit(terminate, "g1", pick(broken, "g1", "g2"))
	},
	"P6: marked2 still runs": func(s *stream, broken bool) {
		s.gang("marked", 2, 0)
		s.edit(bind, "marked1", "marked2")
		s.gang("high", 1, 1)
		s.edit(preempt, "marked1", "marked2")
		s.edit(terminate, "marked1", pick(broken, "marked1", "marked2"))
	},
	"P6: early was preempted for nothing": func(s *stream, broken bool) {
		s.create("early", 0)
		s.edit(bind, "early")
		s.podGroup(PodGroup("ns", "g", pick(broken, 2, 1)), false, s.now)
		s.create("first", 1, In("g"))
		s.create("second", 1, In("g"))
		// Only a spare may preempt alone, and its binding can come before its quorum's.
		s.edit(say(v1.DisruptionTarget, v1.PodReasonPreemptionByScheduler, preemptedFor("pod ns/second")), "early")
		s.set("early", nil)
		s.edit(bind, "second", "first")
	},
	"P6: spare still runs": func(s *stream, broken bool) {
		s.podGroup(PodGroup("ns", "pair", 2), false, s.now)
		for _, name := range []string{"first", "second", "spare"} {
			s.create(name, 0, In("pair"))
		}
		s.edit(bind, "first", "second", "spare")
		s.gang("high", 1, 1)
		// A leader that stops after marking the first leaves it running, and the next may choose another.
		s.edit(preempt, "first", "second")
		s.edit(terminate, "second", pick(broken, "first", "second"))
	},
	"P8: the usage of g fell": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.store(usage(1))
		s.store(usage(pick[int64](broken, 0, 1)))
	},
	"P8: ns/g is charged for 2 pods, of 1 bound": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.store(usage(pick[int64](broken, 2, 1)))
	},
	"P8: ns/g is charged for 0 pods": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.edit(succeed, "g1")
		s.store(usage(pick[int64](broken, 0, 1)))
	},
	"P8: namespace ns is charged for 1 plain pods of 2, with 1 bound": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.store(usage(1))
		s.storePlain(usage(pick[int64](broken, 1, 0)))
	},
	"P8: namespace ns is charged for 0 plain pods": func(s *stream, broken bool) {
		s.create("plain", 0)
		s.edit(bind, "plain")
		s.edit(succeed, "plain")
		s.storePlain(usage(pick[int64](broken, 0, 1)))
	},
	"P8: the requeue count of g fell": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.store(requeued(1, s.now))
		s.store(requeued(pick[int32](broken, 0, 1), s.now))
	},
	"P8: gang ns/g has 2 requeues, and fewer starts": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.store(requeued(pick[int32](broken, 2, 1), s.now))
	},
	"P8: again was bound 56s before the end of its gang's backoff": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.store(requeued(1, s.now.Add(pick(broken, time.Minute, time.Second))))
		s.create("again", 0, In("g"))
		s.edit(bind, "again")
	},
	"P8: replacement was bound": func(s *stream, broken bool) {
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.create("replacement", 0, In("g"))
		s.store(requeued(1, s.now.Add(time.Minute)))
		s.now = s.now.Add(pick(broken, inFlight, 0))
		s.edit(bind, "replacement")
	},
	"P8: gang g lost its place": func(s *stream, broken bool) {
		s.gang("g", 3, 0)
		s.store(v1alpha1.RunRecordStatus{QueueTimestamp: &metav1.MicroTime{Time: s.now}})
		s.store(v1alpha1.RunRecordStatus{
			QueueTimestamp: &metav1.MicroTime{Time: s.now.Add(time.Second)}, Gang: &v1alpha1.GangStatus{FailedAttempts: pick[int32](broken, 0, 1)},
		})
	},
	"P7: run ns/b began beside [ns/a]": func(s *stream, broken bool) {
		for i, run := range []string{"a", "b", pick(broken, "a", "b")} {
			name := fmt.Sprint("task", i)
			s.create(name, 0, Label("tekton.dev/pipelineRun", run), MaxRuns(1))
			s.edit(bind, name)
			s.edit(succeed, name)
		}
	},
}

func TestCheckerTellsABrokenPromiseFromAKeptOne(t *testing.T) {
	for want, story := range stories {
		for _, broken := range []bool{true, false} {
			s := newStream()
			story(s, broken)
			got := strings.Join(s.violations(s.now.Add(time.Minute)), "; ")
			if broken && !strings.Contains(got, want) || !broken && got != "" {
				t.Errorf("%s, broken: %t: got %q", want, broken, got)
			}
		}
	}
}

// overdue creates the gang big, which needs the whole node and is due to have it held.
func (s *stream) overdue() {
	s.gang("big", 2, 0)
	s.edit(refuse, "big1", "big2")
}

// place creates pods, and binds each at once.
func (s *stream) place(option PodOption, names ...string) {
	for _, name := range names {
		s.create(name, 0, option)
		s.edit(bind, name)
	}
}

// finish has the record of a run say that it has ended.
func (s *stream) finish(run string) {
	s.record(&v1alpha1.RunRecord{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", UID: types.UID(run)}, Spec: v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Name: run}},
		Status: v1alpha1.RunRecordStatus{Phase: v1alpha1.PhaseFinished, Run: &v1alpha1.RunStatus{}},
	}, false, s.now)
}

// overtakings are stories of bindings in the way of the gang big, with the pods that P5 does not excuse.
var overtakings = map[string]struct {
	unexcused string
	story     func(s *stream)
}{
	"a new gang, with all its quorum": {"g1 g2", func(s *stream) {
		s.overdue()
		s.gang("g", 2, 0)
		s.edit(bind, "g1", "g2")
	}},
	"a new gang, and its spare": {"g1 g2 spare", func(s *stream) {
		s.overdue()
		s.gang("g", 2, 0)
		s.create("spare", 0, In("g"))
		s.edit(bind, "g1", "spare", "g2")
	}},
	"not a replacement in a gang that started before the hold": {"", func(s *stream) {
		s.gang("g", 2, 0)
		s.edit(bind, "g1", "g2")
		s.store(v1alpha1.RunRecordStatus{QueueTimestamp: &metav1.MicroTime{Time: s.now.Add(time.Hour)}})
		s.overdue()
		s.set("g2", nil)
		s.place(In("g"), "replacement")
	}},
	"not another scheduler's pod": {"", func(s *stream) {
		s.overdue()
		s.place(Scheduler(v1.DefaultSchedulerName), "theirs")
	}},
	"a pod that ends after the one that the gang waits for": {"late", func(s *stream) {
		s.place(Expects(100, 0), "running")
		s.overdue()
		s.place(Expects(80, 30), "late")
	}},
	"not a pod that ends before it": {"", func(s *stream) {
		s.place(Expects(100, 0), "running")
		s.overdue()
		s.place(Expects(80, 0), "lent")
	}},
	"a pod that ends soon, where no end is known": {"short", func(s *stream) {
		s.overdue()
		s.place(Expects(1, 0), "short")
	}},
	"a pod that takes only the gang's port": {"rival", func(s *stream) {
		s.overdue()
		s.edit(HostPort(80), "big1")
		s.place(CPU("1"), "harmless")
		s.create("rival", 0, CPU("1"), HostPort(80))
		s.edit(bind, "rival")
	}},
	"not a harmless pod that follows one in the way": {"rival", func(s *stream) {
		s.overdue()
		s.create("rival", 0)
		s.edit(bind, "rival")
		s.place(CPU("1"), "harmless")
	}},
	"a gang that starts again with none alive": {"again g1", func(s *stream) {
		s.overdue()
		s.gang("g", 1, 0)
		s.edit(bind, "g1")
		s.set("g1", nil)
		s.place(In("g"), "again")
	}},
	"a gang with older pods and a newer timestamp": {"g1 g2", func(s *stream) {
		s.gang("g", 2, 0)
		s.overdue()
		s.store(v1alpha1.RunRecordStatus{QueueTimestamp: &metav1.MicroTime{Time: s.now}})
		s.edit(bind, "g1", "g2")
	}},
	"not a gang with newer pods and an older timestamp": {"", func(s *stream) {
		s.gang("g", 1, 0)
		s.set("g1", nil)
		s.overdue()
		s.place(In("g"), "again")
	}},
	"a new run, and its later tasks": {"first second", func(s *stream) {
		s.overdue()
		s.place(InRun("p", "r"), "first", "second")
	}},
	"not a run that is between two tasks": {"", func(s *stream) {
		s.place(InRun("p", "r"), "first")
		s.set("first", nil)
		s.overdue()
		s.place(InRun("p", "r"), "second")
	}},
	"a run that had ended": {"second third", func(s *stream) {
		s.place(InRun("p", "r"), "first")
		s.set("first", nil)
		s.finish("r")
		s.overdue()
		s.place(InRun("p", "r"), "second")
		s.finish("r")
		s.place(InRun("p", "r"), "third")
	}},
	"a gang that starts a run, with all its quorum": {"g1 g2", func(s *stream) {
		s.overdue()
		s.gang("g", 2, 0)
		s.edit(InRun("p", "r"), "g1", "g2")
		s.edit(bind, "g1", "g2")
	}},
	"not a new gang in a run that has started": {"", func(s *stream) {
		s.place(InRun("p", "r"), "first")
		s.overdue()
		s.gang("g", 2, 0)
		s.edit(InRun("p", "r"), "g1", "g2")
		s.edit(bind, "g1", "g2")
	}},
}

func TestCheckerLetsOnlyStartedWorkIntoHeldRoom(t *testing.T) {
	for name, c := range overtakings {
		s := newStream()
		s.world.Overtaking = 0
		c.story(s)
		var want []string
		if pods := strings.Fields(c.unexcused); len(pods) > 0 {
			want = []string{fmt.Sprintf("P5: newer pods took the room of gang ns/big in %d seconds after it was due to be held: %v", len(pods), pods)}
		}
		if got := s.violations(s.now.Add(time.Minute)); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
