package topology

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

func meta(t *testing.T, name, text string) metav1.ObjectMeta {
	set, err := labels.ConvertSelectorToLabelsMap(text)
	if err != nil {
		t.Fatal(err)
	}
	return metav1.ObjectMeta{Name: name, Labels: set}
}

func TestMembersGoBySeriesRankAndName(t *testing.T) {
	const index, job = "batch.kubernetes.io/job-completion-index=", "jobset.sigs.k8s.io/job-global-index="
	var want []*v1.Pod
	for _, pod := range [][2]string{
		{"z", index + "2"}, {"y", index + "9,leaderworkerset.sigs.k8s.io/worker-index=3"}, {"x", "apps.kubernetes.io/pod-index=10"},
		{"a", index + "many"}, {"b", ""}, {"w", job + "2," + index + "1"}, {"v", job + "10," + index + "0"},
		{"u", "ray.io/group=gpu,ray.io/worker-group-replica-index=0,ray.io/replica-host-index=1"},
		{"t", "ray.io/group=gpu,ray.io/worker-group-replica-index=1,ray.io/replica-host-index=0"},
		{"s", "training.kubeflow.org/replica-type=master,training.kubeflow.org/replica-index=5"},
		{"r", "training.kubeflow.org/replica-type=worker,training.kubeflow.org/replica-index=0"},
	} {
		want = append(want, &v1.Pod{ObjectMeta: meta(t, pod[0], pod[1])})
	}
	reversed := slices.Clone(want)
	slices.Reverse(reversed)
	for i, pod := range Sorted(reversed) {
		if pod != want[i] {
			t.Errorf("at %d is %s, want %s", i, pod.Name, want[i].Name)
		}
	}
}

func TestTreeMatchesOnlyNodesInTheSameDomains(t *testing.T) {
	levels := NewLevels([]string{"block", "rack"})
	variants := []string{"", "block=a", "block=b", "block=a,rack=r", "block=a,rack=s", "block=b,rack=r"}
	for _, before := range variants {
		tree := NewTree(levels, []*v1.Node{{ObjectMeta: meta(t, "n", before)}})
		for _, after := range variants {
			if got := tree.Matches(levels, []*v1.Node{{ObjectMeta: meta(t, "n", after)}}); got != (before == after) {
				t.Errorf("from %q to %q: got %t", before, after, got)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("block", "rack", "rack=2", "60")
	f.Fuzz(func(t *testing.T, required, preferred, slice, wait string) {
		c, err := NewLevels([]string{"block", "rack"}).Read(map[string]string{
			v1alpha1.AnnotationTopologyRequired: required, v1alpha1.AnnotationTopologyPreferred: preferred,
			v1alpha1.AnnotationTopologySlice: slice, v1alpha1.AnnotationTopologyWaitSeconds: wait,
		})
		if err == nil && (c.Required < 1 || c.Preferred < c.Required || c.Slice.Depth < c.Required || c.Slice.Size < 1 || c.Wait < 0) {
			t.Errorf("got %+v", c)
		}
	})
}
