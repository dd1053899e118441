package integration

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

func TestLimitBoundsWhatPodsAskFor(t *testing.T) {
	s := scenario.New(t)
	s.Start()
	s.Episode("pods", onlyAsManyPodsAskForANodeAsMayRun)
	s.Episode("gangs and runs", gangsAndRunsAskForNodesWhole)
	s.Episode("missing claim", gangThatCannotComeGivesItsSlotsBack)
	s.Episode("gates", podsThatLoseTheirGatesAtOnceKeepToTheLimit)
}

// askForNodes waits until exactly n of the pods say Unschedulable, and the rest that a limit holds them.
func askForNodes(s *scenario.Scenario, n int, pods ...*v1.Pod) (asking scenario.Pods) {
	s.T.Helper()
	saying := func(reason string) scenario.Pods {
		return slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return h.Condition(s.Now(pod), v1.PodScheduled).Reason != reason })
	}
	what := fmt.Sprintf("%d of %d pods ask for a node", n, len(pods))
	s.Eventually(what, func() bool {
		asking = saying(v1alpha1.ReasonUnschedulable)
		return len(asking) == n && len(saying(limited)) == len(pods)-n
	})
	s.Stays(scenario.AWhile, what, func() bool { return len(saying(v1alpha1.ReasonUnschedulable)) == n })
	return asking
}

func onlyAsManyPodsAskForANodeAsMayRun(s *scenario.Scenario) {
	s.Nodes(0)
	_, db := s.Limit("db", 5)
	pods := s.Pods("large", 99, db, h.GPUs(2))
	small := s.Pod("small", db)
	askForNodes(s, 5, append(pods, small)...)

	// One that does not ask is tried all the same.
	s.Slots(1)
	s.Bind(small)
	askForNodes(s, 4, pods...)
}

func gangsAndRunsAskForNodesWhole(s *scenario.Scenario) {
	s.Nodes(0)
	_, db := s.Limit("db", 5)
	var members, tasks scenario.Pods
	for i := range 4 {
		members = append(members, s.Gang(fmt.Sprint("gang-", i), 2, db)...)
		tasks = append(tasks, s.Pods(fmt.Sprint("task-", i), 3, h.InRun("p", fmt.Sprint("run-", i)), h.MaxRuns(1))...)
	}
	if asking := askForNodes(s, 4+3, slices.Concat(members, tasks)...); !slices.Equal(asking, slices.Concat(members[:4], tasks[:3])) {
		s.T.Error("those that ask are not the first two gangs and the first run")
	}
}

func gangThatCannotComeGivesItsSlotsBack(s *scenario.Scenario) {
	s.Nodes(8)
	s.Group("g", 2)
	_, db := s.Limit("db", 2)
	gang := s.Members("g", 2, db, func(pod *v1.Pod) {
		pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "device", ResourceClaimName: new("missing")}}
	})
	s.Bind(s.Pods("other", 2, db)...)
	neverBound(s, gang...)
}

func podsThatLoseTheirGatesAtOnceKeepToTheLimit(s *scenario.Scenario) {
	s.Nodes(100)
	pods := s.Pods("task", 300, h.InRun("p", "r"), h.MaxTasks(1), gated)
	// The scheduler gets all the events together, however slow the API server is.
	s.Must(s.Scheduler.Freeze())
	var patches errgroup.Group
	patches.SetLimit(16)
	for _, pod := range pods {
		patches.Go(func() error {
			return s.Client.Patch(s.Ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec": {"schedulingGates": null}}`)))
		})
	}
	s.Must(patches.Wait())
	s.Must(s.Scheduler.Thaw())
	s.Succeed(s.Exactly(1, pods...)...)
	s.Exactly(2, pods...)
}
