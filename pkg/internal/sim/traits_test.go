package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

const zone, rack, host = "zone", "rack", v1.LabelHostname

func cpus(n int) option { return asks(v1.ResourceCPU, n) }

func role(name string) option { return label("role", name) }

func hostPort(pod *v1.Pod) {
	pod.Spec.Containers[0].Ports = []v1.ContainerPort{{HostPort: 80, Protocol: v1.ProtocolTCP}}
}

func tolerant(pod *v1.Pod) { pod.Spec.Tolerations = []v1.Toleration{{Operator: v1.TolerationOpExists}} }

func foreign(pod *v1.Pod) { pod.Spec.SchedulerName = v1.DefaultSchedulerName }

func gated(pod *v1.Pod) { pod.Spec.SchedulingGates = []v1.PodSchedulingGate{{Name: "gate"}} }

func ownedBy(kind, name string) option {
	return func(pod *v1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
}

func hasRole(name string) *metav1.LabelSelector {
	return metav1.SetAsLabelSelector(labels.Set{"role": name})
}

func near(name, key string) option {
	return func(pod *v1.Pod) {
		pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &v1.Affinity{})
		pod.Spec.Affinity.PodAffinity = &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{TopologyKey: key, LabelSelector: hasRole(name)}}}
	}
}

func awayFrom(name, key string) option {
	return func(pod *v1.Pod) {
		pod.Spec.Affinity = cmp.Or(pod.Spec.Affinity, &v1.Affinity{})
		pod.Spec.Affinity.PodAntiAffinity = &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{TopologyKey: key, LabelSelector: hasRole(name)}}}
	}
}

func spread(name, key string) option {
	return func(pod *v1.Pod) {
		pod.Spec.TopologySpreadConstraints = []v1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: hasRole(name)}}
	}
}

// domain adds nodes with a label, and returns their names.
func (w *world) domain(key, value string, gpus ...int) (names []string) {
	for _, n := range gpus {
		node := nodeOf(fmt.Sprint("n", len(w.nodes)), n)
		node.Labels[key] = value
		w.SetNode(node)
		names = append(names, node.Name)
	}
	return names
}

func taint(node *v1.Node) {
	node.Spec.Taints = []v1.Taint{{Key: "k", Effect: v1.TaintEffectNoSchedule}}
}

// drawNodes adds up to six unlike nodes, in up to three racks and two zones.
func drawNodes(t *rapid.T, w *world) {
	for i := range rapid.IntRange(1, 6).Draw(t, "nodes") {
		node, at := nodeOf(fmt.Sprint("n", i), rapid.IntRange(1, 4).Draw(t, "gpus")), rapid.IntRange(0, 2).Draw(t, "rack")
		node.Status.Allocatable[v1.ResourceCPU] = *resource.NewQuantity(int64(rapid.IntRange(2, 6).Draw(t, "cpus")), resource.DecimalSI)
		node.Labels[rack], node.Labels[zone] = fmt.Sprint(at), fmt.Sprint(at/2)
		if sometimes(t, "tainted", 8) {
			taint(node)
		}
		w.SetNode(node)
	}
}

// drawClaims has some or all nodes serve their GPUs by DRA, in every other world. Pods ask for them by name or by claim.
func drawClaims(t *rapid.T, w *world) {
	if !rapid.Bool().Draw(t, "claims") {
		return
	}
	c := w.withClaims()
	c.byClaim, c.lag = rapid.Bool().Draw(t, "by claim"), time.Duration(rapid.IntRange(0, 2).Draw(t, "lag"))*time.Second
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		if c.byClaim || !sometimes(t, "device plugin", 4) {
			c.serveByDRA(w.nodes[name])
		}
	}
}

