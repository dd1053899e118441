package pipeline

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
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/labelled"
	"github.com/muster-scheduler/muster/pkg/engine/tekton"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/test/fixtures"
)

// bench plays Tekton and the scheduler for one PipelineRun.
type bench struct {
	*Registry
	now     time.Time
	pods    map[string]*v1.Pod
	running []string
	details *Details
}

var theRun = ObjectKey{Kind: "PipelineRun", Name: "run"}

func newBench(hold time.Duration) *bench {
	config := Config{Engines: []engine.Adapter{tekton.Adapter{}, labelled.Adapter{}}, RunIdle: time.Minute, CriticalPathHold: hold}
	return &bench{Registry: NewRegistry(config), now: time.Unix(1000, 0), pods: map[string]*v1.Pod{}}
}

func (b *bench) setRun(maxTasks string, shape fixtures.Shape) {
	object := &Object{UID: "run", Annotations: map[string]string{}}
	b.details = ReadDetails(tekton.Adapter{}, shape.PipelineRun("", "run"))
	if maxTasks != "" {
		object.Annotations[v1alpha1.AnnotationMaxParallelTasks] = maxTasks
	}
	b.SetObject(theRun, object, b.now)
	b.schedule()
}

func (b *bench) create(task string, annotations map[string]string) {
	b.set(&v1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: task, UID: types.UID(task), ResourceVersion: fmt.Sprint(len(b.pods) + 1), CreationTimestamp: metav1.NewTime(b.now), Annotations: annotations,
		Labels: map[string]string{"tekton.dev/pipelineRun": "run", "tekton.dev/pipelineRunUID": "run", "tekton.dev/pipelineTask": task},
	}})
}

func (b *bench) set(pod *v1.Pod) {
	b.pods[pod.Name] = pod
	b.SetPod(pod, Profile{Limits: true}, b.now)
	b.schedule()
}

func (b *bench) schedule() {
	for _, q := range b.Questions(theRun.Kind) {
		if q.Version != "" {
			b.SetDetails(q, *b.details, b.now)
		}
	}
	for _, pod := range b.Drain(b.now).Activate {
		if b.pods[pod.Name].Spec.NodeName == "" && b.Slots.Take(pod.UID, b.now) {
			bound := pod.DeepCopy()
			bound.Spec.NodeName, b.running = "node", append(b.running, pod.Name)
			b.set(bound)
		}
	}
}

func (b *bench) succeed(task string) {
	pod := b.pods[task].DeepCopy()
	pod.Status.Phase, b.running = v1.PodSucceeded, slices.DeleteFunc(b.running, func(name string) bool { return name == task })
	b.set(pod)
}

func (b *bench) wait(d time.Duration) {
	b.now = b.now.Add(d)
	b.Tick(b.now)
	b.schedule()
}

// rounds runs a shape whose tasks all take as long. A ready task's pod comes a little later, the critical ones last.
func (b *bench) rounds(shape fixtures.Shape) int {
	for round := 0; ; round++ {
		for i, uses := range slices.Backward(shape) {
			if name := fmt.Sprint("t", i); b.pods[name] == nil && !slices.ContainsFunc(uses, func(j int) bool {
				return b.pods[fmt.Sprint("t", j)] == nil || !podstate.Finished(b.pods[fmt.Sprint("t", j)])
			}) {
				b.wait(100 * time.Millisecond)
				b.create(name, nil)
			}
		}
		if len(b.running) == 0 {
			return round
		}
		b.wait(time.Minute)
		for _, name := range slices.Clone(b.running) {
			b.succeed(name)
		}
	}
}

var chainAndLeaves = fixtures.Shape{nil, {0}, {1}, {2}, nil, nil, nil, nil}

func TestCriticalPathTakesFourRoundsWhereArrivalOrderTakesSix(t *testing.T) {
	b := newBench(2 * time.Second)
	b.setRun("2", chainAndLeaves)
	if got := b.rounds(chainAndLeaves); got != 4 {
		t.Errorf("with the graph it took %d rounds", got)
	}
	b = newBench(2 * time.Second)
	b.setRun("2", nil)
	if got := b.rounds(chainAndLeaves); got != 6 {
		t.Errorf("without it took %d rounds", got)
	}
}

