package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
)

const levels, rankLabel = "topologyLevels: [zone, rack]", "batch.kubernetes.io/job-completion-index"

func requires(level string) option { return annotated("topology-required", level) }
func prefers(level string) option  { return annotated("topology-preferred", level) }
func sliced(value string) option   { return annotated("topology-slice", value) }
func ranked(n int) option          { return label(rankLabel, strconv.Itoa(n)) }

func rankOf(pod *v1.Pod) int {
	rank, _ := strconv.Atoi(pod.Labels[rankLabel])
	return rank
}

// inRanks counts the pods that it is applied to, from 0.
func inRanks() option {
	next := 0
	return func(pod *v1.Pod) {
		ranked(next)(pod)
		next++
	}
}

// newRacks has a rack for each word, with a node for each digit's GPUs. Racks are named a, b and so on, and a slash begins
// the next zone. The nodes are a0, a1 and so on.
func newRacks(t tester, args, layout string) *world {
	w, name := newWorld(t, "{"+levels+", "+args+"}"), 'a'
	for z, racks := range strings.Split(layout, "/") {
		for nodes := range strings.FieldsSeq(racks) {
			for i, gpus := range nodes {
				node := nodeOf(fmt.Sprint(string(name), i), int(gpus-'0'))
				node.Labels[zone], node.Labels[rack] = fmt.Sprint("z", z), string(name)
				w.SetNode(node)
			}
			name++
		}
	}
	return w
}

// inRacks fails unless the pods, in turn, are in the racks with these letters. A dash is a pod that waits.
func (w *world) inRacks(want string, uids ...types.UID) {
	w.t.Helper()
	w.run()
	var got string
	for _, uid := range uids {
		got += (w.Pod(uid).Spec.NodeName + "-")[:1]
	}
	if got != want {
		w.t.Fatalf("the pods are in %s, want %s:\n%s", got, want, w.describe())
	}
}

func (w *world) occupy(nodes string, options ...option) (uids []types.UID) {
	for node := range strings.FieldsSeq(nodes) {
		uids = append(uids, w.plain("other", 1, append(options, on(node))...)...)
	}
	return uids
}

func (w *world) relabel(node, key, value string) {
	edited := w.nodes[node].DeepCopy()
	if edited.Labels[key] = value; value == "" {
		delete(edited.Labels, key)
	}
	w.SetNode(edited)
}

func TestGangTakesTheTightestDomainThatFits(t *testing.T) {
	for name, c := range map[string]struct {
		layout    string
		minMember int
		options   []option
		want      string
	}{
		"the least room":                  {"1111 111 11 111", 3, []option{requires(rack)}, "bbb"},
		"the most spares first":           {"11 111 1", 2, []option{requires(rack)}, "bbb-"},
		"scattered room":                  {"11 11 11", 3, []option{requires(rack)}, "---"},
		"the roomiest, then the tightest": {"11 1111 111 1", 5, []option{requires(zone)}, "bbbbd"},
		"one node":                        {"22 41", 3, []option{requires(host)}, "bbb"},
		"a preference that can be met":    {"1 11 1", 2, []option{prefers(rack)}, "bb"},
		"the next wider level":            {"11 / 11 1 / 11", 3, []option{prefers(rack)}, "bbc"},
		"the zone with the fewest racks":  {"1 1 1 1 / 111 111", 4, []option{prefers(rack)}, "eeef"},
		"the whole cluster":               {"1 / 11 / 1", 3, []option{prefers(rack)}, "abb"},
		"no wider than required":          {"11 / 11", 3, []option{prefers(rack), requires(zone)}, "---"},
		"a short last slice":              {"11 11 11", 5, []option{sliced("rack=2")}, "aabbc"},
		"slices that share a rack":        {"1 11111", 4, []option{sliced("rack=2")}, "bbbb"},
		"no room for whole slices":        {"111 1 1", 4, []option{sliced("rack=2")}, "----"},
		"slices in one zone":              {"11 / 111 11", 4, []option{sliced("rack=2"), requires(zone)}, "bbcc"},
		"2 comes before 10":               {"1111 1111 1111", 12, []option{requires(zone)}, "aaaabbbbcccc"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newRacks(t, "", c.layout)
			w.group("g", c.minMember)
			// The ranks run against the names.
			uids := make([]types.UID, len(c.want))
			for i := range slices.Backward(uids) {
				uids[i] = w.members("g", 1, append(c.options, ranked(i))...)[0]
			}
			w.inRacks(c.want, uids...)
		})
	}
}

