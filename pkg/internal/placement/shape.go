package placement

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// shape is a set of pods that every Filter treats alike.
type shape struct {
	signature [sha256.Size]byte
	// set is the index of the PodSet, and pods are in order of name.
	set      int
	pods     []*v1.Pod
	requests capacity.Resources
}

// traits is all that a Filter can see of a pod.
type traits struct {
	Namespace, Scheduler string
	Priority             *int32
	Requests             capacity.Resources
	Labels               map[string]string             `json:",omitempty"`
	NodeSelector         map[string]string             `json:",omitempty"`
	Affinity             *v1.Affinity                  `json:",omitempty"`
	Tolerations          []v1.Toleration               `json:",omitempty"`
	Spread               []v1.TopologySpreadConstraint `json:",omitempty"`
	Ports                []v1.ContainerPort            `json:",omitempty"`
	Volumes              []v1.VolumeSource             `json:",omitempty"`
	Claims               []v1.PodResourceClaim         `json:",omitempty"`
	Preemption           *v1.PreemptionPolicy          `json:",omitempty"`
	// Name is set when the pod has claims of its own.
	Name string `json:",omitempty"`
}

// shapesOf groups the pods of a PodSet by their traits.
func shapesOf(pods []*v1.Pod, set int, watched sets.Set[string]) ([]*shape, error) {
	bySignature := map[[sha256.Size]byte]*shape{}
	var shapes []*shape
	for _, pod := range slices.SortedFunc(slices.Values(pods), func(a, b *v1.Pod) int { return cmp.Compare(a.Name, b.Name) }) {
		t := traitsOf(pod, watched)
		encoded, err := json.Marshal(t)
		if err != nil {
			return nil, fmt.Errorf("encoding the shape of pod %s: %w", pod.Name, err)
		}
		signature := sha256.Sum256(encoded)
		if bySignature[signature] == nil {
			bySignature[signature] = &shape{signature: signature, set: set, requests: t.Requests}
			shapes = append(shapes, bySignature[signature])
		}
		bySignature[signature].pods = append(bySignature[signature].pods, pod)
	}
	slices.SortFunc(shapes, func(a, b *shape) int { return bytes.Compare(a.signature[:], b.signature[:]) })
	return shapes, nil
}

func traitsOf(pod *v1.Pod, watched sets.Set[string]) traits {
	spec := &pod.Spec
	t := traits{
		Scheduler: spec.SchedulerName, Priority: spec.Priority, Preemption: spec.PreemptionPolicy,
		Requests: capacity.Requests(pod), NodeSelector: spec.NodeSelector, Affinity: spec.Affinity,
		Tolerations: spec.Tolerations, Spread: spec.TopologySpreadConstraints, Claims: spec.ResourceClaims,
		Labels: map[string]string{},
	}
	for key, value := range pod.Labels {
		if watched.Has(key) {
			t.Labels[key] = value
		}
	}
	for _, containers := range [][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if port.HostPort > 0 {
					t.Ports = append(t.Ports, port)
				}
			}
		}
	}
	for i := range spec.Volumes {
		if source := spec.Volumes[i].VolumeSource; !fitsAnywhere(&source) {
			t.Volumes = append(t.Volumes, source)
		}
	}
	if len(t.Claims) > 0 || slices.ContainsFunc(t.Volumes, func(v v1.VolumeSource) bool { return v.Ephemeral != nil }) {
		t.Name = pod.Name
	}
	if len(watched)+len(t.Spread)+len(t.Volumes)+len(t.Claims) > 0 || t.Affinity != nil {
		t.Namespace = pod.Namespace
	}
	return t
}

func fitsAnywhere(v *v1.VolumeSource) bool {
	return v.EmptyDir != nil || v.Projected != nil || v.Secret != nil || v.ConfigMap != nil || v.DownwardAPI != nil ||
		v.HostPath != nil || v.Image != nil
}

// watchedLabels are the label keys that a required anti-affinity looks at. The others, such as a pod's index,
// must not give every member a shape of its own. repelling lists the nodes whose pods have such a term.
func watchedLabels(pods []*v1.Pod, repelling []fwk.NodeInfo) sets.Set[string] {
	keys := sets.New[string]()
	add := func(selector labels.Selector) {
		keys.Insert("") // even a term that names no label looks at the namespace
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			keys.Insert(r.Key())
		}
	}
	for _, node := range repelling {
		for _, info := range node.GetPodsWithRequiredAntiAffinity() {
			for _, term := range info.GetRequiredAntiAffinityTerms() {
				add(term.Selector)
			}
		}
	}
	for _, pod := range pods {
		// A term that does not parse fails the pod's own PreFilter.
		terms, _ := fwk.GetAffinityTerms(pod, fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity))
		for _, term := range terms {
			add(term.Selector)
		}
	}
	return keys
}

// prefersNeighbours reports whether the pod's scores depend on where its siblings go.
func prefersNeighbours(pod *v1.Pod) bool {
	a := pod.Spec.Affinity
	return len(pod.Spec.TopologySpreadConstraints) > 0 || a != nil &&
		(a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
			a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0)
}
