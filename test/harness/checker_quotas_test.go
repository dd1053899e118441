package harness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// teams is a stream on a node of 4 GPUs, whose events have revisions. A name's first letter is its namespace.
type teams struct{ *stream }

func newTeams() teams {
	s := teams{newStream()}
	s.world.node(Node("node", 4), false, s.now)
	return s
}

func (s teams) revise(object metav1.Object) { object.SetResourceVersion(fmt.Sprint(s.now.Unix() + 2)) }

func (s teams) add(name string, priority int32, options ...PodOption) {
	s.create(name, priority, append(options, func(pod *v1.Pod) { pod.Namespace = name[:1]; s.revise(pod) })...)
}

func (s teams) change(option PodOption, names ...string) {
	s.edit(func(pod *v1.Pod) { option(pod); s.revise(pod) }, names...)
}

// run creates pods, and has Muster bind each.
func (s teams) run(names string, priority int32, options ...PodOption) {
	for name := range strings.FieldsSeq(names) {
		s.add(name, priority, options...)
		s.change(bind, name)
	}
}

func (s teams) group(name string, minMember int) PodOption {
	s.podGroup(PodGroup(name[:1], name, minMember), false, s.now)
	return In(name)
}

func (s teams) write(quota *pgv1alpha1.ElasticQuota) *pgv1alpha1.ElasticQuota {
	s.revise(quota)
	s.now, quota.UID = s.now.Add(2*time.Second), types.UID(quota.Name)
	s.world.quota(quota.DeepCopy(), false, s.now)
	return quota
}

// enforce writes a quota, and then its status.
func (s teams) enforce(quota *pgv1alpha1.ElasticQuota) {
	s.write(quota).Status.Used = quota.Spec.Max
	s.write(quota)
}

func (s teams) quota(namespace string, least, most int) {
	s.enforce(ElasticQuota(namespace, GPU, least, most))
}

func (s teams) take(message string, victims ...string) {
	s.change(say(v1.DisruptionTarget, v1.PodReasonPreemptionByScheduler, message), victims...)
}

func reclaimedFor(claimant string) string {
	return "preempted to make room for " + claimant + ", " + reclaims
}

func preemptedFor(preemptor string) string {
	return "preempted to make room for " + preemptor + ", which has a higher priority"
}

const (
	aboveMax     = "P7: binding a2 took namespace a to 2 nvidia.com/gpu, above its max of 1"
	notBorrowed  = "was reclaimed, though it had borrowed nothing"
	belowMin     = "was preempted, which took its team below its min"
	notWithinMin = "was reclaimed for work that is not within its min"
)

