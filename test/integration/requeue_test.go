package integration

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func annotated(pairs ...string) func(*pgv1alpha1.PodGroup) {
	return func(group *pgv1alpha1.PodGroup) {
		for pair := range slices.Chunk(pairs, 2) {
			metav1.SetMetaDataAnnotation(&group.ObjectMeta, v1alpha1.Prefix+pair[0], pair[1])
		}
	}
}

func missingImage(pod *v1.Pod) { pod.Spec.Containers[0].Image = h.MissingImage }

func requeued(n int32) func(v1alpha1.RunRecordStatus) bool {
	return func(status v1alpha1.RunRecordStatus) bool {
		return status.RequeueState != nil && status.RequeueState.Count == n
	}
}

// evicted waits until the pods are gone, each marked as disrupted for the reason.
func evicted(s *scenario.Scenario, reason string, pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Eventually(pod.Name+" is gone", func() bool { return !s.History.Of(pod.UID).Deleted.IsZero() })
		if got := h.Condition(s.Now(pod), v1.DisruptionTarget); got.Status != v1.ConditionTrue || got.Reason != reason {
			s.T.Errorf("%s went with the condition %+v", pod.Name, got)
		}
	}
}

func spared(s *scenario.Scenario, d time.Duration, pods ...*v1.Pod) {
	s.T.Helper()
	s.Stays(d, "nobody is evicted", func() bool {
		return !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return s.Now(pod).DeletionTimestamp != nil })
	})
}

func TestRealJobRecreatesAnEvictedGangWithoutUsingItsRetries(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	startJobController(s)
	s.Start()
	applyExample(s, "gang-stuck.yaml")
	evicted(s, "PodsReadyTimeout", podsOfJob(s, "stuck", 2)...)
	s.Event("PodsReadyTimeout", "pod stuck-0", "on node node-0", "ImagePullBackOff")
	s.Say("PodsReadyTimeout", "for requeue 1", podsOfJob(s, "stuck", 4)[2:]...)
	if failed := s.Run("get", "job", "stuck", "-o", "jsonpath={.status.failed}"); failed != "" {
		t.Errorf("the Job counts %s failures", failed)
	}
}

func TestStuckGangBacksOffIsParkedAndResumes(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Start()
	s.Group("g", 2, annotated("pods-ready-timeout", "2s", "backoff-base", "2s", "backoff-limit", "2"))
	var notBefore time.Time
	for n := range int32(3) {
		gang := s.Members("g", 2, missingImage)
		evicted(s, "PodsReadyTimeout", gang...)
		if bound := s.History.Of(gang[0].UID).Bound; bound.Before(notBefore) {
			t.Errorf("attempt %d began at %v, before %v", n+1, bound, notBefore)
		}
		notBefore = s.Record("g", requeued(min(n+1, 2))).Status.QueueTimestamp.Time
	}
	waiting := s.Members("g", 2, missingImage)
	s.Say("RequeuingLimitExceeded", "parked after 2 requeues", waiting...)
	s.Restart()
	s.Wait(waiting...)
	record := s.Record("g", scenario.InPhase(v1alpha1.PhaseParked))
	if record.IsActive() || !strings.Contains(record.Status.Message, "ImagePullBackOff") {
		t.Errorf("the parked record is %+v", record)
	}
	s.Patch(record, `{"spec": {"active": true}}`)
	s.Bind(waiting...)
	s.Record("g", requeued(1))
}

func TestEvictionResumesAfterACrashAndCountsOnce(t *testing.T) {
	s := scenario.New(t)
	s.Slots(3)
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if r.Method == http.MethodDelete && !strings.HasSuffix(r.URL.Path, "/g-0") {
			return h.Refuse
		}
		return h.Pass
	})
	s.Start()
	s.Group("g", 3, annotated("pods-ready-timeout", "2s", "backoff-base", "1h"))
	gang := append(s.Members("g", 2), s.Pod("g-2", h.In("g"), missingImage))
	evicted(s, "PodsReadyTimeout", gang[0])
	s.Scheduler.Kill()
	before := s.Record("g", requeued(1)).Status.RequeueState
	reborn := s.Pod("g-0", h.In("g"))

	s.Proxy.Inject(nil)
	s.Start()
	evicted(s, "PodsReadyTimeout", gang...)
	s.Say("PodsReadyTimeout", "2 of 3 members were ready within 2s; pod g-2", reborn)
	after := s.Record("g", func(status v1alpha1.RunRecordStatus) bool { return status.Gang.Victims == "" }).Status.RequeueState
	if !equality.Semantic.DeepEqual(before, after) || s.Now(reborn).DeletionTimestamp != nil {
		t.Errorf("the state went from %+v to %+v", before, after)
	}
}

