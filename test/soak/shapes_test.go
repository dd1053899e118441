package soak

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
)

// gatedFor is how long a pod keeps its scheduling gate.
const gatedFor = 700 * time.Millisecond

// All work draws on one port and one label, so that it gets in each other's way.
var (
	port        = h.HostPort(8080)
	noisy       = h.Label("noisy", "true")
	avoidsNoise = h.Apart(v1.LabelHostname, "noisy", "true")
)

func gated(pod *v1.Pod) {
	pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "example.com/wait"}}
}

func waitsForARack(pod *v1.Pod) {
	h.Annotation(v1alpha1.AnnotationTopologyPreferred, rack)(pod)
	h.Annotation(v1alpha1.AnnotationTopologyWaitSeconds, "3")(pod)
}

// ranks numbers only the members that are sliced, since each number is another shape for the checker's search.
func ranks(i int) h.PodOption {
	return func(pod *v1.Pod) {
		if pod.Annotations[v1alpha1.AnnotationTopologySlice] != "" {
			h.Label(h.RankLabel, fmt.Sprint(i))(pod)
		}
	}
}

// some draws each of the options with its chance in percent.
func (s *soak) some(chances ...odds) (options []h.PodOption) {
	for _, c := range chances {
		if s.chance(c.percent) {
			options = append(options, c.option)
		}
	}
	return options
}

type odds struct {
	percent int
	option  h.PodOption
}

// exits draws how a pod ends once it is deleted.
func (s *soak) exits() []h.PodOption {
	return s.some(odds{25, h.Linger(500 * time.Millisecond)}, odds{8, h.Linger(2 * time.Second)}, odds{40, h.ExitCode(0)})
}

// needs draws what a pod on its own, or a run's, asks of its node.
func (s *soak) needs() []h.PodOption {
	return s.some(odds{12, port}, odds{12, noisy}, odds{8, avoidsNoise}, odds{30, h.Tolerates(spot)}, odds{10, gated})
}

// shape gives a gang at most one rule of placement, and perhaps an unlike leader, a role for that, and a gated member. Each rule leaves
// room on the untainted nodes for a leader of 4 GPUs and four members of 2.
func (s *soak) shape(g *gang) *gang {
	const key = pgv1alpha1.PodGroupLabel
	name := g.group.Name
	rules := []h.PodOption{
		h.Near(rack, key, name), h.Near(v1.LabelTopologyZone, key, name), h.Apart(v1.LabelHostname, key, name),
		h.Spread(v1.LabelTopologyZone, key, name), port, noisy, avoidsNoise,
		h.Annotation(v1alpha1.AnnotationTopologyRequired, rack), h.Annotation(v1alpha1.AnnotationTopologyRequired, v1.LabelTopologyZone),
		h.Annotation(v1alpha1.AnnotationTopologySlice, rack+"=2"), waitsForARack,
	}
	shared := s.some(odds{75, rules[s.dice.IntN(len(rules))]}, odds{30, h.Tolerates(spot)})
	leader := h.Requests(v1.ResourceList{h.GPU: *resource.NewQuantity(1+s.dice.Int64N(gpusPerNode), resource.DecimalSI), v1.ResourceCPU: resource.MustParse("40")})
	own := map[int][]h.PodOption{0: s.some(odds{40, leader}), 1: s.some(odds{20, gated})}
	if s.chance(40) {
		shared, own[0] = append(shared, h.Annotation(v1alpha1.AnnotationMinPerRole, "leader=1")), append(own[0], h.Label(v1alpha1.LabelRole, "leader"))
	}
	eager := s.chance(50)
	for i, member := range g.members {
		member.options, member.eager = slices.Concat(member.options, shared, own[i], []h.PodOption{ranks(i)}), eager
	}
	return g
}
