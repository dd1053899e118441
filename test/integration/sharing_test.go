package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestTopShowsWhoHasWhat(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8, 8, 0)
	s.Configure("{reserveAfterSeconds: 1}")
	s.Start()
	viewer := plugin(s, "viewer", "muster-viewer")
	prints(s, viewer, "top", true, "Nothing runs")
	watch := viewer("top", "nodes", "--watch")
	watched, err := os.Create(filepath.Join(t.TempDir(), "watch"))
	s.Must(err)
	watch.Stdout = watched
	watchEnded, err := s.Watchdog.Start(watch)
	s.Must(err)

	s.Bind(s.Gang("train", 2, h.GPUs(2))...)
	s.Bind(s.Pod("notebook"), s.Pod("task", h.InRun("p", "build"), h.CPU("1500m")))
	s.Succeed(fill(s, []string{"node-1"})...)
	prints(s, viewer, "top", true, `PodGroup train 2 4 0 \d+s\nPod notebook 1 1 0 \d+s\nRun build 1 0 1.5 \d+s\n- \(total\) 4 5 1.5`)
	prints(s, viewer, "top nodes", true, `node-. 5 0 3 █████··· Pod \S+/notebook, PodGroup \S+/train\n.*Free: 11 of 16 GPUs, at most 8 on one node. Whole nodes free: 1`)
	s.Gang("big", 2, h.GPUs(6))
	prints(s, viewer, "top nodes -o yaml", true, `free: 0\n gpus: 8\n held: 3\n heldFor:\n - PodGroup \S+/big`)
	s.Eventually("the watch shows the held room", func() bool {
		text, err := os.ReadFile(watched.Name())
		return err == nil && strings.Contains(string(text), "▒▒▒▒▒▒··")
	})
	s.Must(watch.Process.Signal(os.Interrupt))
	s.Must(watchEnded())
}

func TestQueueOfOneTeam(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.Slots(1)
	theirs := s.NewNamespace()
	s.Create(&v1alpha1.ClusterConcurrencyLimit{ObjectMeta: metav1.ObjectMeta{Name: "licences"}, Spec: v1alpha1.ClusterLimitSpec{LimitSpec: v1alpha1.LimitSpec{
		Max: 1, Selector: &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{"licensed": "true"}},
	}}})
	s.Start("--leader-elect")
	s.Bind(s.Pod("holder", scenario.InNamespace(theirs), h.Label("licensed", "true")))
	s.Create(h.PodGroup(theirs, "ahead", 1))
	s.Say("Unschedulable", "", s.Pod("ahead", scenario.InNamespace(theirs), h.In("ahead")))
	s.NextSecond()
	s.Gang("ours", 1)
	s.Pod("licensed", h.Label("licensed", "true"))
	prints(s, plugin(s, "viewer", "muster-viewer"), "queue", true, `^KIND[^\n]*\nPodGroup ours Unschedulable \d+s 0 - 2 [^\n]*\nPod licensed ConcurrencyLimited \d+s 0 - 3 [^\n]*\n$`)

	member := plugin(s, "member")
	s.Run("create", "rolebinding", "member", "--clusterrole=muster-viewer", "--serviceaccount", s.Namespace+":member")
	prints(s, member, "queue", true, `ours Unschedulable \d+s 0 - 1\+ .*Warning: you may not see other namespaces`)
	prints(s, member, "limits", true, `Warning: you may not see ClusterConcurrencyLimits`)
	prints(s, member, "explain licensed", true, `Raise spec.max of ClusterConcurrencyLimit licences.*Or: Wait for.*Warning: you may not see`)
	prints(s, member, "explain ours", true, `To unblock: Add nodes that fit it.\n.*Warning: you may not see the nodes`)

	s.Run("patch", "crd", "runrecords.muster.dev", "--type=json", "-p", `[{"op": "remove", "path": "/spec/versions/0/selectableFields"}]`)
	s.Eventually("the CRD is as in the last release", func() bool {
		_, err := s.Kubectl(s.Ctx, "get", "runrecords", "--field-selector=status.phase=Waiting")
		return err != nil
	})
	prints(s, admin(s), "explain ours", true, `Position: 2 in the queue`)

	s.Scheduler.Stop()
	prints(s, admin(s), "queue", true, `Warning: no Muster scheduler is running`)
	s.Pod("unheard")
	prints(s, member, "top", true, `Warning: no Muster scheduler seems to be running.*pod unheard`)
}

