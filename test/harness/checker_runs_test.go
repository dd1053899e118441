package harness

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// playRuns plays steps such as "run a max=1", "bind a1" and "muster a Cancelled". A pod's name starts with its run's,
// and one that ends in f is a finally task. Only the objects have the annotations.
func playRuns(script string) []string {
	s, objects := newStream(), map[string]*pipelineRun{}
	keys := map[string]string{"max": v1alpha1.AnnotationMaxConcurrentRuns, "key": v1alpha1.AnnotationConcurrencyKey, "policy": v1alpha1.AnnotationConcurrencyPolicy}
	for step := range strings.SplitSeq(script, ", ") {
		words := strings.Fields(step)
		verb, name, run := words[0], words[1], objects[words[1][:1]]
		switch verb {
		case "run":
			run = &pipelineRun{ObjectMeta: metav1.ObjectMeta{
				Namespace: "ns", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(s.now), Annotations: map[string]string{},
			}}
			for _, setting := range words[2:] {
				key, value, _ := strings.Cut(setting, "=")
				run.Annotations[keys[key]] = value
			}
			objects[name] = run
			s.set("tick", Pod("ns", "tick", On("elsewhere"), CPU("1")))
		case "user":
			run.Spec.Status, run.Annotations[AnnotationUserStatus] = words[2], words[2]
		case "muster":
			run.Spec.Status = words[2]
		case "end":
			run.Status.Conditions = []metav1.Condition{{Type: "Succeeded", Status: metav1.ConditionFalse}}
		case "pod", "bind":
			options := []PodOption{Label("tekton.dev/pipelineRun", run.Name), Label("tekton.dev/pipelineRunUID", run.Name)}
			if strings.HasSuffix(name, "f") {
				options = append(options, Finally)
			}
			s.create(name, 0, options...)
			if verb == "bind" {
				s.edit(bind, name)
			}
		case "terminate":
			s.edit(func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: s.now} }, name)
		case "stop":
			s.edit(succeed, name)
		}
		s.runLocks.object(run, false, s.now)
	}
	return s.violations(s.now)
}

func checkRuns(t *testing.T, cases map[string]string) {
	t.Helper()
	for script, want := range cases {
		if got := strings.Join(playRuns(script), "; "); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestCheckerFindsRunsThatOverlap(t *testing.T) {
	const two, overlap = "run a max=1, run b max=1, ", "run ns/b began beside [ns/a], where 1 may"
	checkRuns(t, map[string]string{
		two + "bind a1, stop a1, bind b1":                                        "",
		two + "bind a1, bind b1":                                                 overlap,
		two + "bind a1, stop a1, bind b1, stop b1, bind a2":                      overlap,
		two + "bind a1, user a Cancelled, terminate a1, end a, bind b1, stop a1": overlap,
		two + "bind a1, user a Cancelled, terminate a1, end a, stop a1, bind b1": "",
		two + "bind a1, stop a1, bind af, bind b1":                               overlap,
		two + "bind a1, stop a1, bind b1, bind af, stop af":                      overlap,
		two + "bind a1, pod b1, bind bf":                                         "",
		two + "pod a1, bind af, bind b1":                                         "",
		"run a, run b, bind a1, bind b1":                                         "",
		"run a policy=Queue, run b policy=Queue, bind a1, bind b1":               overlap,
		"run a max=1 key=x, run b max=1 key=y, bind a1, bind b1":                 "",
		"run a max=1 key=x, run b max=5 key=x, bind a1, bind b1":                 overlap,
		"run a max=2, run b max=2, run c max=2, bind a1, bind b1":                "",
		"run a max=2, run b max=2, run c max=2, bind a1, bind b1, bind c1":       "run ns/c began beside [ns/a ns/b], where 2 may",
	})
}

func TestCheckerFindsCancellationsThatNoPolicyAllows(t *testing.T) {
	const (
		queue, keep, cancel, skip = " policy=Queue, ", " policy=KeepLatest, ", " policy=CancelRunning, ", " policy=SkipNew, "
		unasked                   = "no newer run's policy"
	)
	longAgo := strings.Join(slices.Repeat([]string{"run z key=other, "}, 3), "")
	checkRuns(t, map[string]string{
		"run a" + queue + "bind a1, user a Cancelled":                                                          "",
		"run a" + queue + "bind a1, user a StoppedRunFinally, muster a CancelledRunFinally":                    `its policy is "Queue"`,
		"run a" + queue + "run b" + cancel + "pod a1, pod b1, muster a Cancelled":                              `its policy is "Queue"`,
		"run a policy=keeplatest, run b" + keep + "pod a1, pod b1, muster a Cancelled":                         `its policy is "keeplatest"`,
		"run a" + keep + "run b" + keep + "pod a1, pod b1, muster a Cancelled":                                 "",
		"run a" + keep + "run b" + keep + "pod a1, muster a Cancelled":                                         unasked,
		"run a" + keep + "run b" + keep + "pod b1, pod a1, muster b Cancelled":                                 unasked,
		"run a" + keep + "run b key=other" + keep + "pod a1, pod b1, muster a Cancelled":                       unasked,
		"run a" + keep + "run b" + keep + "bind a1, pod b1, muster a CancelledRunFinally":                      unasked,
		"run a" + keep + "run b" + cancel + "bind a1, pod b1, muster a CancelledRunFinally":                    "",
		"run a" + cancel + "run b" + cancel + "bind a1, pod b1, muster a Cancelled":                            "had to clean up",
		"run a" + cancel + "run b" + cancel + "bind a1, pod b1, muster a StoppedRunFinally":                    "no way to cancel",
		"run a" + cancel + "run b" + queue + "bind a1, pod b1, muster a CancelledRunFinally":                   unasked,
		"run a max=2" + cancel + "run b max=2" + cancel + "bind a1, pod b1, muster a CancelledRunFinally":      unasked,
		"run a" + skip + "run b" + skip + "bind a1, pod b1, muster b Cancelled":                                "",
		"run a" + skip + "run b" + skip + "bind a1, pod b1, muster a CancelledRunFinally":                      "had let it begin",
		"run a" + skip + "pod a1, muster a Cancelled":                                                          "a slot was free",
		"run a" + skip + "bind a1, stop a1, end a, " + longAgo + "run b" + skip + "pod b1, muster b Cancelled": "a slot was free",
	})
}

func TestCheckerCountsCleanUpOnlyOfARunThatBegan(t *testing.T) {
	for began, want := range map[bool]int{false: 0, true: 1} {
		s := newStream()
		s.neverOver.limit(&v1alpha1.ClusterConcurrencyLimit{
			Spec:   v1alpha1.ClusterLimitSpec{LimitSpec: v1alpha1.LimitSpec{Max: 1, Unit: v1alpha1.UnitRuns}},
			Status: v1alpha1.LimitStatus{ObservedGeneration: 1}, ObjectMeta: metav1.ObjectMeta{Generation: 1},
		}, false, s.now)
		if began {
			s.place(InRun("p", "a"), "a1")
			s.edit(succeed, "a1")
		}
		s.place(InRun("p", "b"), "b1")
		s.create("a-finally", 0, InRun("p", "a"), Finally)
		s.edit(bind, "a-finally")
		if got := s.violations(s.now); len(got) != want {
			t.Errorf("began: %t: got %q, want %d violations", began, got, want)
		}
	}
}