func TestEqualRackNamesInTwoZonesAreTwoRacks(t *testing.T) {
	w := newRacks(t, "", "1 / 1")
	w.relabel("b0", rack, "a")
	gang := w.gang("g", 2, requires(rack))
	w.says(gang[0], "1 of 2 fit in rack a of zone z0, short of nvidia.com/gpu")
	w.relabel("b0", zone, "z0")
	w.wait(time.Second)
	w.bound(2, gang...)
}

func TestNodeWithoutALabelTakesNoMemberThatRequiresIt(t *testing.T) {
	w := newWorld(t, "{"+levels+"}", 4)
	w.says(w.gang("rack", 2, requires(rack))[0], "0 of 2 fit in any rack, 1 node(s) had no label zone")
	w.bound(4, append(w.gang("node", 2, requires(host)), w.gang("preferred", 2, prefers(rack))...)...)
}

func TestUnlikeMembersShareARack(t *testing.T) {
	w := newRacks(t, "", "243")
	w.group("g", 5)
	leader, workers := w.members("g", 1, requires(rack)), w.members("g", 4, requires(rack), gpus(2))
	if w.bound(5, append(workers, leader...)...); w.Pod(leader[0]).Spec.NodeName != "a2" {
		t.Errorf("the leader is on %s", w.Pod(leader[0]).Spec.NodeName)
	}
}

func TestAnnotationsCoverTheirCarriersOrTheWholeGroup(t *testing.T) {
	w := newRacks(t, "", "1 11")
	w.group("g", 3)
	gang := append(w.members("g", 1), w.members("g", 2, requires(rack))...)
	w.inRacks("abb", gang...)

	w = newRacks(t, "", "1 11")
	w.SetGang(keyOfG, podgroup.Spec{MinMember: 3, Annotations: map[string]string{v1alpha1.AnnotationTopologyRequired: rack}})
	gang = append(w.members("g", 1), w.members("g", 2, requires("unheard of"))...)
	w.says(gang[0], "2 of 3 fit in rack b")
}

func TestUnreadableTopologyHoldsItsOwnGangUntilItIsCorrected(t *testing.T) {
	for want, option := range map[string]option{
		`topology-required is "row", and must be one of the levels zone, rack, kubernetes.io/hostname`: requires("row"),
		`is "rack" on one member and "zone" on another`:                                                requires(zone),
		`topology-preferred is "zone", and must not be wider`:                                          prefers(zone),
		`topology-slice is "zone=2", and must not be wider`:                                            sliced("zone=2"),
		`topology-slice is "rack=0", and must be LEVEL=N`:                                              sliced("rack=0"),
		`topology-wait-seconds is "5", and needs`:                                                      annotated("topology-wait-seconds", "5"),
		`topology-wait-seconds is "86401", and must be a whole number from 0 to 86400`:                 annotated("topology-wait-seconds", "86401"),
	} {
		w := newRacks(t, "", "111")
		w.group("g", 2)
		gang := w.members("g", 1, requires(rack), option)
		if strings.Contains(want, "another") {
			gang = append(gang, w.members("g", 1, requires(rack))...)
		} else {
			gang = append(gang, w.members("g", 1)...)
		}
		w.bound(1, w.gang("other", 1, requires(rack))...)
		if w.says(gang[1], want); w.status("g").Reason != v1alpha1.ReasonInvalidPodGroup {
			t.Errorf("the reason is %s", w.status("g").Reason)
		}
		w.Edit(gang[0], func(pod *v1.Pod) { pod.Annotations = map[string]string{v1alpha1.AnnotationTopologyRequired: " rack "} })
		w.bound(2, gang...)
	}
}

