package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/fixtures/released"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestUpgradeTakesUpWhatTheReleaseStored(t *testing.T) {
	s := scenario.NewOwn(t, h.Options{})
	s.InstallCRD("tekton.dev", "v1", "PipelineRun")
	restoreReleased(s)
	pluginListsTheReleasedObjects(s)
	stored, victims := lastingByName(s), restoredPods(s, "requeued-0", "requeued-1")

	s.UseConfig(string(released.Config("every-argument")))
	s.Start()
	waiting := releasedWorkStillWaits(s, victims)
	s.Wait(waiting...)
	if diff := gocmp.Diff(stored, lastingByName(s)); diff != "" {
		t.Fatalf("the records (-stored +now):\n%s", diff)
	}
	releasedWorkGoesOn(s)
}

// lasting is what an upgrade must not change in a record. A later version may say more, and in other words.
type lasting struct {
	Active, RequeuesExhausted                                        bool
	Phase                                                            v1alpha1.Phase
	QueueTimestamp, AdmittedAt, RetryAt, ReservedUntil, UnreadySince *metav1.MicroTime
	FailedAttempts                                                   int32
	RequeueState                                                     *v1alpha1.RequeueState
	BadNodes                                                         []string
	Succeeded                                                        []v1alpha1.OwnerCount
	Evicted                                                          bool
	Arrival                                                          int64
	Slots                                                            []v1alpha1.Slot
	Accounts                                                         v1alpha1.Accounts
	Tasks                                                            []v1alpha1.TaskAccounts
}

// lastingByName is keyed by the records' own names, so a second record of a subject shows too.
func lastingByName(s *scenario.Scenario) map[string]lasting {
	all := map[string]lasting{}
	for _, record := range allRecords(s) {
		if record.Spec.Subject.Kind == v1alpha1.KindPods {
			continue // the release kept nothing of plain pods
		}
		status := record.Status
		gang, run := ptr.Deref(status.Gang, v1alpha1.GangStatus{}), ptr.Deref(status.Run, v1alpha1.RunStatus{})
		if record.Spec.Subject.Name == "requeued" {
			status.Accounts = v1alpha1.Accounts{} // its victims are charged as they go
		}
		all[record.Name] = lasting{
			Active: record.IsActive(), RequeuesExhausted: gang.RequeuesExhausted, Phase: status.Phase,
			QueueTimestamp: status.QueueTimestamp, AdmittedAt: status.AdmittedAt, RetryAt: gang.RetryAt,
			ReservedUntil: gang.ReservedUntil, UnreadySince: gang.UnreadySince,
			FailedAttempts: gang.FailedAttempts, RequeueState: status.RequeueState, BadNodes: gang.BadNodes, Succeeded: gang.Succeeded,
			Evicted: meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionEvicted),
			Arrival: run.Arrival, Slots: run.Slots, Accounts: status.Accounts, Tasks: status.Tasks,
		}
	}
	return all
}

func allRecords(s *scenario.Scenario) []v1alpha1.RunRecord {
	var list v1alpha1.RunRecordList
	s.Must(s.Client.List(s.Ctx, &list, client.InNamespace(s.Namespace)))
	return list.Items
}

// restoredPods gets pods by name.
func restoredPods(s *scenario.Scenario, names ...string) scenario.Pods {
	s.T.Helper()
	pods := make(scenario.Pods, len(names))
	for i, name := range names {
		pods[i] = &v1.Pod{}
		s.Must(s.Client.Get(s.Ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, pods[i]))
	}
	return pods
}

// pluginListsTheReleasedObjects runs before the scheduler, so that all it sees is the release's.
func pluginListsTheReleasedObjects(s *scenario.Scenario) {
	viewer := plugin(s, "viewer", "muster-viewer")
	for _, c := range []struct{ args, pattern string }{
		{"queue", `requeued PodsReadyTimeout \S+ 1 in 2\dm`},
		{"queue", `failed-attempt Unschedulable \S+ 1 in \d+m`},
		{"limits", `ConcurrencyLimit per-repository repository=shop Runs 1 1 1`},
		{"limits", `ClusterConcurrencyLimit per-database database=orders Runs 1 1 1`},
		{"usage -o csv", `finished-gang,.*514,`},
	} {
		prints(s, viewer, c.args, true, c.pattern)
	}
	for _, record := range allRecords(s) {
		name, status := record.Spec.Subject.Name, record.Status
		if status.Reason == "" || status.Phase == v1alpha1.PhaseFinished {
			prints(s, viewer, "explain "+name, true, fmt.Sprintf("%s in %s: %s", name, s.Namespace, status.Phase))
		} else {
			prints(s, viewer, "queue", true, fmt.Sprintf(" %s %s ", name, status.Reason))
		}
	}
}

