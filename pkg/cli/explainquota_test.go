package cli

import (
	"fmt"
	"slices"
	"testing"
	"time"

	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

func TestExplainKnowsQuotas(t *testing.T) {
	// In each story, the team ours has a min of 8 and a max of 16, and the last pod is the one that is asked about.
	stories := []struct {
		title string
		tell  func(c *sharedCluster)
	}{
		{"a gang that max holds", func(c *sharedCluster) {
			c.runs("ours", "small", 2, 0)
			c.runs("ours", "large", 8, 1)
			c.gangWaits("ours", "train", 2, reason.OverQuota("team", gpu, "8", "16", false), 4, 4, 4)
		}},
		{"max is used by a server", func(c *sharedCluster) {
			for node, name := range []string{"server-a", "server-b"} {
				c.runs("ours", name, 8, node).OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
			}
			c.waits("ours", "train", 1, reason.OverQuota("team", gpu, "1", "16", false))
		}},
		{"a gang that is larger than max", func(c *sharedCluster) {
			c.runs("ours", "small", 2, 0)
			c.gangWaits("ours", "train", 3, reason.OverQuota("team", gpu, "24", "16", true), 8, 8, 8)
		}},
		{"a quota that makes no sense", func(c *sharedCluster) {
			c.quota("broken", "team", "min: {GPU: 9}, max: {GPU: 8}")
			c.waits("broken", "train", 1, reason.InvalidQuota("team", gpu, "the min of nvidia.com/gpu is 9, which is above its max of 8"))
		}},
		{"a borrower, beside a team within its min", func(c *sharedCluster) {
			c.quota("theirs", "team", "min: {GPU: 8}")
			c.runs("theirs", "owner", 8, 0)
			c.runs("ours", "first", 8, 1).Spec.Priority = new(int32(1_000_000_000))
			c.waits("ours", "train", 8, noRoom)
		}},
		{"a borrower, beside another", func(c *sharedCluster) {
			c.quota("theirs", "team", "min: {GPU: 0}")
			c.runs("theirs", "borrower", 8, 0)
			c.runs("ours", "first", 8, 1)
			c.waits("ours", "train", 8, noRoom)
		}},
		{"an owner, beside a borrower", func(c *sharedCluster) {
			c.quota("theirs", "team", "min: {GPU: 8}")
			c.runs("theirs", "first", 8, 0)
			c.runs("theirs", "second", 8, 1)
			c.waits("ours", "train", 8, noRoom)
		}},
		{"an owner that may not preempt", func(c *sharedCluster) {
			c.quota("theirs", "team", "min: {GPU: 8}")
			c.runs("theirs", "first", 8, 0)
			c.runs("theirs", "second", 8, 1)
			c.waits("ours", "train", 8, noRoom).Spec.PreemptionPolicy = new(v1.PreemptNever)
		}},
		{"an owner, beside a borrower that is spread over the nodes", func(c *sharedCluster) {
			c.quota("theirs", "team", "min: {GPU: 10}")
			for i, name := range []string{"a", "b", "c", "d"} {
				c.runs("theirs", name, 3, i%2)
			}
			c.waits("ours", "train", 8, noRoom)
		}},
		{"a further member of an owner's gang", func(c *sharedCluster) {
			c.quota("theirs", "team", "min: {GPU: 0}")
			c.runs("theirs", "first", 8, 0)
			c.runs("theirs", "second", 4, 1)
			c.runs("ours", "begun", 4, 1).Labels = map[string]string{pgv1alpha1.PodGroupLabel: "train"}
			c.gangWaits("ours", "train", 1, noRoom, 4)
		}},
		{"an owner that borrows memory, beside a gang of a team that owns some", func(c *sharedCluster) {
			c.quota("mixed", "team", "min: {GPU: 8}, max: {memory: 1Ti}")
			c.quota("theirs", "team", "min: {GPU: 8, memory: 1Gi}")
			for node, name := range []string{"first", "second"} {
				c.runs("theirs", name, 8, node).Labels = map[string]string{pgv1alpha1.PodGroupLabel: "tune"}
			}
			c.waits("mixed", "train", 8, noRoom).Spec.Containers[0].Resources.Requests[v1.ResourceMemory] = resource.MustParse("1Mi")
		}},
		{"an owner, beside pods that are never reclaimed", func(c *sharedCluster) {
			c.quota("theirs", "team", "min: {GPU: 0}")
			c.runs("theirs", "foreign", 8, 0).Spec.SchedulerName = "default-scheduler"
			c.runs("default", "stray", 8, 1)
			c.waits("ours", "train", 8, noRoom)
		}},
	}
	golden(t, "explain-quota.txt", func(out *env) error {
		for _, story := range stories {
			c := newSharedCluster(t, 2)
			c.quota("ours", "team", "min: {GPU: 8}, max: {GPU: 16}")
			story.tell(c)
			e, pod := c.env(), c.unbound[len(c.unbound)-1]
			s := &target{name: namesOf(pod)[0], namespace: pod.Namespace, teams: c.teams(e)}
			s.neighbours = matching(slices.Concat(c.bound, c.unbound), func(other *v1.Pod) bool { return other.Namespace == pod.Namespace })
			s.record = recordOf(namespaced{s.namespace, s.name}, c.records)
			wait := toldWithFacts(pod, s.record)
			x := &explanation{Namespace: s.namespace, Kind: s.Kind, Name: s.Name, State: "Waiting", Reason: wait.Reason, Message: wait.Message}
			if err := e.offerRemedies(x, s, pod, wait); err != nil {
				return err
			}
			fmt.Fprintln(out.out, "#", story.title)
			out.printExplanation(x)
		}
		return nil
	}, "")
}

func TestNoPriorityPassesRoomThatIsHeldUnderAQuota(t *testing.T) {
	c := newSharedCluster(t, 1)
	c.quota("owner", "team", "min: {GPU: 8}")
	c.gangWaits("owner", "within", 1, noRoom, 8)
	c.gangWaits("owner", "above", 2, noRoom, 8, 8)
	for _, record := range c.records {
		record.Status.Gang.ReservedUntil = new(metav1.NewMicroTime(c.clock.Add(8 * time.Hour)))
	}
	c.gangWaits("owner", "preemptor", 2, noRoom, 8, 8)
	pod, e := c.waits("free", "late", 1, noRoom), c.env()
	s := &target{teams: c.teams(e)}
	s.queue = e.queueOf(c.records, c.unbound, nil, s.teams)
	for holder, want := range map[string]bool{"owner/within": true, "owner/above": false, "owner/preemptor": true} {
		if got := s.outranked(pod, reason.Lacking(nil, []string{holder})); got != want {
			t.Errorf("outranked by %s: %t", holder, got)
		}
	}
}