func TestGangWaitsForItsPreferenceOnlyForItsTime(t *testing.T) {
	waits := []option{prefers(rack), annotated("topology-wait-seconds", "600"), priority(1)}
	w := newRacks(t, "reserveAfterSeconds: 1", "11 11")
	others := w.occupy("a0 b0")
	gang := w.gang("g", 2, waits...)
	w.wait(5 * time.Minute)
	w.Restart()
	w.wait(4 * time.Minute)
	if status := w.status("g"); status.Reason != v1alpha1.ReasonWaitingForTopology || len(status.Gang.Reserved) > 0 || !strings.Contains(status.Message, "1 of 2 fit in rack a") {
		t.Errorf("the record has %+v", status)
	}
	w.inRacks("ab--", append(others, gang...)...)
	w.wait(time.Minute)
	w.inRacks("ab", gang...)

	w.end(gang...)
	gang = w.gang("prompt", 2, waits...)
	w.bound(0, gang...)
	w.end(others[1])
	w.inRacks("bb", gang...)

	w.end(gang...)
	w.bound(3, w.gang("larger-than-any-rack", 3, waits...)...)
}

func TestReplacementWaitsForItsDomainThroughARestart(t *testing.T) {
	for _, c := range []struct {
		option option
		ranks  bool
	}{{requires(rack), false}, {sliced("rack=2"), true}, {sliced("rack=2"), false}} {
		w := newRacks(t, "", "11 111")
		member := func(rank int) []types.UID {
			if c.ranks {
				return w.members("g", 1, c.option, ranked(rank))
			}
			return w.members("g", 1, c.option)
		}
		w.group("g", 2)
		gang := append(member(0), member(1)...)
		w.inRacks("aa", gang...)
		w.Restart()
		node := w.Pod(gang[1]).Spec.NodeName
		w.Remove(gang[1])
		squatter, replacement := w.occupy(node), member(1)
		if w.inRacks("-", replacement...); !strings.Contains(w.describe(), "domain, rack a of zone z0") {
			t.Errorf("nothing names the rack:\n%s", w.describe())
		}
		w.end(squatter...)
		w.inRacks("a", replacement...)

		w.Remove(gang[0])
		w.Remove(replacement[0])
		w.occupy("a0")
		w.inRacks("bb", append(member(0), member(1)...)...)
	}
}

func TestLaterMembersGoAsNearAsTheyCan(t *testing.T) {
	w := newRacks(t, "", "1 / 11 11 1")
	others := w.occupy("d0")
	gang := w.gang("g", 4, prefers(rack), inRanks())
	w.inRacks("bbcc", gang...)
	w.end(others...)
	w.Remove(gang[0])
	w.Remove(gang[3])
	w.inRacks("c", w.members("g", 1, prefers(rack), ranked(3))...)
	w.inRacks("bda", w.members("g", 3, prefers(rack))...)
}

func TestGangThatRelabellingSplitsFollowsMostOfItsMembers(t *testing.T) {
	w := newRacks(t, "", "111 11111")
	gang := w.gang("g", 3, requires(rack))
	w.inRacks("aaa", gang...)
	w.relabel("a0", rack, "b")
	w.inRacks("aaa-", append(gang, w.members("g", 1, requires(rack))...)...)
	w.relabel("a1", rack, "b")
	// The world's own steps would hold the split against the scheduler.
	if err := w.Run(time.Minute); err != nil {
		t.Fatal(err)
	}
	w.bound(4, uidsOf(w.where("g", isAlive))...)
}

func uidsOf(pods []*v1.Pod) (uids []types.UID) {
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	return uids
}

func TestPreemptionEvictsInOneDomain(t *testing.T) {
	for _, c := range []struct {
		layout, low string
		size        int
		option      option
		left        int
		want        string
	}{
		{"11 11", "a0 b0", 2, requires(rack), 1, "aa"},
		{"111 111", "a0 a1 b0", 3, requires(rack), 2, "bbb"},
		{"11 11 11", "a0 b0 b1 c0", 4, sliced("rack=2"), 2, "aacc"},
		{"11 11", "a0 b0", 2, prefers(rack), 2, "ab"},
	} {
		w := newRacks(t, "", c.layout)
		w.occupy(c.low)
		gang := w.gang("g", c.size, c.option, priority(1), inRanks())
		w.wait(time.Minute)
		if w.inRacks(c.want, gang...); len(w.where("", isAlive)) != c.size+c.left {
			t.Errorf("%+v: too many or too few were evicted:\n%s", c, w.describe())
		}
	}
}

func TestSpareOfARunningGangPreemptsOnlyInItsDomain(t *testing.T) {
	w := newRacks(t, "", "11 1")
	dear, cheap := w.occupy("a0", priority(1)), w.occupy("b0")
	w.inRacks("a", w.gang("g", 1, requires(rack), priority(2))...)
	spare := w.members("g", 1, requires(rack), priority(2))
	w.wait(time.Minute)
	if w.inRacks("ab", append(spare, cheap...)...); w.Pod(dear[0]) != nil {
		t.Error("the pod in the gang's rack is still there")
	}
}

