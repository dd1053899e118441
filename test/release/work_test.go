package release

import (
	"fmt"
	"slices"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// work is what one version of the scheduler leaves to another.
type work struct {
	*scenario.Scenario
	// running has the only two GPUs. Its first member has finished, and is charged.
	running scenario.Pods
	// line has the gangs that wait for them, in their order. The first was requeued, and its pods are the newest, so
	// only its record says that it is first.
	line []scenario.Pods
	// holder has the run slot and no pod, and the pod behind waits for that slot.
	holder *unstructured.Unstructured
	behind *v1.Pod
	// ending finishes while no scheduler runs.
	ending scenario.Pods
}

var (
	manual = h.Annotation(h.AnnotationManual, "true")
	noGPU  = h.CPU("1")
)

func missingImage(pod *v1.Pod) { pod.Spec.Containers[0].Image = h.MissingImage }

func backsOffFor(base string) func(*pgv1alpha1.PodGroup) {
	return func(group *pgv1alpha1.PodGroup) {
		group.Annotations = map[string]string{v1alpha1.AnnotationBackoffBase: base}
	}
}

func leaveWork(s *scenario.Scenario) *work {
	w := &work{Scenario: s}
	s.Nodes(2)
	s.Group("backing-off", 2, backsOffFor("1h"))
	s.Group("requeued", 2, backsOffFor("1s"))
	w.timeOut("backing-off", s.Members("backing-off", 2, noGPU, missingImage))
	w.timeOut("requeued", s.Members("requeued", 2, missingImage))
	s.Record("backing-off", charged(2))
	place := s.Record("requeued", charged(2)).Status.QueueTimestamp

	s.Group("running", 3)
	w.running = append(scenario.Pods{s.Pod("launcher", h.In("running"), noGPU, manual)}, s.Members("running", 2, manual)...)
	w.ending = s.Gang("ending", 1, noGPU, manual)
	w.holder = w.newRun("holder")
	task := s.Pod("holder-s0", h.TaskOf(w.holder, "s0"), noGPU, manual)
	w.begin(append(slices.Concat(w.running, w.ending), task))
	w.runFor(time.Minute, w.running[0], task)
	s.Record("running", charged(1))
	s.Record("holder", charged(1))
	w.behind = s.Pod("behind-s0", h.TaskOf(w.newRun("behind"), "s0"), noGPU)
	s.Say(v1alpha1.ReasonConcurrencyLimited, "max-concurrent-runs", w.behind)

	s.Eventually("the short backoff is over", func() bool { return time.Now().After(place.Time) })
	// By name, these would go in the other order.
	for _, name := range []string{"older", "newer"} {
		s.NextSecond()
		w.line = append(w.line, s.Gang(name, 2))
	}
	s.NextSecond()
	w.line = slices.Insert(w.line, 0, s.Members("requeued", 2, missingImage))
	for _, name := range []string{"requeued", "older", "newer"} {
		s.Record(name, func(status v1alpha1.RunRecordStatus) bool { return status.Reason == v1alpha1.ReasonUnschedulable })
	}
	s.Record("behind", scenario.InPhase(v1alpha1.PhaseWaiting))
	s.Record("ending", scenario.InPhase(v1alpha1.PhaseRunning))
	return w
}

// outlasts starts the next scheduler, and checks that it takes up the work where it was.
func (w *work) outlasts(start func()) {
	stored := w.lasting()
	w.runFor(time.Minute, w.ending...)
	start()

	retry := stored["backing-off"].RequeueAt
	if stored["backing-off"].Requeues != 1 || retry == nil || len(stored["holder"].Slots) != 1 {
		w.T.Fatalf("the records were left as %+v", stored)
	}
	backingOff := w.Members("backing-off", 2, noGPU)
	w.Say(v1alpha1.ReasonPodsReadyTimeout, "for requeue 1", backingOff...)
	w.isCharged("ending", 1, v1.ResourceCPU, 60)
	w.Wait(append(slices.Concat(slices.Concat(w.line...), backingOff), w.behind)...)
	if diff := gocmp.Diff(stored, w.lasting()); diff != "" {
		w.T.Fatalf("the records (-stored +now):\n%s", diff)
	}

	task := w.Pod("holder-s1", h.TaskOf(w.holder, "s1"), noGPU, manual)
	w.begin(scenario.Pods{task})
	w.runFor(time.Minute, task)
	w.Patch(w.holder, h.PipelineRunEnds(true))
	w.Bind(w.behind)
	w.isCharged("holder", 2, v1.ResourceCPU, 120)

	w.runFor(time.Hour, w.running[1:]...)
	w.isCharged("running", 3, h.GPU, 7200)
	w.lineMovesInOrder()
	if len(w.BoundOf(backingOff...)) > 0 {
		w.T.Errorf("a gang was bound before its retry time, %v", retry)
	}
}

func (w *work) lineMovesInOrder() {
	requeued, older, newer := w.line[0], w.line[1], w.line[2]
	w.timeOut("requeued", requeued)
	w.Record("requeued", func(status v1alpha1.RunRecordStatus) bool {
		return status.RequeueState != nil && status.RequeueState.Count == 2 && charged(4)(status)
	})
	w.Bind(older...)
	w.Delete(older...)
	w.Bind(newer...)
}

// lasting is what a change of version must leave as it is in a record.
type lasting struct {
	Name                                  string
	QueueTimestamp, AdmittedAt, RequeueAt *metav1.MicroTime
	Requeues                              int32
	Slots                                 []v1alpha1.Slot
	Accounts                              v1alpha1.Accounts
}

// lasting is keyed by the subjects' names.
func (w *work) lasting() map[string]lasting {
	var records v1alpha1.RunRecordList
	w.Must(w.Client.List(w.Ctx, &records, client.InNamespace(w.Namespace)))
	all := map[string]lasting{}
	for _, record := range records.Items {
		name, status := record.Spec.Subject.Name, record.Status
		if _, twice := all[name]; twice {
			w.T.Errorf("%s has two records", name)
		}
		requeue := ptr.Deref(status.RequeueState, v1alpha1.RequeueState{})
		all[name] = lasting{
			Name: record.Name, QueueTimestamp: status.QueueTimestamp, AdmittedAt: status.AdmittedAt, RequeueAt: requeue.RequeueAt,
			Requeues: requeue.Count, Slots: ptr.Deref(status.Run, v1alpha1.RunStatus{}).Slots, Accounts: status.Accounts,
		}
	}
	delete(all, "ending")
	return all
}

func (w *work) newRun(name string) *unstructured.Unstructured {
	run := h.PipelineRun(w.Namespace, name, "deploy", map[string]string{v1alpha1.AnnotationMaxConcurrentRuns: "1"})
	w.Create(run)
	return run
}

// timeOut has a gang evicted for not getting ready. Its timeout is short only once all its members are bound.
func (w *work) timeOut(gang string, members scenario.Pods) {
	w.T.Helper()
	setTimeout := func(timeout string) {
		w.Patch(h.PodGroup(w.Namespace, gang, 0), fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, v1alpha1.AnnotationPodsReadyTimeout, timeout))
	}
	w.Bind(members...)
	setTimeout("1s")
	for _, pod := range members {
		w.Eventually(pod.Name+" is evicted", func() bool { return !w.History.Of(pod.UID).Deleted.IsZero() })
	}
	setTimeout("1h")
}

