package placement

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/version"
	componentversion "k8s.io/component-base/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// shape is a set of pods that every Filter treats alike.
type shape struct {
	signature [sha256.Size]byte
	// set is the index of the PodSet, and pods are in order of name, or with a topology of position.
	set      int
	pods     []*v1.Pod
	requests capacity.Resources
	// devices and volumes are the first pod's, and nil if it has no claims. inline lists its other volumes that not
	// every node can give.
	devices *devices.Demand
	volumes *volumes.Demand
	inline  []v1.VolumeSource
	// reach lists, in order, the nodes that may reach its bound volumes. It is nil if any may.
	reach []int
	// unchanged holds what the Filters have said of nodes that a trial had not changed.
	unchanged map[int]*fwk.Status
	// cover is what the topology asks of the pods, and groups are those that they must be in. slices is one of them, or nil.
	cover  topology.Cover
	groups groupSets
	slices *groupSet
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
	Claims               *volumes.Demand               `json:",omitempty"`
	Devices              *devices.Demand               `json:",omitempty"`
	Features             []string                      `json:",omitempty"`
	Preemption           *v1.PreemptionPolicy          `json:",omitempty"`
	// Backfills is set when it may use reserved capacity that its siblings may not.
	Backfills bool           `json:",omitempty"`
	Cover     topology.Cover `json:",omitzero"`
}

func (t traits) signature() ([sha256.Size]byte, error) {
	encoded, err := json.Marshal(t)
	return sha256.Sum256(encoded), err
}

// shapesOf groups the pods of a PodSet by their traits.
func (p *problem) shapesOf(set int, watched sets.Set[string]) ([]*shape, error) {
	bySignature := map[[sha256.Size]byte]*shape{}
	var shapes []*shape
	for _, pod := range slices.SortedFunc(slices.Values(p.PodSets[set].Pods), func(a, b *v1.Pod) int { return cmp.Compare(a.Name, b.Name) }) {
		t := p.traitsOf(pod, watched)
		signature, err := t.signature()
		if err != nil {
			return nil, fmt.Errorf("encoding the shape of pod %s: %w", pod.Name, err)
		}
		if bySignature[signature] == nil {
			bySignature[signature] = &shape{signature: signature, set: set, cover: t.Cover, requests: t.Requests, devices: t.Devices, volumes: t.Claims, inline: t.Volumes, unchanged: map[int]*fwk.Status{}}
			shapes = append(shapes, bySignature[signature])
		}
		bySignature[signature].pods = append(bySignature[signature].pods, pod)
	}
	slices.SortFunc(shapes, func(a, b *shape) int { return bytes.Compare(a.signature[:], b.signature[:]) })
	return shapes, nil
}

func (p *problem) traitsOf(pod *v1.Pod, watched sets.Set[string]) traits {
	spec := &pod.Spec
	t := traits{
		Scheduler: spec.SchedulerName, Priority: spec.Priority, Preemption: spec.PreemptionPolicy,
		Requests: capacity.Requests(pod), NodeSelector: spec.NodeSelector, Affinity: spec.Affinity,
		Tolerations: spec.Tolerations, Spread: spec.TopologySpreadConstraints,
		Devices: p.demands.devices[pod.UID], Claims: p.demands.volumes[pod.UID], Features: featuresOf(pod),
		Labels: map[string]string{}, Backfills: p.Backfill.Has(pod.UID), Cover: p.Topology.Covers(pod),
	}
	if t.Devices != nil {
		t.Requests.Add(t.Devices.Requests())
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
		if source := spec.Volumes[i].VolumeSource; !fitsAnywhere(&source) && volumes.ClaimName(pod, &spec.Volumes[i]) == "" {
			t.Volumes = append(t.Volumes, source)
		}
	}
	if len(watched)+len(t.Spread)+len(t.Volumes)+len(spec.ResourceClaims) > 0 || t.Affinity != nil || t.Claims != nil {
		t.Namespace = pod.Namespace
	}
	return t
}

var kubernetesVersion = version.MustParse(componentversion.Get().String())

// featuresOf lists what a node must declare to run the pod. An error fails the pod's PreFilter.
func featuresOf(pod *v1.Pod) []string {
	required, _ := nodedeclaredfeatures.DefaultFramework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: &pod.Spec}, kubernetesVersion)
	if required.IsEmpty() {
		return nil
	}
	features, _ := nodedeclaredfeatures.DefaultFramework.Unmap(required)
	return features
}

func fitsAnywhere(v *v1.VolumeSource) bool {
	return v.EmptyDir != nil || v.Projected != nil || v.Secret != nil || v.ConfigMap != nil || v.DownwardAPI != nil ||
		v.HostPath != nil || v.Image != nil
}

// watchedLabels are the label keys that a required term or a spread constraint looks at. The others, such as a pod's
// index, must not give every member a shape of its own. repelling lists the nodes whose pods have required anti-affinity.
func watchedLabels(pods []*v1.Pod, repelling []fwk.NodeInfo, reserved capacity.Reservations) sets.Set[string] {
	keys := sets.New[string]()
	add := func(pod *v1.Pod, follows bool) {
		for _, selector := range selectorsOf(pod, follows) {
			keys.Insert("") // even a term that names no label looks at the namespace
			if selector != nil {
				keys.Insert(slices.Collect(maps.Keys(selector.MatchLabels))...)
				for _, r := range selector.MatchExpressions {
					keys.Insert(r.Key)
				}
			}
		}
	}
	for _, node := range repelling {
		for _, info := range node.GetPodsWithRequiredAntiAffinity() {
			add(info.GetPod(), false)
		}
	}
	for _, node := range reserved {
		for _, member := range node.Members {
			add(member.Pod, true)
		}
	}
	for _, pod := range pods {
		add(pod, true)
		for _, c := range hardSpread(pod) {
			keys.Insert(c.MatchLabelKeys...)
		}
	}
	return keys
}

// selectorsOf lists those of a pod's required anti-affinity, and with follows those of its affinity and spread too.
func selectorsOf(pod *v1.Pod, follows bool) (selectors []*metav1.LabelSelector) {
	terms := fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity)
	if follows {
		terms = slices.Concat(terms, fwk.GetPodAffinityTerms(pod.Spec.Affinity))
		for _, c := range hardSpread(pod) {
			selectors = append(selectors, c.LabelSelector)
		}
	}
	for _, term := range terms {
		selectors = append(selectors, term.LabelSelector)
	}
	return selectors
}

func hardSpread(pod *v1.Pod) []v1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c v1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != v1.DoNotSchedule
	})
}

// PrefersNeighbours reports whether the pod's scores depend on where its siblings go.
func PrefersNeighbours(pod *v1.Pod) bool {
	a := pod.Spec.Affinity
	return len(pod.Spec.TopologySpreadConstraints) > 0 || a != nil &&
		(a.PodAffinity != nil && len(a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
			a.PodAntiAffinity != nil && len(a.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0)
}