func TestHoldAndItsEstimateLieInOneDomain(t *testing.T) {
	w := newRacks(t, "reserveAfterSeconds: 1", "11 11")
	for node, seconds := range map[string]string{"a0": "100", "a1": "900", "b0": "200", "b1": "500"} {
		w.ready(w.occupy(node, expected(seconds), grace(0))...)
	}
	w.gang("g", 2, requires(rack))
	w.gang("larger-than-any-rack", 3, requires(rack), priority(0))
	w.wait(time.Minute)
	status := w.status("g")
	if room := status.Gang.Reserved; len(room) != 1 || !slices.Equal(room[0].Nodes, []string{"b0", "b1"}) || status.EstimatedStartTime.Sub(Epoch).Round(10*time.Second) != 500*time.Second {
		t.Errorf("%+v is held until %v", room, status.EstimatedStartTime)
	}
	if status := w.status("larger-than-any-rack"); status.Gang.ReservedUntil != nil {
		t.Errorf("a gang that fits no rack has %+v", status.Gang)
	}
}

func TestDriverTakesARackThatHasItsMinResources(t *testing.T) {
	w := newRacks(t, "", "11 111 11")
	w.SetGang(keyOfG, podgroup.Spec{
		MinMember: 1, MinResources: v1.ResourceList{gpu: resource.MustParse("3")}, Annotations: map[string]string{v1alpha1.AnnotationTopologyRequired: rack},
	})
	w.inRacks("b", w.members("g", 1)...)
	w.bound(4, w.plain("other", 6)...)
	w.inRacks("bb", w.members("g", 2)...)
}

func TestScatteredRoomCostsAWaitingGangNoCycle(t *testing.T) {
	for _, option := range []option{requires(rack), sliced("rack=4")} {
		w := newRacks(t, "reserveAfterSeconds: 0", "1111 1111 1111")
		others := w.occupy("a0 a1 a2 b0 b1 c0 c1 c2 a3 b2 b3 c3")
		gang := w.gang("g", 4, option, inRanks())
		w.wait(time.Minute)
		before := w.Cycles
		for _, uid := range others[:8] {
			w.end(uid)
			w.wait(10 * time.Minute)
		}
		if w.Cycles != before {
			t.Errorf("scattered room cost %d cycles", w.Cycles-before)
		}
		if w.Pod(gang[0]).Annotations[v1alpha1.AnnotationTopologyRequired] != "" {
			w.says(gang[0], "3 of 4 fit in rack a")
		}
		w.end(others[8])
		w.inRacks("aaaa", gang...)
	}
}

func TestUnrankedSpareBeginsASliceOfItsOwn(t *testing.T) {
	w := newRacks(t, "", "11 11")
	w.inRacks("aa", w.gang("g", 2, sliced("rack=2"))...)
	w.inRacks("bb", w.members("g", 2, sliced("rack=2"))...)
}

func TestMaxPicksTheMembersOfASlicedGangByRank(t *testing.T) {
	w := newRacks(t, "", "11")
	w.quota(w.namespace, "{max: {gpu: 2}}")
	w.group("g", 2)
	members := w.members("g", 3, sliced(host+"=2"), inRanks())
	w.bound(0, members...)
	w.quota(w.namespace, "{max: {gpu: 3}}")
	w.wait(5 * time.Second)
	w.bound(2, members...)
}

func TestMembersThatAreLostTogetherComeBackWhereAllOfThemFit(t *testing.T) {
	for name, option := range map[string]option{"a slice": sliced("rack=3"), "all that require a rack": requires(rack)} {
		for _, oneByOne := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", oneByOne), func(t *testing.T) {
				w := newRacks(t, "", "111 11 111 111")
				blockers := w.occupy("c0 c1 c2 d0 d1 d2")
				w.group("g", 4)
				w.members("g", 1, gpus(0), cpus(1))
				workers := w.members("g", 3, option, inRanks())
				w.inRacks("aaa", workers...)
				for _, uid := range workers {
					w.Remove(uid)
				}
				w.occupy("a0 a1")
				ranks := inRanks()
				if oneByOne {
					w.end(blockers[3:]...)
					for range 3 {
						w.inRacks("d", w.members("g", 1, option, ranks)...)
					}
					return
				}
				workers = w.members("g", 3, option, ranks)
				w.inRacks("---", workers...)
				w.end(blockers[:3]...)
				w.inRacks("ccc", workers...)
			})
		}
	}
}

