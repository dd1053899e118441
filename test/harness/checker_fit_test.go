package harness

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// racked has nodes of 4 GPUs: n0 in one rack, and n1, n2 and the tainted n3 in another.
func racked(bound ...*v1.Pod) *world {
	w := newWorld(CheckOptions{})
	for i, rack := range []string{"a", "b", "b", "b"} {
		node := Node(fmt.Sprint("n", i), 4)
		node.Labels["rack"] = rack
		w.node(node, false, time.Time{})
	}
	w.nodes["n3"].Spec.Taints = []v1.Taint{{Key: "spot", Effect: v1.TaintEffectNoSchedule}}
	for i, pod := range bound {
		pod.UID = types.UID(fmt.Sprint(i))
		w.pod(Event{New: pod})
	}
	return w
}

func TestCheckerKnowsHowManyPodsFit(t *testing.T) {
	pods := func(n int, options ...PodOption) []*v1.Pod {
		return slices.Repeat([]*v1.Pod{Pod("ns", "", append([]PodOption{Label("app", "g")}, options...)...)}, n)
	}
	other := func(options ...PodOption) []*v1.Pod { return []*v1.Pod{Pod("ns", "other", options...)} }
	for name, c := range map[string]struct {
		bound, pods []*v1.Pod
		want        int
	}{
		"equal pods, off the tainted node": {nil, pods(20), 12},
		"with a toleration":                {nil, pods(20, Tolerates("spot")), 16},
		"with a node selector":             {nil, pods(20, Selects("rack", "a")), 4},
		"unlike pods":                      {nil, slices.Concat(pods(4, GPUs(1)), pods(3, GPUs(3))), 6},
		"CPU":                              {other(On("n0"), CPU("30")), pods(9, CPU("30")), 5},
		"a host port":                      {other(On("n0"), HostPort(80)), pods(9, HostPort(80)), 2},
		"anti-affinity among them":         {nil, pods(9, Apart("rack", "app", "g")), 2},
		"another pod's anti-affinity":      {other(On("n1"), Apart("rack", "app", "g")), pods(9), 4},
		"affinity among them":              {nil, pods(20, Near("rack", "app", "g")), 8},
		"affinity to one that is bound":    {other(On("n0"), Label("app", "g")), pods(9, Near("rack", "app", "g")), 3},
		"affinity to nobody":               {nil, pods(2, Near("rack", "app", "leader")), 0},
		"affinity to a later one":          {nil, append(pods(9, Near(v1.LabelHostname, "app", "leader")), other(Label("app", "leader"))...), 4},
		"spread":                           {other(On("n0"), GPUs(2)), pods(9, Spread("rack", "app", "g")), 5},
	} {
		w, all := racked(c.bound...), func(*v1.Pod) bool { return true }
		if enough, more := w.fits(c.want, c.pods, all), w.fits(c.want+1, c.pods, all); !enough || more {
			t.Errorf("%s: %d fit: %t, and one more: %t", name, c.want, enough, more)
		}
	}
}
