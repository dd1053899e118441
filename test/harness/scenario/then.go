package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

const (
	// Promptly is generous for a loaded machine, and far below the flush that would hide a lost wake-up.
	Promptly = 20 * time.Second
	// AWhile is how long something must not happen.
	AWhile = 1500 * time.Millisecond
)

// Poll waits for a condition. Unlike the rest, it may be called from any goroutine.
func (s *Scenario) Poll(timeout time.Duration, done func() bool) error {
	return wait.PollUntilContextTimeout(s.Ctx, 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) { return done(), nil })
}

// Eventually waits for a condition.
func (s *Scenario) Eventually(what string, done func() bool) {
	s.T.Helper()
	s.Within(Promptly, what, done)
}

// Within waits for a condition that takes its time.
func (s *Scenario) Within(timeout time.Duration, what string, done func() bool) {
	s.T.Helper()
	if s.Poll(timeout, done) != nil {
		s.T.Fatalf("not within %v: %s", timeout, what)
	}
}

// Stays checks that a condition holds for a time.
func (s *Scenario) Stays(d time.Duration, what string, holds func() bool) {
	s.T.Helper()
	if s.Poll(d, func() bool { return !holds() }) == nil {
		s.T.Fatalf("did not stay true: %s", what)
	}
}

// Now is a pod as the watch last showed it.
func (s *Scenario) Now(pod *v1.Pod) *v1.Pod {
	if current := s.History.Of(pod.UID).Pod; current != nil {
		return current
	}
	return pod
}

// BoundOf lists those of the pods that have ever had a node.
func (s *Scenario) BoundOf(pods ...*v1.Pod) Pods {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return s.Now(pod).Spec.NodeName == "" })
}

func names(pods Pods) []string {
	var out []string
	for _, pod := range pods {
		out = append(out, pod.Name)
	}
	return out
}

// Bind waits until all the pods are bound.
func (s *Scenario) Bind(pods ...*v1.Pod) {
	s.T.Helper()
	s.Eventually(fmt.Sprint(names(pods), " are bound"), func() bool { return len(s.BoundOf(pods...)) == len(pods) })
}

// Wait checks that none of the pods is bound, for a while.
func (s *Scenario) Wait(pods ...*v1.Pod) {
	s.T.Helper()
	s.Stays(AWhile, fmt.Sprint(names(pods), " are not bound"), func() bool { return len(s.BoundOf(pods...)) == 0 })
}

// Exactly waits until n of the pods have been bound, checks that it stays so, and returns those.
func (s *Scenario) Exactly(n int, pods ...*v1.Pod) Pods {
	s.T.Helper()
	what := fmt.Sprintf("%d of %v are bound", n, names(pods))
	s.Eventually(what, func() bool { return len(s.BoundOf(pods...)) >= n })
	s.Stays(AWhile, what, func() bool { return len(s.BoundOf(pods...)) == n })
	return s.BoundOf(pods...)
}

// Say waits until each pod is unscheduled for the reason, with the text in its message.
func (s *Scenario) Say(reason, text string, pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Eventually(fmt.Sprintf("%s says %s: %s", pod.Name, reason, text), func() bool {
			c := harness.Condition(s.Now(pod), v1.PodScheduled)
			return c.Status == v1.ConditionFalse && c.Reason == reason && strings.Contains(c.Message, text)
		})
	}
}

// Records lists the RunRecords of the subjects with a name.
func (s *Scenario) Records(name string) []v1alpha1.RunRecord {
	s.T.Helper()
	var list v1alpha1.RunRecordList
	s.Must(s.Client.List(s.Ctx, &list, client.InNamespace(s.Namespace), client.MatchingLabels{v1alpha1.LabelName: name}))
	return list.Items
}

// Record waits for a RunRecord of the name whose status passes the test, and returns it.
func (s *Scenario) Record(name string, test func(v1alpha1.RunRecordStatus) bool) *v1alpha1.RunRecord {
	s.T.Helper()
	var records []v1alpha1.RunRecord
	found := -1
	if s.Poll(Promptly, func() bool {
		records = s.Records(name)
		found = slices.IndexFunc(records, func(r v1alpha1.RunRecord) bool { return r.Status.Phase != "" && test(r.Status) })
		return found >= 0
	}) != nil {
		s.T.Fatalf("no RunRecord of %s came to be as wanted:\n%s", name, s.Run("get", "runrecords", "-o", "yaml"))
	}
	return &records[found]
}

// InPhase is a test for Record.
func InPhase(phase v1alpha1.Phase) func(v1alpha1.RunRecordStatus) bool {
	return func(status v1alpha1.RunRecordStatus) bool { return status.Phase == phase }
}

// Event waits for an Event of the reason with all the texts in its message.
func (s *Scenario) Event(reason string, texts ...string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("an Event says %s: %q", reason, texts), func() bool {
		var list v1.EventList
		s.Must(s.Client.List(s.Ctx, &list, client.InNamespace(s.Namespace)))
		return slices.ContainsFunc(list.Items, func(e v1.Event) bool {
			return e.Reason == reason && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(e.Message, text) })
		})
	})
}

// Events lists the Events of a reason that regard an object of the name.
func (s *Scenario) Events(reason, name string) []v1.Event {
	s.T.Helper()
	var list v1.EventList
	s.Must(s.Client.List(s.Ctx, &list, client.InNamespace(s.Namespace), client.MatchingFields{"reason": reason, "involvedObject.name": name}))
	return list.Items
}

// Quiet waits until the scheduler has stopped writing, and checks that it then writes nothing while during runs.
func (s *Scenario) Quiet(during func()) {
	s.T.Helper()
	count, since := -1, time.Now()
	s.Within(2*Promptly, "the scheduler stops writing", func() bool {
		if now := len(s.Proxy.Writes()); now != count {
			count, since = now, time.Now()
		}
		return time.Since(since) > 2*AWhile
	})
	during()
	time.Sleep(2 * AWhile)
	if writes := s.Proxy.Writes()[count:]; len(writes) > 0 {
		s.T.Fatalf("the scheduler wrote while nothing relevant changed: %v", writes)
	}
}

func (s *Scenario) describePods() string {
	var out strings.Builder
	lives := s.History.All()
	for _, life := range lives[max(0, len(lives)-15):] {
		c := harness.Condition(life.Pod, v1.PodScheduled)
		fmt.Fprintf(&out, "\n%s %s node=%q deleted=%t %s %s", life.Pod.Name, life.Pod.Status.Phase, life.Pod.Spec.NodeName, !life.Deleted.IsZero(), c.Reason, c.Message)
	}
	return out.String()
}

// StartWithMetrics is Start with the metrics endpoint open on loopback. It returns a way to read it.
func (s *Scenario) StartWithMetrics() (scrape func() string) {
	s.T.Helper()
	endpoint, err := s.NewEndpoint()
	s.Must(err)
	s.Start(endpoint.Flags...)
	return func() string {
		text, err := endpoint.Get(s.Ctx, "/metrics")
		s.Must(err)
		return text
	}
}
