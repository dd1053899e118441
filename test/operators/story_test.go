package operators

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
	"github.com/muster-scheduler/muster/test/internal/thirdparty"
)

// story takes one recipe through its life, on a cluster of its own whose nodes have one GPU each.
type story struct {
	*scenario.Scenario
	recipe
	operator, collector *h.Process
	// applied is the file with the recipe.
	applied string
	// earlier is the record of the workload that was parked.
	earlier types.UID
}

func newStory(t *testing.T, r recipe) *story {
	s := &story{Scenario: scenario.NewOwn(t, h.Options{}), recipe: r}
	row := regexp.MustCompile(`(?m)^\| \[` + r.name + `\].*`).FindString(thirdparty.Page(s.Scenario, page))
	for _, module := range append([]thirdparty.Module{r.module}, r.needs...) {
		if version := module.Source().Version; !regexp.MustCompile(regexp.QuoteMeta(version) + `\b`).MatchString(row) {
			t.Errorf("the manual does not say that it is run with %s %s: %s", module.Path, version, row)
		}
	}
	r.start(s)
	s.collector = s.Adopt(s.StartControllers("garbage-collector-controller"))
	s.Slots(r.gpus - 1)
	return s
}

// backsOffUntilParked needs the broken node in both attempts. It leaves the cluster one GPU short.
func (s *story) backsOffUntilParked() {
	const timeout, backoff = 8 * time.Second, 15 * time.Second
	broken := h.Node(h.BrokenNode, 1)
	s.Create(broken)
	s.Configure(fmt.Sprintf("{podsReady: {timeout: %v, backoffBaseSeconds: %v, backoffLimitCount: 1}}", timeout, backoff.Seconds()))
	s.Start()
	applied := time.Now()
	s.apply()
	requeueAt := s.recorded("is requeued", func(status v1alpha1.RunRecordStatus) bool { return status.RequeueState != nil }).QueueTimestamp.Time
	if after := requeueAt.Sub(applied); after < timeout+backoff {
		s.T.Fatalf("the backoff ends %v after the workload was created", after)
	}
	s.Restart()

	status := s.recorded("is parked", scenario.InPhase(v1alpha1.PhaseParked))
	s.await("new pods say that they are parked", func() bool {
		return slices.ContainsFunc(s.live(), says(v1alpha1.ReasonRequeuingLimitExceeded, "after 1 requeues"))
	})
	bound := s.bound()
	if len(bound) != 2*members || status.RequeueState.Count != 1 {
		s.T.Fatalf("%d pods were bound in two attempts, with %d requeues", len(bound), status.RequeueState.Count)
	}
	if first := bound[members]; first.Bound.Before(requeueAt) {
		s.T.Fatalf("%s was bound %v before the backoff ended", first.Pod.Name, requeueAt.Sub(first.Bound))
	}

	s.remove()
	s.earlier = s.Records(s.gang)[0].UID
	s.Must(s.Client.Delete(s.Ctx, broken))
	s.Configure("{}")
	s.Restart()
}

// startsWhole creates the workload again, which owes nothing to the one that was parked.
func (s *story) startsWhole() {
	s.waitsForRoom(s.apply)
	s.waitsForRoom(s.Restart)
	s.runs(func() { s.Slots(1) })
}

func (s *story) restartsWhole() {
	pods := s.live()
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: pods[members-1].Spec.NodeName}}
	s.Patch(node, `{"spec": {"unschedulable": true}}`)
	s.Restart()
	s.Stays(scenario.AWhile, "the pods outlast the scheduler", func() bool { return !slices.ContainsFunc(pods, s.isGone) })

	s.waitsForRoom(func() { s.restart(s, pods) })
	s.runs(func() { s.Patch(node, `{"spec": {"unschedulable": false}}`) })
}

// comesBackFromPreemption has one pod take one GPU, for which the whole gang must go.
func (s *story) comesBackFromPreemption() {
	var urgent *v1.Pod
	s.waitsForRoom(func() { urgent = s.Pod(outsider, s.Priority(100)) })
	s.await("the preemptor is bound", func() bool { return len(s.BoundOf(urgent)) == 1 })
	s.recorded("was preempted", func(status v1alpha1.RunRecordStatus) bool {
		evicted := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionEvicted)
		return evicted != nil && evicted.Reason == v1alpha1.ReasonPreempted && status.Phase == v1alpha1.PhaseWaiting
	})
	s.runs(func() { s.Succeed(urgent) })
}

func (s *story) ends() {
	s.end(s, s.live())
	s.await("no pod is left", func() bool { return len(s.live()) == 0 })
	s.recorded("has finished as "+s.outcome, func(status v1alpha1.RunRecordStatus) bool {
		return status.Phase == v1alpha1.PhaseFinished && status.Reason == s.outcome
	})
	if records := s.Records(s.gang); len(records) != 2 {
		s.T.Errorf("two workloads have %d records", len(records))
	}
	var events v1.EventList
	s.Must(s.Client.List(s.Ctx, &events, client.InNamespace(s.Namespace)))
	for _, event := range events.Items {
		if event.Reason == v1alpha1.ReasonNoPodFailurePolicy || event.Reason == v1alpha1.ReasonUnknownKey {
			s.T.Errorf("the recipe's %s is warned of: %s", event.InvolvedObject.Kind, event.Message)
		}
	}
}
