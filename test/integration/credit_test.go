package integration

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func restartsAlways(pod *v1.Pod) { pod.Spec.RestartPolicy = v1.RestartPolicyAlways }

func running(s *scenario.Scenario, pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Eventually(pod.Name+" runs", func() bool { return s.Now(pod).Status.Phase == v1.PodRunning })
	}
}

// reportScheduled adds the condition that a kubelet gives a pod which no scheduler has bound.
func reportScheduled(s *scenario.Scenario, pod *v1.Pod) {
	s.T.Helper()
	running(s, pod)
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "PodScheduled", "status": "True", "observedGeneration": %d, "lastTransitionTime": %q}]}}`,
		pod.Generation, time.Now().Format(time.RFC3339))
	s.Must(s.Client.Status().Patch(s.Ctx, pod.DeepCopy(), client.RawPatch(types.StrategicMergePatchType, patch), client.FieldOwner("kubelet")))
}

func TestMemberCreatedWithANodeCountsButDoesNotAdmit(t *testing.T) {
	s := scenario.New(t)
	nodes := s.Slots(3)
	s.Start()
	s.Group("g", 4)
	reportScheduled(s, s.Pod("pinned", h.In("g"), h.On(nodes[0])))
	others := s.Members("g", 3)
	s.Wait(others...)
	s.Restart()
	s.Wait(others...)
	s.Slots(1)
	s.Bind(others...)
}

func TestMembersThatWillBeReplacedEarnNoCredit(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	for name, c := range map[string]struct {
		options []h.PodOption
		end     func(...*v1.Pod)
	}{
		"a clean exit on deletion": {[]h.PodOption{scenario.OwnedBy("Job", "j"), h.ExitCode(0)}, s.Terminate},
		"restartPolicy Always":     {[]h.PodOption{scenario.OwnedBy("StatefulSet", "s"), restartsAlways}, s.Succeed},
	} {
		s.Episode(name, func(s *scenario.Scenario) {
			nodes := s.Slots(4)
			gang := s.Gang("g", 4, c.options...)
			running(s, gang...)
			c.end(gang...)
			if phase := s.History.Of(gang[0].UID).Pod.Status.Phase; phase == v1.PodFailed {
				s.T.Fatalf("the member ended as %s", phase)
			}
			blockers := fill(s, nodes[:2])
			again := s.Pods("again", 4, append(c.options, h.In("g"))...)
			s.Say("Unschedulable", "2 of 4 fit", again...)
			s.Delete(blockers...)
			s.Bind(again...)
		})
	}
}

// ofJobSet labels a pod as the JobSet controller does.
func ofJobSet(attempt int) h.PodOption {
	return func(pod *v1.Pod) {
		for key, value := range map[string]string{"jobset-name": "set", "jobset-uid": "uid-set", "restart-attempt": fmt.Sprint(attempt)} {
			h.Label("jobset.sigs.k8s.io/"+key, value)(pod)
		}
	}
}

func TestSiblingJobsShareTheirCredit(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	for name, of := range map[string]func(attempt int) h.PodOption{
		"plain Jobs": func(int) h.PodOption { return func(*v1.Pod) {} },
		"a JobSet":   ofJobSet,
	} {
		s.Episode(name, func(s *scenario.Scenario) {
			member := func(name, job string, attempt int) *v1.Pod {
				return s.Pod(name, h.In("g"), scenario.OwnedBy("Job", fmt.Sprint(job, "-", attempt)), of(attempt))
			}
			s.Slots(4)
			s.Group("g", 4)
			gang := scenario.Pods{member("a", "a", 0), member("b", "b", 0), member("c", "c", 0), member("d", "d", 0)}
			running(s, gang...)
			s.Succeed(gang[:3]...)
			s.Fail(gang[3])
			retry := member("retry", "d", 0)
			running(s, retry)

			s.Fail(retry)
			s.Restart()
			retry = member("retry-after-restart", "d", 0)
			running(s, retry)

			s.Fail(retry)
			s.Say(v1alpha1.ReasonWaitingForMembers, "1 of 4 members exist", member("anew", "d", 1))
		})
	}
}
