package harness

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// RankLabel is the one of the labels for ranks that the checker knows.
const RankLabel = "batch.kubernetes.io/job-completion-index"

// together checks that no member is bound outside the domain that the live members of its Job fix, for the gang or for its
// slice. It knows the annotations on pods, and levels whose values are not repeated.
type together struct {
	*world
	// found holds each case under the member that was there first. One that turns out to have been evicted fixed nothing.
	found map[types.UID]string
}

func (t *together) pod(e Event) {
	pod, g := e.Pod(), t.gangOf(e.Pod())
	if Condition(pod, v1.DisruptionTarget).Reason != "" {
		delete(t.found, pod.UID)
	}
	if g == nil || !e.IsBinding() || !isMusters(pod) {
		return
	}
	for _, other := range g.alive {
		if level := levelApart(pod, other, t.nodes[pod.Spec.NodeName], t.nodes[other.Spec.NodeName]); level != "" && Condition(other, v1.DisruptionTarget).Reason == "" {
			t.found[other.UID] = fmt.Sprintf("topology: %s was bound to %s, in another %s than %s", pod.Name, pod.Spec.NodeName, level, other.Name)
		}
	}
}

func (t *together) violations(time.Time) (found []string) {
	for _, text := range t.found {
		found = append(found, text)
	}
	return found
}

// levelApart is the level at which two pods must be in one domain and are not, or empty. A node that is gone is in any.
func levelApart(a, b *v1.Pod, aNode, bNode *v1.Node) string {
	if aNode == nil || bNode == nil || groupOf(a) != groupOf(b) || ownerOf(a) != ownerOf(b) {
		return ""
	}
	both := func(key string) string { return min(a.Annotations[key], b.Annotations[key]) }
	if level := both(v1alpha1.AnnotationTopologyRequired); aNode.Labels[level] != bNode.Labels[level] {
		return level
	}
	level, text, _ := strings.Cut(both(v1alpha1.AnnotationTopologySlice), "=")
	if aNode.Labels[level] != bNode.Labels[level] && number(a.Labels[RankLabel])/number(text) == number(b.Labels[RankLabel])/number(text) {
		return level
	}
	return ""
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

// minimumsOf reads a pod's own min-per-role.
func minimumsOf(pod *v1.Pod) map[string]int {
	minimums := map[string]int{}
	for entry := range strings.SplitSeq(pod.Annotations[v1alpha1.AnnotationMinPerRole], ",") {
		if name, n, found := strings.Cut(entry, "="); found {
			minimums[name] = number(n)
		}
	}
	return minimums
}

func roleOf(pod *v1.Pod) string { return pod.Labels[v1alpha1.LabelRole] }
