package topology

import (
	"cmp"
	"maps"
	"math"
	"strconv"

	v1 "k8s.io/api/core/v1"
)

var rankLabels = []string{
	"leaderworkerset.sigs.k8s.io/worker-index", "training.kubeflow.org/replica-index", "ray.io/replica-host-index",
	"batch.kubernetes.io/job-completion-index", "apps.kubernetes.io/pod-index",
}

// unranked comes after any number.
const unranked = math.MaxInt32

// series is what a rank counts within.
type series struct {
	name  string
	index int
}

// Position is a member's place among the others.
type Position struct {
	series series
	rank   int
	name   string
}

func number(text string) int {
	if n, err := strconv.ParseInt(text, 10, 32); err == nil && n >= 0 {
		return int(n)
	}
	return unranked
}

// PositionOf reads the labels that operators write.
func PositionOf(pod *v1.Pod) Position {
	p := Position{rank: unranked, name: pod.Name, series: series{
		name:  cmp.Or(pod.Labels["training.kubeflow.org/replica-type"], pod.Labels["ray.io/group"]),
		index: number(cmp.Or(pod.Labels["jobset.sigs.k8s.io/job-global-index"], pod.Labels["ray.io/worker-group-replica-index"], "0")),
	}}
	for _, key := range rankLabels {
		if text, found := pod.Labels[key]; found {
			p.rank = number(text)
			break
		}
	}
	return p
}

// Compare orders members by series, rank and name.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.series.name, other.series.name), cmp.Compare(p.series.index, other.series.index),
		cmp.Compare(p.rank, other.rank), cmp.Compare(p.name, other.name))
}

// Distance is by how many ranks two members are apart. It is larger than any such if their ranks do not compare.
func (p Position) Distance(other Position) int {
	if p.series != other.series || p.rank == unranked || other.rank == unranked {
		return unranked
	}
	return max(p.rank-other.rank, other.rank-p.rank)
}

// WithoutRank returns a pod's labels, less those that give it a rank.
func WithoutRank(pod *v1.Pod) map[string]string {
	labels := maps.Clone(pod.Labels)
	for _, key := range rankLabels {
		delete(labels, key)
	}
	return labels
}
