package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const limited = v1alpha1.ReasonConcurrencyLimited

func without(pods, others scenario.Pods) scenario.Pods {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return slices.Contains(others, pod) })
}

func TestEditsTakeEffectAtOnceAndEvictNobody(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	limit, db := s.Limit("db", 1)
	s.Start()
	pods := s.Pods("p", 4, db)
	s.Bind(pods[0])
	s.Say(limited, "1 of 1 pods are taken under ConcurrencyLimit db", pods[1:]...)
	s.Eventually("the status has the numbers", func() bool {
		return regexp.MustCompile(`^db +Pods +1 +1 +3 `).MatchString(s.Run("get", "concurrencylimits", "--no-headers"))
	})

	s.Patch(limit, `{"spec": {"max": 3}}`)
	s.Bind(pods[:3]...)
	s.Say(limited, "3 of 3", pods[3])
	s.Patch(limit, `{"spec": {"max": 1}}`)
	s.Say(limited, "1 of 1", pods[3])
	s.Succeed(pods[:2]...)
	s.Wait(pods[3])
	if s.Now(pods[2]).DeletionTimestamp != nil {
		t.Error("lowering the limit evicted a pod")
	}
	s.Must(s.Client.Delete(s.Ctx, limit))
	s.Bind(pods[3])
}

func TestHoldersSurviveARestart(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	_, db := s.Limit("db", 1)
	s.Start()
	a, b := s.Pod("z", db), s.Pod("a", db)
	s.Bind(a)
	s.Restart()
	s.Wait(b)
	s.Succeed(a)
	s.Bind(b)
}

func TestBindingErrorsNeverExceedTheLimit(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(20)
	_, db := s.Limit("db", 3)
	var bindings atomic.Int32
	s.Proxy.Inject(func(r *http.Request) h.Fault {
		if h.BindingOf(r) == "" {
			return h.Pass
		}
		return []h.Fault{h.Pass, h.LoseAnswer, h.Refuse}[bindings.Add(1)%3]
	})
	s.Start()
	s.Bind(s.Pods("p", 20, db, h.RunFor(200*time.Millisecond))...)
}

func TestPodsThatEndInEveryWayLeakNoSlot(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	_, db := s.Limit("db", 2)
	s.Start()
	for round := range 12 {
		pods := s.Pods(fmt.Sprint("round", round), 4, db)
		s.Delete(pods[round%4])
		pods = slices.Delete(pods, round%4, round%4+1)
		s.Bind(pods[:2]...)
		s.Succeed(pods[0])
		s.Must(s.Client.Delete(s.Ctx, pods[2]))
		s.Fail(pods[1])
	}
	s.Exactly(2, s.Pods("fresh", 3, db)...)
}

func TestLimitStaysFullWhenTheOldestWaiterFitsNoNode(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	_, db := s.Limit("db", 6)
	s.Start()
	huge, pods := s.Pod("huge", db, h.GPUs(16)), s.Pods("p", 30, db)
	for done := 0; done < len(pods)-6; done += 6 {
		s.Bind(pods[done : done+6]...)
		s.Succeed(pods[done : done+6]...)
	}
	s.Bind(pods...)
	s.Nodes(16)
	s.Say(limited, "6 of 6", huge)
	s.Succeed(pods[29])
	s.Bind(huge)
}

func TestWaiterForTwoLimitsBlocksNeither(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	_, db := s.Limit("db", 1)
	_, cache := s.Limit("cache", 1)
	s.Start()
	holder, both, other := s.Pod("holder", db), s.Pod("both", db, cache), s.Pod("other", cache)
	s.Bind(holder, other)
	s.Succeed(holder)
	s.Say(limited, "ConcurrencyLimit cache", both)
	s.Succeed(other)
	s.Bind(both)
}

func TestWaitingForASlotPreemptsNobodyAndWritesOnce(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	limit, db := s.Limit("db", 0)
	s.Start()
	low := s.Pod("low")
	s.Bind(low)
	high := s.Pod("high", db, s.Priority(10))
	s.Say(limited, "paused by ConcurrencyLimit db", high)
	s.Event("FailedScheduling", "paused by")
	s.Quiet(func() {})
	if s.Now(low).DeletionTimestamp != nil {
		t.Fatal("a pod without a slot preempted")
	}
	s.Patch(limit, `{"spec": {"max": 1}}`)
	s.Bind(high)
}

func TestGangTakesAllItsSlotsOrNone(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	limit, db := s.Limit("db", 2)
	s.Start()
	holder := s.Pod("holder", db)
	s.Group("g", 3)
	gang := s.Members("g", 4, db)
	s.Say(limited, "gang g is larger than its limit", gang...)

	s.Patch(limit, `{"spec": {"max": 3}}`)
	s.Say(limited, "waits for 3 slots at once", gang...)
	single := s.Pod("single", db)
	s.Bind(holder, single)
	s.Succeed(holder, single)
	started := s.Exactly(3, gang...)
	s.Succeed(started[0])
	s.Bind(gang...)
	s.Record("g", failedAttempts(0))
}

func TestGangShortOfRoomHoldsNoSlot(t *testing.T) {
	s := scenario.New(t)
	s.Slots(1)
	_, db := s.Limit("db", 2)
	s.Start()
	gang := s.Gang("g", 2, db)
	s.Say("Unschedulable", "1 of 2 fit", gang...)
	single := s.Pod("single", db, h.CPU("1"))
	s.Bind(single)
	s.Slots(1)
	s.Say(limited, "2 slots at once", gang...)
	s.Succeed(single)
	s.Bind(gang...)
}

func TestClusterLimitCountsAcrossTheSelectedNamespacesByGroup(t *testing.T) {
	s := scenario.New(t)
	s.Nodes(8)
	other, outside := s.NewNamespace(), s.NewNamespace()
	s.Run("label", "namespace", s.Namespace, other, "tenant=a")
	s.Create(s.Parse(`{apiVersion: muster.dev/v1alpha1, kind: ClusterConcurrencyLimit, metadata: {name: dbs},
  spec: {max: 1, groupBy: [db], namespaceSelector: {matchLabels: {tenant: a}}}}`))
	s.Start()
	first, second := s.Pod("first", h.Label("db", "x")), s.Pod("second", h.Label("db", "x"), scenario.InNamespace(other))
	s.Bind(first, s.Pod("another-db", h.Label("db", "y")), s.Pod("outside", h.Label("db", "x"), scenario.InNamespace(outside)))
	s.Say(limited, "ClusterConcurrencyLimit dbs for db=x", second)
	s.Run("label", "namespace", other, "tenant-")
	s.Bind(second)
}

func TestBadLimitObjectIsRefused(t *testing.T) {
	s := scenario.New(t)
	for spec, want := range map[string]string{
		`{max: -1}`:                  "must not be negative",
		`{}`:                         "spec.max: Required",
		`{max: 1, unit: Tasks}`:      "Unsupported value",
		`{max: 1, groupBy: ["a b"]}`: "must be a label key",
		`{max: 1, selector: {matchLabels: {"a b": c}}}`:                    "must be label keys",
		`{max: 1, selector: {matchLabels: {a: "b c"}}}`:                    "must be a label value",
		`{max: 1, selector: {matchExpressions: [{key: a, operator: In}]}}`: "need values",
	} {
		err := s.Client.Create(s.Ctx, s.Parse(`{apiVersion: muster.dev/v1alpha1, kind: ConcurrencyLimit, metadata: {name: bad}, spec: `+spec+`}`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}
