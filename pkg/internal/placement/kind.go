package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// kinds numbers the nodes so that those of one kind are alike to the gang: they take the same shapes, have as much free
// as it could use, and are in the same domains with the same neighbours. A node that takes no shape has kind 0.
func (t *trial) kinds() []int {
	resources, keys, selectors := sets.New[v1.ResourceName](), t.topologyKeys(), t.selectors()
	// What a node has for volumes, chosen devices and the profile's own spread constraints is not known here.
	class := t.deviceClass()
	unique := len(t.demands.devices) > 0 && class == ""
	for _, p := range t.shapes {
		resources.Insert(slices.Collect(maps.Keys(p.requests))...)
		unique = unique || p.volumes != nil || len(p.inline) > 0 || slices.Contains(p.dependsOn, names.PodTopologySpread) && len(hardSpread(p.pod)) == 0
	}
	kinds, byTraits, sorted := make([]int, len(t.nodes)), map[string]int{}, sets.List(resources)
	for node := range t.nodes {
		if !slices.ContainsFunc(t.shapes, func(p *probe) bool { return p.capacity[node] > 0 }) {
			continue
		}
		traits := t.name(node)
		if !unique && (class == "" || t.devices.Countable(t.nodes[node].Node(), class)) {
			traits = t.amountsOf(node, sorted) + t.surroundingsOf(node, keys, selectors) + t.topology.traitsOf(node)
		}
		kinds[node] = cmp.Or(byTraits[traits], len(byTraits)+1)
		byTraits[traits] = kinds[node]
	}
	return kinds
}

func (t *trial) amountsOf(node int, resources []v1.ResourceName) string {
	var traits []byte
	for _, p := range t.shapes {
		traits = strconv.AppendBool(traits, p.capacity[node] > 0)
	}
	for _, name := range resources {
		var usable float64
		for _, p := range t.shapes {
			usable += float64(p.capacity[node]) * float64(p.requests[name])
		}
		traits = strconv.AppendFloat(append(traits, ' '), min(usable, float64(t.free(node, name))), 'g', -1, 64)
	}
	return string(traits)
}

// surroundingsOf describes a node's domains. Its host name is a domain of its own, in which only the pods count.
func (t *trial) surroundingsOf(node int, keys []string, selectors []labels.Selector) string {
	var traits []string
	for _, key := range keys {
		value, labelled := t.nodes[node].Node().Labels[key]
		if key == v1.LabelHostname && labelled {
			value = ""
			for _, pod := range t.view(node).GetPods() {
				for i, selector := range selectors {
					if selector.Matches(labels.Set(pod.GetPod().Labels)) {
						traits = append(traits, fmt.Sprint(i, pod.GetPod().Namespace, pod.GetPod().DeletionTimestamp != nil))
					}
				}
			}
		}
		traits = append(traits, fmt.Sprint(key, "=", value, labelled))
	}
	slices.Sort(traits)
	return strings.Join(traits, ";")
}

// topologyKeys lists those of the members' required terms and spread constraints.
func (t *trial) topologyKeys() []string {
	keys := sets.New[string]()
	for _, p := range t.shapes {
		for _, term := range slices.Concat(p.standIn.RequiredAffinityTerms, p.standIn.RequiredAntiAffinityTerms) {
			keys.Insert(term.TopologyKey)
		}
		for _, c := range hardSpread(p.pod) {
			keys.Insert(c.TopologyKey)
		}
	}
	return sets.List(keys)
}

// selectors picks the pods, of any namespace, that those terms and constraints may count.
func (t *trial) selectors() (selectors []labels.Selector) {
	for _, p := range t.shapes {
		for _, term := range p.standIn.RequiredAntiAffinityTerms {
			selectors = append(selectors, term.Selector)
		}
		selectors = append(selectors, p.followed()...)
	}
	return selectors
}

// followed picks the pods that a shape's required affinity and its spread constraints may count.
func (p *probe) followed() (selectors []labels.Selector) {
	for _, term := range p.standIn.RequiredAffinityTerms {
		selectors = append(selectors, term.Selector)
	}
	constraints := hardSpread(p.pod)
	for _, c := range constraints {
		if selector, err := metav1.LabelSelectorAsSelector(c.LabelSelector); err == nil {
			selectors = append(selectors, selector)
		}
	}
	if slices.Contains(p.dependsOn, names.PodTopologySpread) && len(constraints) == 0 {
		selectors = append(selectors, labels.Everything()) // the profile's constraints may count any
	}
	return selectors
}

func anyMatches(selectors []labels.Selector, pod *v1.Pod) bool {
	return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(labels.Set(pod.Labels)) })
}
