package sim

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// oracle knows by exhaustive search whether pods fit. It shares no code with the planner or kube-scheduler's plugins,
// and knows the traits that the generators make.
type oracle struct {
	nodes  []*v1.Node
	placed []placedPod
	seen   sets.Set[string]
	// lacking is how many more of each role must be placed.
	lacking map[string]int
}

type placedPod struct {
	*v1.Pod
	node *v1.Node
}

// fits reports whether, in some order, need of the pods find a node beside the bound pods that stay.
func (w *world) fits(pods []*v1.Pod, need int, bound []*v1.Pod) bool {
	o := &oracle{seen: sets.New[string](), lacking: minimumsOf(pods[0])}
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		o.nodes = append(o.nodes, w.nodes[name])
	}
	for _, pod := range bound {
		o.placed = append(o.placed, placedPod{pod, w.nodes[pod.Spec.NodeName]})
	}
	// Members that differ only in name are one choice.
	var shapes [][]*v1.Pod
	for _, pod := range pods {
		i := slices.IndexFunc(shapes, func(shape []*v1.Pod) bool {
			return reflect.DeepEqual(shape[0].Spec, pod.Spec) && maps.Equal(shape[0].Labels, pod.Labels) && maps.Equal(shape[0].Annotations, pod.Annotations)
		})
		if i < 0 {
			i, shapes = len(shapes), append(shapes, nil)
		}
		shapes[i] = append(shapes[i], pod)
	}
	return o.search(shapes, make([]byte, len(shapes)*len(o.nodes)), need)
}

func (o *oracle) search(shapes [][]*v1.Pod, counts []byte, need int) bool {
	done := need <= 0 && !slices.ContainsFunc(slices.Collect(maps.Values(o.lacking)), func(n int) bool { return n > 0 })
	if done || o.seen.Has(string(counts)) {
		return done
	}
	o.seen.Insert(string(counts))
	for i, shape := range shapes {
		for j := 0; j < len(o.nodes) && len(shape) > 0; j++ {
			if !o.takes(o.nodes[j], shape[0]) {
				continue
			}
			o.placed, shapes[i] = append(o.placed, placedPod{shape[0], o.nodes[j]}), shape[1:]
			counts[i*len(o.nodes)+j]++
			o.lacking[shape[0].Labels[v1alpha1.LabelRole]]--
			if o.search(shapes, counts, need-1) {
				return true
			}
			counts[i*len(o.nodes)+j]--
			o.lacking[shape[0].Labels[v1alpha1.LabelRole]]++
			o.placed, shapes[i] = o.placed[:len(o.placed)-1], shape
		}
	}
	return false
}

func selects(selector *metav1.LabelSelector, pod *v1.Pod) bool {
	return selector.MatchLabels["role"] == pod.Labels["role"]
}

func amount(list v1.ResourceList, name v1.ResourceName) int64 { return list.Name(name, "").Value() }

// has and wants count GPUs however they are served and asked for.
func has(node *v1.Node, name v1.ResourceName) int64 {
	return max(amount(node.Status.Allocatable, name), amount(node.Status.Capacity, name))
}

func wants(pod *v1.Pod, name v1.ResourceName) int64 {
	resources := pod.Spec.Containers[0].Resources
	return max(amount(resources.Requests, name), amount(resources.Limits, name))
}

func (o *oracle) takes(node *v1.Node, pod *v1.Pod) bool {
	if len(node.Spec.Taints) > 0 && len(pod.Spec.Tolerations) == 0 {
		return false
	}
	for _, name := range []v1.ResourceName{gpu, v1.ResourceCPU} {
		asked, free := wants(pod, name), has(node, name)
		for _, other := range o.placed {
			if other.node == node {
				free -= wants(other.Pod, name)
			}
		}
		if asked > 0 && asked > free {
			return false
		}
	}
	return o.hasCompany(node, pod) && o.keepsSpread(node, pod) && !slices.ContainsFunc(o.placed, func(other placedPod) bool {
		samePort := other.node == node && len(other.Spec.Containers[0].Ports) > 0 && len(pod.Spec.Containers[0].Ports) > 0
		return samePort || strays(placedPod{pod, node}, other) != "" || repels(placedPod{pod, node}, other) || repels(other, placedPod{pod, node})
	})
}

func minimumsOf(pod *v1.Pod) map[string]int {
	minimums := map[string]int{}
	for entry := range strings.FieldsSeq(strings.ReplaceAll(pod.Annotations[v1alpha1.AnnotationMinPerRole], ",", " ")) {
		name, n, _ := strings.Cut(entry, "=")
		minimums[name], _ = strconv.Atoi(n)
	}
	return minimums
}

// strays names the level at which two members should be together and are not, or is empty.
func strays(a, b placedPod) string {
	if gangOf(a.Pod) != gangOf(b.Pod) || b.DeletionTimestamp != nil {
		return ""
	}
	apart := func(level string) bool {
		return level != "" && (a.node.Labels[zone] != b.node.Labels[zone] || a.node.Labels[level] != b.node.Labels[level])
	}
	both := func(key string) string { return min(a.Annotations[key], b.Annotations[key]) }
	if level := both(v1alpha1.AnnotationTopologyRequired); apart(level) {
		return level
	}
	level, text, _ := strings.Cut(both(v1alpha1.AnnotationTopologySlice), "=")
	size, _ := strconv.Atoi(text)
	if apart(level) && a.Labels[rankLabel] != "" && rankOf(a.Pod)/size == rankOf(b.Pod)/size {
		return level
	}
	return ""
}

func repels(a, b placedPod) bool {
	if a.Spec.Affinity == nil || a.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	term := a.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	return selects(term.LabelSelector, b.Pod) && a.node.Labels[term.TopologyKey] == b.node.Labels[term.TopologyKey]
}

// hasCompany lets the first pod that matches its own term go anywhere.
func (o *oracle) hasCompany(node *v1.Node, pod *v1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAffinity == nil {
		return true
	}
	term := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
	first := selects(term.LabelSelector, pod)
	for _, other := range o.placed {
		if selects(term.LabelSelector, other.Pod) && other.node.Labels[term.TopologyKey] == node.Labels[term.TopologyKey] {
			return true
		}
		first = first && !selects(term.LabelSelector, other.Pod)
	}
	return first
}

func (o *oracle) keepsSpread(node *v1.Node, pod *v1.Pod) bool {
	if len(pod.Spec.TopologySpreadConstraints) == 0 {
		return true
	}
	c, counts := pod.Spec.TopologySpreadConstraints[0], map[string]int{}
	for _, n := range o.nodes {
		counts[n.Labels[c.TopologyKey]] = 0
	}
	for _, other := range o.placed {
		if selects(c.LabelSelector, other.Pod) {
			counts[other.node.Labels[c.TopologyKey]]++
		}
	}
	skew := counts[node.Labels[c.TopologyKey]] - slices.Min(slices.Collect(maps.Values(counts)))
	if selects(c.LabelSelector, pod) {
		skew++
	}
	return skew <= int(c.MaxSkew)
}