func TestHoldForASkippedTaskEnds(t *testing.T) {
	b := newBench(2 * time.Second)
	b.setRun("1", chainAndLeaves)
	b.create("t0", nil)
	b.create("t7", nil)
	b.succeed("t0")
	b.wait(1999 * time.Millisecond)
	if len(b.running) > 0 {
		t.Fatalf("%v took the slot of t1", b.running)
	}
	b.wait(time.Millisecond)
	if !slices.Equal(b.running, []string{"t7"}) {
		t.Fatalf("%v run after the hold", b.running)
	}
}

func TestCyclicGraphFallsBackAndSaysSo(t *testing.T) {
	b := newBench(0)
	b.setRun("1", fixtures.Shape{{1}, {0}})
	b.create("t0", nil)
	b.create("t1", nil)
	if got := b.Slots.Why("t1").Message; !strings.Contains(got, "in order of arrival, because the run's graph has a cycle") {
		t.Errorf("got %q", got)
	}
}

func TestLiveObjectWinsOverCopiesOnPods(t *testing.T) {
	b := newBench(0)
	for i, value := range []string{"4", "x", "1", "1"} {
		b.create(fmt.Sprint("t", i), map[string]string{v1alpha1.AnnotationMaxParallelTasks: value})
	}
	expect := func(when string, want ...string) {
		t.Helper()
		if !slices.Equal(b.running, want) {
			t.Fatalf("%s, %v run; want %v", when, b.running, want)
		}
	}
	expect("before the object is looked up")
	b.ObjectAbsent(theRun, "run", b.now)
	b.schedule()
	expect("under the newest pod's value", "t0")
	b.setRun(" 2 ", nil)
	expect("under the object's value", "t0", "t1")
	b.setRun("two", nil)
	b.succeed("t0")
	expect("under an unreadable value", "t1")
	b.setRun("", nil)
	if len(b.running) != 3 {
		t.Fatalf("with the annotation removed, %v run", b.running)
	}
}

func TestNothingIsLeftOfARun(t *testing.T) {
	b := newBench(time.Second)
	b.setRun("1", chainAndLeaves)
	b.create("t0", map[string]string{v1alpha1.AnnotationConcurrencyKey: "k"})
	b.create("t7", nil)
	b.DeleteObject(theRun, b.now)
	for _, pod := range b.pods {
		b.DeletePod(pod, b.now)
	}
	id, status := subject.ID{Subject: v1alpha1.Subject{Kind: "PipelineRun", Name: "run", UID: "run"}}, &v1alpha1.RunRecordStatus{}
	b.Describe(id, status, b.now)
	b.Stored(id, status, b.now)
	b.schedule()
	if b.Size() != 0 || !b.NextAlarm().IsZero() || status.Reason != v1alpha1.ReasonDeleted {
		t.Errorf("%d entries and an alarm at %v are left, and the record says %q", b.Size(), b.NextAlarm(), status.Reason)
	}
}

func TestPodIsNotJudgedByAnOlderVersionOfItself(t *testing.T) {
	for what, edit := range map[string]func(*v1.Pod){
		"its gates are lifted": func(pod *v1.Pod) { pod.Spec.SchedulingGates = nil },
		"it is labelled":       func(pod *v1.Pod) { pod.Labels = map[string]string{"limited": "true"} },
		"it is annotated":      func(pod *v1.Pod) { pod.Annotations = map[string]string{v1alpha1.AnnotationMaxParallelTasks: "1"} },
	} {
		b, old := newBench(0), &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "p", ResourceVersion: "9"}}
		if strings.Contains(what, "gates") {
			old.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "queue"}}
		}
		b.SetPod(old, Profile{Limits: true}, b.now)
		b.Drain(b.now)
		pod := old.DeepCopy()
		pod.ResourceVersion = "10"
		if !b.Follows(pod) {
			t.Errorf("a version that changes nothing is not followed")
		}
		if edit(pod); b.Follows(pod) {
			t.Errorf("it is taken to be known that %s", what)
		}
		if b.set(pod); !b.Follows(old) || len(b.running) != 1 {
			t.Errorf("once it is known that %s, %v run", what, b.running)
		}
	}
}

func TestPodIsActivatedThoughTheSchedulerSawItUngatedBeforeItWasKnown(t *testing.T) {
	b, pod := newBench(0), &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "p", ResourceVersion: "10"}}
	if b.Follows(pod) {
		t.Fatal("an unknown pod is followed")
	}
	old := pod.DeepCopy()
	old.ResourceVersion, old.Spec.SchedulingGates = "9", []v1.PodSchedulingGate{{Name: "queue"}}
	b.set(old)
	if b.set(pod); len(b.running) != 1 {
		t.Errorf("%v run", b.running)
	}
}