func TestReplacementsOfOneSlicePreemptInOneDomain(t *testing.T) {
	w := newRacks(t, "", "11 11")
	w.group("g", 3)
	w.members("g", 1, gpus(0), cpus(1), priority(1))
	slice := w.members("g", 2, sliced("rack=2"), priority(1), inRanks())
	w.bound(2, slice...)
	w.Remove(slice[0])
	w.Remove(slice[1])
	low := w.occupy("a0 b0 a1 b1", grace(20))
	slice = w.members("g", 2, sliced("rack=2"), priority(1), inRanks())
	w.wait(time.Minute)
	w.bound(2, slice...)
	w.bound(2, low...)
}

func TestGangThatWaitsForItsPreferenceEvictsNoMoreThanItWouldWithout(t *testing.T) {
	for layout, left := range map[string]int{"11 11": 2, "11 11 1": 4} {
		w := newRacks(t, "reserveAfterSeconds: 0", layout)
		others := w.occupy("a0 a1 b0 b1")
		gang := w.gang("g", 2, prefers(rack), annotated("topology-wait-seconds", "600"), priority(1))
		w.wait(9 * time.Minute)
		w.bound(left, others...)
		w.wait(2 * time.Minute)
		w.bound(2, gang...)
	}
}

func TestNodeThatJoinsADomainWakesASpare(t *testing.T) {
	w := newRacks(t, "", "1 1")
	w.inRacks("a", w.gang("g", 1, requires(rack))...)
	spare := w.members("g", 1, requires(rack))
	w.bound(0, spare...)
	w.relabel("b0", rack, "a")
	w.bound(1, spare...)
}

func TestDriverIsWokenByRoomOnNodesThatItCannotUse(t *testing.T) {
	w := newRacks(t, "reserveAfterSeconds: 0", "011 011")
	for _, name := range []string{"a1", "a2", "b1", "b2"} {
		node := w.nodes[name].DeepCopy()
		taint(node)
		w.SetNode(node)
	}
	others := w.occupy("a1 b1")
	w.SetGang(keyOfG, podgroup.Spec{MinMember: 1, MinResources: v1.ResourceList{gpu: resource.MustParse("2")}})
	driver := w.members("g", 1, requires(rack), gpus(0), cpus(1))
	w.says(driver[0], "minResources asks for 2, and 1 is free in rack a")
	w.end(others[1])
	w.wait(5 * time.Second)
	w.inRacks("b", driver...)
}

func TestGangIsWokenWhenAPodThatRepelsItsLeaderLeavesTheRack(t *testing.T) {
	w := newRacks(t, "reserveAfterSeconds: 0", "0211")
	repelling := w.occupy("a0", gpus(0), awayFrom("leader", rack))
	w.group("g", 3)
	// Beside the workers, the leader's only node is refused for its GPUs, and no more for the repelling pod.
	gang := append(w.members("g", 1, requires(rack), role("leader"), gpus(2)), w.members("g", 2, requires(rack))...)
	w.bound(0, gang...)
	w.end(repelling...)
	w.wait(longestPause)
	w.inRacks("aaa", gang...)
}

func TestNominationFromBeforeAGangStartedAgainFixesNoDomain(t *testing.T) {
	w := newRacks(t, "reserveAfterSeconds: 300", "12 2")
	together := []option{requires(rack), priority(1)}
	w.occupy("a1", gpus(2), grace(600))
	peer := w.occupy("b0", gpus(2), priority(1))
	first := w.gang("g", 1, append(together, grace(600))...)
	w.bound(1, first...)
	w.limit(1)
	w.bound(0, w.members("g", 1, append(together, gpus(2), limited)...)...)

	// The spare has no further cycle, in which it would give its nomination up.
	w.edit("g", pausing(true))
	w.run()
	w.limit(0)
	w.edit("g", resuming)
	w.end(peer...)
	w.bound(1, w.members("g", 1, together...)...)
	w.bound(1, w.members("g", 1, together...)...)
}