// releasedWorkStillWaits returns the pods that must not start. They come with no status, so the words are today's.
func releasedWorkStillWaits(s *scenario.Scenario, victims scenario.Pods) scenario.Pods {
	// The release had stored this eviction, and deleted no pod yet.
	evicted(s, "PodsReadyTimeout", victims...)
	s.Record("requeued", counted(2))
	s.Members("requeued", 2, inPool("requeued"))
	// Only its backoff keeps this gang from the new node, and only the hold keeps the newcomer from the free GPU.
	s.Create(nodeInPool("failed-attempt"))
	s.Pod("newcomer", inPool("held"))

	var waiting scenario.Pods
	for _, c := range []struct{ pod, reason, text string }{
		{"waiting-0", "Unschedulable", "1 of 2 fit"},
		{"failed-attempt-0", "Unschedulable", "failed attempt 1 and tries again"},
		{"requeued-0", "PodsReadyTimeout", "for requeue 1"},
		{"parked-0", "RequeuingLimitExceeded", "parked after 1 requeue"},
		{"held-0", "Unschedulable", "is held for it"},
		{"newcomer", "Unschedulable", "room held for gang released/held"},
		{"preempted-0", "Unschedulable", "0 of 1 fit"},
		{"busy-1", limited, "max-parallel-tasks of Run busy"},
		// The runs that hold these four slots have no pod, so only their records say that they do.
		{"behind-pipeline-t0", limited, "max-concurrent-runs of pipeline release"},
		{"behind-key-0", limited, `key "deploy-prod"`},
		{"behind-limit-0", limited, "ConcurrencyLimit per-repository"},
		{"behind-cluster-limit-0", limited, "ClusterConcurrencyLimit per-database"},
	} {
		pod := restoredPods(s, c.pod)
		s.Say(c.reason, c.text, pod...)
		waiting = append(waiting, pod...)
	}
	return waiting
}

func releasedWorkGoesOn(s *scenario.Scenario) {
	s.Create(nodeInPool("waiting"))
	s.Patch(s.Record("parked", scenario.InPhase(v1alpha1.PhaseParked)), `{"spec": {"active": true}}`)
	s.Succeed(restoredPods(s, "held-blocker", "preempted-by", "busy-0")...)
	s.Patch(s.Parse(`{apiVersion: tekton.dev/v1, kind: PipelineRun, metadata: {name: holder}}`),
		`{"status": {"conditions": [{"type": "Succeeded", "status": "True"}]}}`)
	s.Bind(restoredPods(s, "waiting-0", "waiting-1", "parked-0", "held-0", "held-1", "preempted-0", "busy-1",
		"behind-pipeline-t0", "behind-limit-0", "behind-cluster-limit-0")...)

	// Two of the Job's three pods were counted, and still exist.
	ranFor(s, time.Minute, 0, slices.DeleteFunc(podsOfJob(s, "job", 3), h.Finished)...)
	job := s.Record("job", scenario.InPhase(v1alpha1.PhaseFinished)).Status
	if credit := job.Gang.Succeeded; job.Usage.Pods != 3 || len(credit) != 1 || credit[0].Count != 3 {
		s.T.Errorf("the Job is charged for %d pods, with the credit %+v; want 3 of each", job.Usage.Pods, credit)
	}
}

// poolLabel keeps the work of each fixture to its own nodes.
const poolLabel = "pool"

func inPool(pool string) h.PodOption {
	return func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{poolLabel: pool} }
}

func nodeInPool(pool string) *v1.Node {
	node := h.Node(pool+"-new", 2)
	node.Labels[poolLabel] = pool
	return node
}
