package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// engineTime is generous for an engine on a loaded machine, and far below the flush that would hide a lost wake-up.
const engineTime = time.Minute

// story is a namespace in which one engine makes runs.
type story struct {
	*scenario.Scenario
	engine engine
}

type stories map[string]func(story)

func TestRealEngines(t *testing.T) {
	s := startCluster(t)
	t.Run("without the right to cancel", func(t *testing.T) {
		together(t, s, stories{"a policy acts as Queue": policyWithoutTheRightActsAsQueue}, engines...)
	})
	allowCancelling(s)
	t.Run("locks", func(t *testing.T) {
		together(t, s, tektonPlaces, tekton{})
		together(t, s, tektonEndings, tekton{})
		together(t, s, tektonRecipe, tekton{})
		together(t, s, argoRecipe, argo{})
		together(t, s, argoPlaces, argo{})
		together(t, s, argoPolicies, argo{})
		for _, set := range []stories{places, policies, endings} {
			together(t, s, set, engines...)
		}
	})
	t.Run("restarts", func(t *testing.T) { alone(t, s, restarts, engines...) })
	t.Run("large pipelines", func(t *testing.T) { alone(t, s, largePipelines, tekton{}) })
}

// together tells the stories side by side, each with a copy of the scenario.
func together(t *testing.T, s *scenario.Scenario, set stories, of ...engine) {
	each(t, set, of, func(t *testing.T, e engine, tell func(story)) {
		var own scenario.Scenario
		s.Chapter(t, func(s *scenario.Scenario) { own = *s })
		t.Parallel()
		story{&own, e}.tell(tell)
	})
}

// alone tells the stories one after another, so that each may restart the scheduler.
func alone(t *testing.T, s *scenario.Scenario, set stories, of ...engine) {
	each(t, set, of, func(t *testing.T, e engine, tell func(story)) {
		s.Chapter(t, func(s *scenario.Scenario) { story{s, e}.tell(tell) })
	})
}

func each(t *testing.T, set stories, of []engine, test func(*testing.T, engine, func(story))) {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		for _, e := range of {
			t.Run(fmt.Sprint(e, "/", name), func(t *testing.T) { test(t, e, set[name]) })
		}
	}
}

func (s story) tell(tell func(story)) {
	defer func() {
		if s.T.Failed() {
			s.T.Log(s.describe())
		}
	}()
	s.Create(&v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "default"}})
	tell(s)
}

func (s story) describe() string {
	var out strings.Builder
	for _, life := range s.History.All() {
		if pod := life.Pod; pod.Namespace == s.Namespace {
			c := h.Condition(pod, v1.PodScheduled)
			fmt.Fprintf(&out, "\n%s %s node=%q deleted=%t %s %s", pod.Name, pod.Status.Phase, pod.Spec.NodeName, pod.DeletionTimestamp != nil, c.Reason, c.Message)
		}
	}
	listed, _ := s.Kubectl(s.Ctx, "-n", s.Namespace, "get", "pipelineruns,workflows,runrecords")
	return out.String() + "\n" + listed
}

// await waits for what an engine has a part in. It asks seldom, since many stories share the API server.
func (s story) await(what string, done func() bool) {
	s.T.Helper()
	if wait.PollUntilContextTimeout(s.Ctx, 200*time.Millisecond, engineTime, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		s.T.Fatalf("not within %v: %s", engineTime, what)
	}
}

// doctorNames checks that doctor finds fault with a run's limit or policy, and prints the text. Its exit code shows
// nothing here, since it also misses the lease.
func (s story) doctorNames(text string) {
	s.T.Helper()
	out, err := s.Kubectl(s.Ctx, "muster", "doctor", "-n", s.Namespace)
	if _, faults, _ := strings.Cut(out, "FAIL    Every run's limit and policy takes effect"); !strings.Contains(faults, text) {
		s.T.Errorf("doctor should name %q, but ended with %v:\n%s", text, err, out)
	}
}

var oneRun = annotations{v1alpha1.AnnotationMaxConcurrentRuns: "1"}

// lock is a limit of one run for a key.
func lock(key string) annotations { return oneRun.with(v1alpha1.AnnotationConcurrencyKey, key) }

// policy leaves the limit of one run implied.
func policy(name v1alpha1.ConcurrencyPolicy) annotations {
	return annotations{v1alpha1.AnnotationConcurrencyKey: "deploy-prod", v1alpha1.AnnotationConcurrencyPolicy: string(name)}
}