func boundAt(pod *v1.Pod) time.Time { return h.Condition(pod, v1.PodScheduled).LastTransitionTime.Time }

// begin waits until the pods are bound, and reports that they have run since.
func (w *work) begin(pods scenario.Pods) {
	w.T.Helper()
	w.Bind(pods...)
	w.Report(func(pod *v1.Pod) { h.Run(pod, boundAt(pod)) }, pods...)
}

// runFor reports that the pods succeeded so long after their binding, which makes their usage exact.
func (w *work) runFor(d time.Duration, pods ...*v1.Pod) {
	w.T.Helper()
	w.Report(func(pod *v1.Pod) { h.Exit(pod, 0, boundAt(pod).Add(d)) }, pods...)
}

func charged(pods int64) func(v1alpha1.RunRecordStatus) bool {
	return func(status v1alpha1.RunRecordStatus) bool { return status.Usage != nil && status.Usage.Pods == pods }
}

// isCharged waits until a record has finished with this usage.
func (w *work) isCharged(name string, pods int64, resource v1.ResourceName, seconds int64) {
	w.T.Helper()
	w.Record(name, func(status v1alpha1.RunRecordStatus) bool {
		return status.Phase == v1alpha1.PhaseFinished && charged(pods)(status) && status.ResourcesDuration[resource] == seconds
	})
}