func TestNoPodIsDeletedUntilTheRequeueIsStored(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/runrecords/") {
			return h.Refuse
		}
		return h.Pass
	})
	s.Start()
	s.Group("g", 1, annotated("pods-ready-timeout", "1s"))
	gang := s.Members("g", 1, missingImage)
	s.Bind(gang...)
	spared(s, 3*time.Second, gang...)
	s.Proxy.Inject(nil)
	evicted(s, "PodsReadyTimeout", gang...)
}

func TestRetryAvoidsTheBadNodeWhenItCan(t *testing.T) {
	s := scenario.New(t)
	s.Create(h.Node(h.BrokenNode, 1))
	s.Slots(1)
	s.Start()
	s.Group("g", 2, annotated("pods-ready-timeout", "2s", "backoff-base", "1s", "backoff-max", "1s"))
	evicted(s, "PodsReadyTimeout", s.Members("g", 2)...)
	onlyPlace := s.Members("g", 2)
	evicted(s, "PodsReadyTimeout", onlyPlace...)

	// The broken node would score best: the others are busy.
	s.Pods("ballast", 1, h.CPU("50"), h.On(s.Slots(1)[0]))
	s.Restart()
	s.Members("g", 2)
	s.Record("g", func(status v1alpha1.RunRecordStatus) bool {
		return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionPodsReady) && status.RequeueState.Count == 2
	})
}

func TestConfiguredTimeoutTouchesOnlyPodsThatComeBack(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	s.Configure("{podsReady: {timeout: 2s, recoveryTimeout: 2s}}")
	s.Start()
	job := scenario.OwnedBy("Job", "j")
	safe := slices.Concat(s.Gang("bare", 1, missingImage), s.Gang("tekton", 1, missingImage, scenario.OwnedBy("TaskRun", "t")))
	healthy, relapsing := s.Gang("healthy", 2, job), s.Gang("relapsing", 2, job)
	stuck := s.Gang("stuck", 1, missingImage, job)
	s.Bind(slices.Concat(safe, healthy, relapsing)...)
	s.Succeed(healthy[0])
	evicted(s, "PodsReadyTimeout", stuck...)
	spared(s, scenario.AWhile, relapsing...)

	s.Report(func(pod *v1.Pod) { h.SetReady(pod, false, time.Now()) }, relapsing[0])
	evicted(s, "PodsReadyTimeout", relapsing...)
	spared(s, scenario.AWhile, append(safe, healthy...)...)
}

func TestUserParksAndResumesAGangAndARun(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	s.Start()
	gang, first := s.Gang("g", 2), s.Pod("first", h.InRun("p", "r"), h.CPU("1"))
	records := []*v1alpha1.RunRecord{s.Record("g", scenario.InPhase(v1alpha1.PhaseWaiting)), s.Record("r", scenario.InPhase(v1alpha1.PhaseRunning))}
	for _, record := range records {
		s.Patch(record, `{"spec": {"active": false}}`)
		s.Record(record.Spec.Subject.Name, scenario.InPhase(v1alpha1.PhaseParked))
	}
	s.Slots(1)
	held := append(s.Pods("second", 1, h.InRun("p", "r"), h.CPU("1")), gang...)
	s.Say("Deactivated", "is parked", held...)
	spared(s, scenario.AWhile, first)
	for _, record := range records {
		s.Patch(record, `{"spec": {"active": true}}`)
	}
	s.Bind(held...)
}

func TestUnreadableTimeoutHoldsItsGang(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	s.Start()
	group, gang := s.Group("g", 1, annotated("pods-ready-timeout", "30")), s.Members("g", 1)
	s.Say("InvalidPodGroup", `muster.dev/pods-ready-timeout is "30"`, gang...)
	s.Patch(group, `{"metadata": {"annotations": {"muster.dev/pods-ready-timeout": " 30s "}}}`)
	s.Bind(gang...)
}
