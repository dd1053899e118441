package harness

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HostPort has the pod take a port of its node.
func HostPort(port int32) PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.Containers[0].Ports = append(pod.Spec.Containers[0].Ports, v1.ContainerPort{ContainerPort: port, HostPort: port})
	}
}

// Near requires the pod to share a domain of the topology with the pods that have a label.
func Near(topology, key, value string) PodOption {
	return func(pod *v1.Pod) {
		affinityOf(pod).PodAffinity = &v1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(topology, key, value)}
	}
}

// Apart requires the pod to share no domain of the topology with a pod that has a label.
func Apart(topology, key, value string) PodOption {
	return func(pod *v1.Pod) {
		affinityOf(pod).PodAntiAffinity = &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(topology, key, value)}
	}
}

// Spread requires the pods that have a label to be spread over the topology, with a skew of at most 1.
func Spread(topology, key, value string) PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, v1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: topology, WhenUnsatisfiable: v1.DoNotSchedule, LabelSelector: labelled(key, value),
		})
	}
}

// Selects keeps the pod to the nodes that have a label.
func Selects(key, value string) PodOption {
	return func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{key: value} }
}

// Tolerates lets the pod onto nodes that have a taint.
func Tolerates(taint string) PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, v1.Toleration{Key: taint, Operator: v1.TolerationOpExists})
	}
}

func affinityOf(pod *v1.Pod) *v1.Affinity {
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &v1.Affinity{}
	}
	return pod.Spec.Affinity
}

func terms(topology, key, value string) []v1.PodAffinityTerm {
	return []v1.PodAffinityTerm{{TopologyKey: topology, LabelSelector: labelled(key, value)}}
}

func labelled(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}
