package harness

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// replay plays steps such as "create a" and "bind a", a minute apart, and passes each event on.
func replay(script string, see func(Event), options ...PodOption) {
	pods, at := map[string]*v1.Pod{}, time.Unix(0, 0)
	for step := range strings.SplitSeq(script, ", ") {
		verb, name, _ := strings.Cut(step, " ")
		old, pod := pods[name], pods[name].DeepCopy()
		switch verb {
		case "create":
			pod = Pod("ns", name, options...)
			pod.UID = types.UID(name)
		case "bind":
			pod.Spec.NodeName = "node"
		case "succeed":
			pod.Status.Phase = v1.PodSucceeded
		case "delete":
			pod = nil
		}
		pods[name], at = pod, at.Add(time.Minute)
		see(Event{Old: old, New: pod, At: at})
	}
}

func TestCheckerFindsPartialGangs(t *testing.T) {
	for script, want := range map[string]string{
		"create a, create b, bind a, bind b":                                        "",
		"create a, create b, bind a":                                                "has 1 of 2 members bound",
		"create a, bind a, create b, bind b":                                        "when 1 of 2 members existed",
		"create a, create b, delete b, bind a":                                      "when 1 of 2 members existed",
		"create a, create b, bind a, delete b":                                      "",
		"create a, create b, bind a, bind b, delete a, create c, bind c":            "",
		"create a, create b, bind a, bind b, delete a, delete b, create c, bind c":  "when 1 of 2 members existed",
		"create a, create b, bind a, bind b, succeed a, delete b, create c, bind c": "",
	} {
		k := newChecker(CheckOptions{})
		k.podGroup(PodGroup("ns", "g", 2), false, time.Time{})
		replay(script, k.pod, In("g"))
		if got := strings.Join(k.violations(time.Time{}), "; "); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestCheckerFindsExceededLimits(t *testing.T) {
	for script, want := range map[string]int{
		"create a, create b, bind a, succeed a, bind b": 0,
		"create a, create b, bind a, delete a, bind b":  0,
		"create a, create b, bind a, bind b":            2,
	} {
		limit := &v1alpha1.ClusterConcurrencyLimit{Spec: v1alpha1.ClusterLimitSpec{LimitSpec: v1alpha1.LimitSpec{Max: 1}}}
		n := &neverOver{lag: skew, limits: map[types.UID][]limitVersion{"": {{ClusterConcurrencyLimit: limit}}}}
		replay(script, n.pod, InRun("p", "r"), MaxTasks(1))
		if got := n.violations(time.Time{}); len(got) != want {
			t.Errorf("%s: got %q, want %d violations", script, got, want)
		}
	}
}