func TestOnlyAnAdministratorPromotes(t *testing.T) {
	s := scenario.New(t)
	running := fill(s, s.Slots(1))
	s.Start()
	older := s.Gang("older", 1)
	s.NextSecond()
	newer := s.Gang("newer", 1)
	before := s.Record("newer", scenario.InPhase(v1alpha1.PhaseWaiting))

	editor := plugin(s, "editor", "muster-viewer", "muster-editor")
	prints(s, editor, "promote newer", false, "only an administrator may")
	_, err := s.Kubectl(s.Ctx, "--as=system:serviceaccount:"+s.Namespace+":editor", "-n", s.Namespace, "patch", "runrecord", before.Name, "--type=merge", "-p", `{"spec": {"promotion": 1}}`)
	if err == nil || !strings.Contains(err.Error(), "only an administrator may promote") {
		t.Fatalf("an editor's own patch gives %v", err)
	}
	owner := plugin(s, "owner")
	s.Run("create", "rolebinding", "owner", "--clusterrole=cluster-admin", "--serviceaccount", s.Namespace+":owner")
	prints(s, owner, "promote newer", false, "only an administrator may")
	prints(s, plugin(s, "promoter", "muster-viewer", "muster-promoter"), "promote newer", true, "PodGroup newer promoted")
	prints(s, editor, "pause newer", true, "paused")
	prints(s, editor, "resume newer", true, "resumed")
	prints(s, editor, "queue", true, `newer Unschedulable \d+s 0 - 1 .*older Unschedulable \d+s 0 - 2 `)
	s.Restart()
	s.Succeed(running...)
	s.Bind(newer...)
	s.Wait(older...)
	s.Record("newer", func(status v1alpha1.RunRecordStatus) bool {
		return status.QueueTimestamp.Equal(before.Status.QueueTimestamp)
	})
	prints(s, admin(s), "promote newer", false, "does not wait")
	s.Succeed(newer...)
	s.Eventually("the promotion ends with the work", func() bool { return s.Records("newer")[0].Spec.Promotion == 0 })
}

// heard waits for an Event on an object of a kind.
func heard(s *scenario.Scenario, kind, name, reason, text string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("%s %s has the Event %s: %s", kind, name, reason, text), func() bool {
		return slices.ContainsFunc(s.Events(reason, name), func(e v1.Event) bool { return e.InvolvedObject.Kind == kind && strings.Contains(e.Message, text) })
	})
}

func TestJobHearsWhatHappensToItsGang(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	startJobController(s)
	s.Start()
	applyExample(s, "job-as-gang.yaml")
	first := podsOfJob(s, "shards", 4)
	s.Bind(first...)
	s.Record("shards", scenario.InPhase(v1alpha1.PhaseRunning))
	prints(s, admin(s), "pause --evict shards", true, "^Job shards paused\n$")
	evicted(s, v1alpha1.ReasonDeactivated, first...)
	heard(s, "Job", "shards", v1alpha1.ReasonDeactivated, "gives its room back")

	applyExample(s, "gang.yaml")
	victims := podsOfJob(s, "train", 4)
	s.Bind(victims...)
	urgent := s.Gang("urgent", 1, h.GPUs(8), s.Priority(10))
	s.Bind(urgent...)
	heard(s, "Job", "train", v1alpha1.ReasonPreempted, "/urgent")
	heard(s, "PodGroup", "train", v1alpha1.ReasonPreempted, "/urgent")
	prints(s, admin(s), "explain job/train", true, `Evicted: \d+s ago, at \S+: preempted to make room for gang \S+/urgent.*To unblock: Nothing: its Job creates the pods again[^\n]*\n$`)
	prints(s, admin(s), "resume shards", true, "resumed")
	heard(s, "Job", "shards", v1alpha1.ReasonReactivated, "was resumed")
	if warned := s.Events(v1alpha1.ReasonNoPodFailurePolicy, "train"); len(warned) > 0 {
		t.Errorf("the example is warned of: %s", warned[0].Message)
	}
}

func TestJobThatAnEvictionWouldFailIsWarnedOf(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	pod := h.Pod("", "", h.Annotation(v1alpha1.AnnotationGang, "true"))
	s.Create(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "frail"}, Spec: batchv1.JobSpec{
		Parallelism: new(int32(8)), Template: v1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
	}})
	heard(s, "Job", "frail", v1alpha1.ReasonNoPodFailurePolicy, "the first time")
	prints(s, admin(s), "doctor", false, `warning Every gang's Job survives being preempted\n Job frail: .*podFailurePolicy.*1 of 10 checks failed`)
}

func TestGangThatDoesNotGetGoing(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	s.Episode("explain says why, and what it holds", func(s *scenario.Scenario) {
		s.Nodes(8)
		s.Bind(s.Gang("stuck", 2, h.GPUs(4), missingImage)...)
		next := s.Gang("next", 1)
		prints(s, admin(s), "explain stuck", true, `Reason: ImagePullBackOff.*no-such-image.*Holds: 8 nvidia.com/gpu.*pause --evict`)
		prints(s, admin(s), "pause --evict stuck", true, `paused.*Warning: pod \S+ has no controller`)
		s.Bind(next...)
	})
	s.Episode("one that has lost a member gives its room back", func(s *scenario.Scenario) {
		s.Nodes(8)
		group := s.Group("g", 2)
		members := s.Members("g", 2)
		s.Record("g", scenario.InPhase(v1alpha1.PhaseRunning))
		s.Fail(members[0])
		prints(s, admin(s), "explain g", true, `Reason: WaitForRecovery.*Holds: 1 nvidia.com/gpu`)
		s.Patch(group, `{"metadata": {"annotations": {"muster.dev/recovery-timeout": "1s"}}}`)
		evicted(s, "PodsReadyTimeout", members[1])
		heard(s, "PodGroup", "g", v1alpha1.ReasonRequeued, "for requeue 1")
	})
}