// drawSharing has the members of a gang share a device and a volume, and have volumes of their own. All nodes reach
// them, and none runs out.
func drawSharing(t *rapid.T, w *world, gang string) (options []option) {
	if w.controllers == nil {
		return nil
	}
	if sometimes(t, "shared device", 3) {
		w.controllers.addFabric(8)
		w.SetObject(resourceClaim(gang, wanting(fabric, 1)))
		options = append(options, uses(gang))
	}
	if sometimes(t, "shared volume", 3) {
		w.SetObject(volumeClaim(gang, "provisioned", v1.ReadWriteMany))
		options = append(options, mounts(gang))
	}
	if sometimes(t, "own volume", 4) {
		options = append(options, ownVolume("provisioned"))
	}
	return options
}

// sometimes is true once in n times, and shrinks to false.
func sometimes(t *rapid.T, what string, n int) bool {
	return rapid.SampledFrom(append(make([]bool, n-1), true)).Draw(t, what)
}

// drawTraits makes a pod of one of the roles, whose terms are about any of them.
func drawTraits(t *rapid.T, own string, roles []string, follows bool) []option {
	options := []option{role(own), gpus(rapid.IntRange(0, 2).Draw(t, "gpus")), cpus(rapid.IntRange(1, 2).Draw(t, "cpus"))}
	about := func(term func(name, key string) option) option {
		return term(rapid.SampledFrom(append([]string{own}, roles...)).Draw(t, "role"), rapid.SampledFrom([]string{host, rack, zone}).Draw(t, "key"))
	}
	if sometimes(t, "host port", 6) {
		options = append(options, hostPort)
	}
	if sometimes(t, "tolerant", 4) {
		options = append(options, tolerant)
	}
	if sometimes(t, "anti-affinity", 6) {
		options = append(options, about(awayFrom))
	}
	if follows && sometimes(t, "affinity", 3) {
		options = append(options, about(near))
	}
	if follows && sometimes(t, "spread", 4) {
		options = append(options, about(spread))
	}
	return options
}

// drawTopology is the annotations of a gang's members, of which half ask for something.
func drawTopology(t *rapid.T) (options []option) {
	if !rapid.Bool().Draw(t, "topology") {
		return nil
	}
	levels := []string{zone, rack, host}
	if i := rapid.IntRange(-1, 2).Draw(t, "required"); i >= 0 {
		options, levels = append(options, annotated("topology-required", levels[i])), levels[i:]
	}
	if sometimes(t, "preferred", 2) {
		options = append(options, annotated("topology-preferred", rapid.SampledFrom(levels).Draw(t, "level")))
	}
	if sometimes(t, "sliced", 2) {
		options = append(options, annotated("topology-slice", fmt.Sprint(rapid.SampledFrom(levels).Draw(t, "level"), "=", rapid.IntRange(1, 3).Draw(t, "size"))))
	}
	return options
}

// traitsOf describes a pod in short.
func traitsOf(pod *v1.Pod) string {
	asked := capacity.Requests(pod)
	text := fmt.Sprintf("%s priority=%d gpus=%d cpus=%d ports=%d tolerations=%d", pod.Labels["role"], corehelpers.PodPriority(pod), wants(pod, gpu), asked[v1.ResourceCPU]/1000,
		len(pod.Spec.Containers[0].Ports), len(pod.Spec.Tolerations))
	if n := len(pod.Spec.ResourceClaims) + len(pod.Spec.Volumes); n > 0 {
		text += fmt.Sprintf(" claims=%d volumes=%d", len(pod.Spec.ResourceClaims), len(pod.Spec.Volumes))
	}
	if asks := annotation.OfGang(pod.Annotations); asks != nil {
		text += fmt.Sprint(" ", pod.Labels[v1alpha1.LabelRole], " rank=", pod.Labels[rankLabel], " ", asks)
	}
	for _, term := range fwk.GetPodAffinityTerms(pod.Spec.Affinity) {
		text += fmt.Sprintf(" near=%s/%s", term.LabelSelector.MatchLabels["role"], term.TopologyKey)
	}
	for _, term := range fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity) {
		text += fmt.Sprintf(" away=%s/%s", term.LabelSelector.MatchLabels["role"], term.TopologyKey)
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		text += fmt.Sprintf(" spread=%s/%s", c.LabelSelector.MatchLabels["role"], c.TopologyKey)
	}
	return text
}