// quotaStories end in their violation if broken is true, and else in none.
var quotaStories = map[string]struct {
	want  string
	story func(s teams, broken bool)
}{
	"a pod counts until it has ended": {aboveMax, func(s teams, broken bool) {
		s.quota("a", 0, 1)
		s.run("a1", 0)
		s.change(func(pod *v1.Pod) {
			pod.DeletionTimestamp, pod.Status.Phase = &metav1.Time{}, pick(broken, v1.PodRunning, v1.PodFailed)
		}, "a1")
		s.run("a2", 0)
	}},
	"another scheduler's pod counts, and is not held": {aboveMax, func(s teams, broken bool) {
		s.quota("a", 0, 1)
		s.run("a1", 0, Scheduler(pick(broken, "other", "muster")))
		s.run("a2", 0, Scheduler(pick(broken, "muster", "other")))
	}},
	"another scheduler's pod counts once Muster must have heard of it": {aboveMax, func(s teams, broken bool) {
		s.quota("a", 0, 1)
		s.add("a2", 0)
		s.run("a1", 0, Scheduler("other"))
		s.now = s.now.Add(pick(broken, time.Minute, 0))
		s.change(bind, "a2")
	}},
	"a lowered max holds from when the status is written": {aboveMax, func(s teams, broken bool) {
		s.quota("a", 0, 2)
		s.run("a1", 0)
		if lowered := s.write(ElasticQuota("a", GPU, 0, 1)); broken {
			s.enforce(lowered)
		}
		s.run("a2", 0)
	}},
	"a lowered max holds after the lag": {aboveMax, func(s teams, broken bool) {
		s.quota("a", 0, 2)
		s.run("a1", 0)
		s.write(ElasticQuota("a", GPU, 0, 1))
		s.now = s.now.Add(pick(broken, time.Minute, 0))
		s.run("a2", 0)
	}},
	"a max that is raised afterwards is too late": {aboveMax, func(s teams, broken bool) {
		s.quota("a", 0, pick(broken, 1, 2))
		s.run("a1 a2", 0)
		s.quota("a", 0, pick(broken, 2, 1))
	}},
	"the older of two quotas applies": {aboveMax, func(s teams, broken bool) {
		s.quota("a", 0, pick(broken, 1, 2))
		newer := ElasticQuota("a", GPU, 0, pick(broken, 2, 1))
		newer.Name, newer.CreationTimestamp = "newer", metav1.NewTime(s.now)
		s.enforce(newer)
		s.run("a1 a2", 0)
	}},
	"a claim counts once": {"P7: binding a2 took namespace a to 4 deviceclass", func(s teams, broken bool) {
		s.world.quotas.claims = versions[*resourceapi.ResourceClaim]{}
		s.world.quotas.claims.add(ResourceClaim("a", "one", "class", 2), false)
		s.world.quotas.claims.add(ResourceClaim("a", "two", "class", 2), false)
		s.enforce(ElasticQuota("a", v1.ResourceName(resourceapi.ResourceDeviceClassPrefix+"class"), 0, 3))
		s.run("a1", 0, Claims("one"))
		s.run("a2", 0, Claims(pick(broken, "two", "one")))
	}},
	"a reclaim stops at min": {notBorrowed, func(s teams, broken bool) {
		s.quota("a", pick(broken, 3, 2), 4)
		s.quota("b", 2, 4)
		s.run("a1 a2 a3 a4", 9)
		s.add("b1", 0, GPUs(2))
		s.take(reclaimedFor("pod b/b1"), "a4", "a3")
	}},
	"an earlier claimant's victim counts as gone": {notBorrowed, func(s teams, broken bool) {
		s.quota("a", pick(broken, 3, 2), 4)
		s.quota("b", 2, 4)
		s.run("a1 a2 a3 a4", 9)
		s.add("b1", 0)
		s.take(reclaimedFor("pod b/b1"), "a4")
		s.add("b2", 0)
		s.take(reclaimedFor("pod b/b2"), "a3")
	}},
	"the last victim may be told first": {notBorrowed, func(s teams, broken bool) {
		s.quota("a", pick(broken, 3, 2), 4)
		s.quota("b", 3, 4)
		s.run("a1 a2", 9)
		s.run("a3", 9, GPUs(2))
		s.add("b1", 0, GPUs(3))
		s.take(reclaimedFor("pod b/b1"), "a3", "a2")
	}},
	"a gang goes whole, and its spares one by one": {notBorrowed, func(s teams, broken bool) {
		s.quota("a", 3, 4)
		s.quota("b", 2, 4)
		s.run("a1 a2", 9, s.group("ag", 1))
		s.run("a3 a4", 9, In("ag"))
		s.add("b1", 0, GPUs(2))
		s.take(reclaimedFor("pod b/b1"), []string{"a4", "a3", "a2", "a1"}[:pick(broken, 2, 4)]...)
	}},
	"a gang goes whole without the pods that outlived an earlier PodGroup": {notBorrowed, func(s teams, broken bool) {
		s.quota("a", 3, 4)
		s.quota("b", 2, 4)
		s.run("a1 a2", 9, s.group("ag", 1))
		if !broken {
			s.podGroup(PodGroup("a", "ag", 1), true, s.now)
		}
		s.run("a3 a4", 9, s.group("ag", 1))
		s.add("b1", 0, GPUs(2))
		s.take(reclaimedFor("pod b/b1"), "a3", "a4")
	}},
	"a namespace without a quota is not reclaimed from": {notBorrowed, func(s teams, broken bool) {
		s.quota(pick(broken, "c", "a"), 0, 4)
		s.quota("b", 2, 4)
		s.run("a1", 9, GPUs(4))
		s.add("b1", 0)
		s.take(reclaimedFor("pod b/b1"), "a1")
	}},
	"another scheduler's pod is not reclaimed": {notBorrowed, func(s teams, broken bool) {
		s.quota("a", 0, 4)
		s.quota("b", 2, 4)
		s.run("a1", 9, GPUs(4), Scheduler(pick(broken, "other", "muster")))
		s.add("b1", 0)
		s.take(reclaimedFor("pod b/b1"), "a1")
	}},
	"a claimant's whole quorum is within min, beside its team's use": {notWithinMin, func(s teams, broken bool) {
		s.quota("a", 0, 4)
		s.quota("b", pick(broken, 2, 3), 4)
		s.run("a1", 9, GPUs(3))
		s.run("b1", 0)
		s.add("b2", 0, s.group("bg", 2))
		s.add("b3", 0, In("bg"))
		s.take(reclaimedFor("gang b/bg"), "a1")
	}},
	"priority stops at min": {belowMin, func(s teams, broken bool) {
		s.quota("a", pick(broken, 3, 2), 4)
		s.run("a1 a2 a3 a4", 0)
		s.add("b1", 9, GPUs(2))
		s.take(preemptedFor("pod b/b1"), "a4", "a3")
	}},
	"a victim that a stopped leader has only marked counts towards min": {belowMin, func(s teams, broken bool) {
		s.quota("a", 1, 4)
		s.run("a1 a2", 0)
		s.add("b1", 9)
		s.take(preemptedFor("pod b/b1"), "a2")
		if !broken {
			s.LeaderStopped(s.now.Add(time.Second))
		}
		s.add("b2", 9)
		s.take(preemptedFor("pod b/b2"), "a1")
	}},
	"a victim that a stopped leader has deleted does not": {belowMin, func(s teams, broken bool) {
		s.quota("a", pick(broken, 1, 0), 4)
		s.run("a1 a2", 0)
		s.add("b1", 9)
		s.take(preemptedFor("pod b/b1"), "a2")
		s.change(func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }, "a2")
		s.LeaderStopped(s.now.Add(time.Second))
		s.add("b2", 9)
		s.take(preemptedFor("pod b/b2"), "a1")
	}},
	"a marked victim that the next leader takes for another preemptor is gone": {belowMin, func(s teams, broken bool) {
		s.quota("a", pick(broken, 1, 0), 4)
		s.run("a1 a2", 0)
		s.add("b1", 9)
		s.take(preemptedFor("pod b/b1"), "a2")
		s.LeaderStopped(s.now.Add(time.Second))
		s.add("b2", 9)
		s.take(preemptedFor("pod b/b2"), "a2")
		s.add("b3", 9)
		s.take(preemptedFor("pod b/b3"), "a1")
	}},
	"a marked victim that the next leader takes for the same preemptor is gone": {belowMin, func(s teams, broken bool) {
		s.quota("a", 1, 4)
		s.run("a1 a2", 0)
		s.add("b1", 9, GPUs(2))
		s.take(preemptedFor("pod b/b1"), "a2")
		s.LeaderStopped(s.now.Add(time.Second))
		s.add("a3", 0)
		s.take(preemptedFor("pod b/b1"), "a1")
		if broken {
			s.change(func(pod *v1.Pod) { pod.DeletionTimestamp = &metav1.Time{} }, "a2")
		}
	}},
	"a marked gang is gone, since the next leader resumes its eviction": {belowMin, func(s teams, broken bool) {
		s.quota("a", pick(broken, 1, 0), 4)
		s.add("a1", 0, s.group("ag", 2))
		s.run("a2", 0, In("ag"))
		s.change(bind, "a1")
		s.run("a3", 0)
		s.add("b1", 9)
		s.take(preemptedFor("pod b/b1"), "a1", "a2")
		s.LeaderStopped(s.now.Add(time.Second))
		s.add("b2", 9)
		s.take(preemptedFor("pod b/b2"), "a3")
	}},
	"priority takes no gang whole below min": {belowMin, func(s teams, broken bool) {
		s.quota("a", pick(broken, 1, 0), 4)
		s.add("a1", 0, s.group("ag", 2), GPUs(2))
		s.run("a2", 0, In("ag"), GPUs(2))
		s.change(bind, "a1")
		s.add("b1", 9)
		s.take(preemptedFor("pod b/b1"), "a1", "a2")
	}},
	"min does not protect from the system classes": {belowMin, func(s teams, broken bool) {
		s.quota("a", 4, 4)
		s.run("a1", 0, GPUs(4))
		s.add("b1", pick[int32](broken, 9, systemPriority))
		s.take(preemptedFor("pod b/b1"), "a1")
	}},
	"min does not protect from the team itself, whoever words the message": {belowMin, func(s teams, broken bool) {
		s.quota("a", 4, 4)
		s.run("a1", 0, GPUs(4))
		s.add(pick(broken, "b1", "a2"), 9)
		s.take("muster: preempting to accommodate a higher priority pod", "a1")
	}},
	"only a reclaim takes a higher priority": {"P6: a1 was preempted for nothing that could fit", func(s teams, broken bool) {
		s.quota("a", 0, 4)
		s.quota("b", 1, 4)
		s.run("a1", 9, GPUs(4))
		s.add("b1", 1)
		s.take(pick(broken, preemptedFor("pod b/b1"), reclaimedFor("pod b/b1")), "a1")
	}},
	"a claimant fits once the borrowers have gone": {"P6: a1 was preempted for nothing that could fit", func(s teams, broken bool) {
		s.quota("a", 0, 4)
		s.quota("b", 4, 4)
		s.run("a1 c1", 9)
		s.add("b1", 0, GPUs(pick(broken, 4, 3)))
		s.take(reclaimedFor("pod b/b1"), "a1")
	}},
	"a claimant is nominated while a borrower exits": {"P3: b1 is nominated", func(s teams, broken bool) {
		s.quota("a", 0, 4)
		s.quota("b", 1, 4)
		s.run("a1", 9, GPUs(4))
		s.add("b1", 0, s.group("bg", 1))
		s.take(reclaimedFor("gang b/bg"), "a1")
		if s.change(func(pod *v1.Pod) { pod.Status.NominatedNodeName = "node" }, "b1"); broken {
			s.set("a1", nil)
		}
	}},
	"room is held for the older gang, though its team borrows more": {"P5: newer pods took the room of gang a/ag", func(s teams, broken bool) {
		s.quota("a", 0, 8)
		s.run("a0", 0)
		s.add("a1", 0, s.group("ag", 1), GPUs(4))
		s.add("b1", 0, s.group("bg", 1), GPUs(4))
		if s.change(refuse, "a1", "b1"); broken {
			s.run("a2 a3", 0)
		}
	}},
	"a borrower's hold lets in only pods within min": {"P5: newer pods took the room of gang a/ag", func(s teams, broken bool) {
		s.quota("b", pick(broken, 0, 2), 4)
		s.add("a1", 0, s.group("ag", 1), GPUs(4))
		s.change(refuse, "a1")
		s.run("b1", 0)
		s.set("b1", nil)
		s.run("b2", 0)
	}},
	"a gang above its max holds no room, whatever it last said": {"P5: newer pods took the room of gang a/ag", func(s teams, broken bool) {
		s.quota("a", 0, pick(broken, 5, 4))
		s.run("a0", 0)
		s.add("a1", 0, s.group("ag", 1), GPUs(4))
		s.change(refuse, "a1")
		s.run("b1 b2", 0)
	}},
}

func TestCheckerTellsABrokenQuotaFromAKeptOne(t *testing.T) {
	for name, c := range quotaStories {
		for _, broken := range []bool{true, false} {
			s := newTeams()
			c.story(s, broken)
			got := strings.Join(s.violations(s.now.Add(time.Minute)), "; ")
			if broken && !strings.Contains(got, c.want) || !broken && got != "" {
				t.Errorf("%s, broken: %t: got %q", name, broken, got)
			}
		}
	}
}
