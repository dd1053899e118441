package sim

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// waitingGang is a way for a gang of some size to wait. given returns what its members have.
type waitingGang struct {
	name, says string
	given      func(w *world, size int) []option
}

func withQuorum(options ...option) func(*world, int) []option {
	return func(w *world, size int) []option {
		w.group("g", size)
		return options
	}
}

var waitingGangs = []waitingGang{
	{"for members", "members exist", func(w *world, size int) []option { return withQuorum()(w, 2*size) }},
	{"for members, under a limit", "members exist", func(w *world, size int) []option {
		w.limit(1)
		return withQuorum(limited)(w, 2*size)
	}},
	{"for a role", "the members have the roles worker", func(w *world, size int) []option {
		w.groupWithRoles(size, "launcher=1")
		return []option{as("worker")}
	}},
	{"for room", "8 of", withQuorum()},
	{"for room in a rack", "waits for room", withQuorum(requires(rack))},
	{"for room, with a launcher", "waits for room", func(w *world, size int) []option {
		w.groupWithRoles(size+1, fmt.Sprint("launcher=1,worker=", size))
		w.members("g", 1, as("launcher"), gpus(0))
		return []option{as("worker")}
	}},
	{"for room, with a shared volume", "8 of", func(w *world, size int) []option {
		c := w.withClaims()
		c.DeleteObject(deviceClass(driver, new(string(gpu))))
		c.SetObject(volumeClaim("data", "provisioned", v1.ReadWriteMany))
		c.provision("data", "", "")
		return withQuorum(mounts("data"))(w, size)
	}},
	{"for room, under a limit", "8 of", func(w *world, size int) []option {
		w.limit(10 * size)
		return withQuorum(limited)(w, size)
	}},
	{"for slots", "ConcurrencyLimit limit", func(w *world, size int) []option {
		w.limit(1)
		return withQuorum(limited)(w, size)
	}},
	{"for its quota", "waits for its quota", func(w *world, size int) []option {
		w.SetQuota(w.namespace, &elasticquota.Spec{Name: "q", Max: capacity.Resources{gpu: 1}})
		return withQuorum()(w, size)
	}},
}

const samples = 30

// allocated is the fewest bytes that one of many calls allocates. A map may grow in any, and the race detector drops
// what is put into a sync.Pool at random.
func allocated(do func()) float64 {
	fewest := math.Inf(1)
	for range samples {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		do()
		runtime.ReadMemStats(&after)
		fewest = min(fewest, float64(after.TotalAlloc-before.TotalAlloc))
	}
	return fewest
}

// indexed gives each member a label of its own, as an indexed Job does.
func (w *world) indexed() option { return func(pod *v1.Pod) { ranked(w.serial)(pod) } }

func TestMemberLikeTheOthersComesChangesAndGoesAtACostThatDoesNotGrowWithItsGang(t *testing.T) {
	for _, gang := range waitingGangs {
		t.Run(gang.name, func(t *testing.T) {
			bytesAt := func(size int) float64 {
				w := newWorld(t, "{reserveAfterSeconds: 0, "+levels+"}", 8)
				w.relabel("n0", zone, "z")
				w.relabel("n0", rack, "r")
				options := append(gang.given(w, size), w.indexed())
				first := w.members("g", size, options...)[0]
				w.wait(time.Minute)
				w.says(first, gang.says)
				plans, cycles, gate := w.Plans, w.Cycles, w.Admitter().Gate(w.key("g"))
				// The checks of the promises look at every pod.
				step := func() {
					for len(w.Pending()) > 0 {
						w.Do(w.Pending()[0])
					}
				}
				bytes := allocated(func() {
					uid := w.members("g", 1, options...)[0]
					step()
					w.Admitter().Why(uid)
					w.Edit(uid, label("edited", "true"))
					step()
					w.Remove(uid)
					step()
				})
				if w.Plans != plans || w.Cycles != cycles || w.Admitter().Gate(w.key("g")) != gate {
					t.Errorf("with %d members it takes %d plans and %d cycles, and the gate %v becomes %v", size, w.Plans-plans, w.Cycles-cycles, gate, w.Admitter().Gate(w.key("g")))
				}
				return bytes
			}
			if small, large := bytesAt(20), bytesAt(400); large > 1.1*small {
				t.Errorf("it allocates %v bytes with 20 members, and %v with 400", small, large)
			}
		})
	}
}

func TestFurtherMemberOfARunningGangCostsOneCycleAndNoPlan(t *testing.T) {
	// kube-scheduler matches the name of an extended resource against a regexp, with a pooled buffer of 36 KiB.
	noGPU := func(pod *v1.Pod) { pod.Spec.Containers[0].Resources = v1.ResourceRequirements{} }
	bytesAt := func(size int) float64 {
		w := newWorld(t, "{}", 0, 0, 0, 0)
		w.bound(size, w.gang("g", size, noGPU)...)
		plans, cycles := w.Plans, w.Cycles
		bytes := allocated(func() {
			for w.members("g", 1, noGPU); len(w.Pending()) > 0; {
				w.Do(w.Pending()[0])
			}
		})
		if w.Plans != plans || w.Cycles != cycles+samples {
			t.Errorf("%d members beside %d take %d plans and %d cycles", samples, size, w.Plans-plans, w.Cycles-cycles)
		}
		return bytes
	}
	if small, large := bytesAt(20), bytesAt(400); large > 1.1*small {
		t.Errorf("it allocates %v bytes with 20 members, and %v with 400", small, large)
	}
}

func TestMemberThatCanMakeItsGangFitStartsItAtOnce(t *testing.T) {
	const args = "{reserveAfterSeconds: 0}"
	t.Run("it is smaller", func(t *testing.T) {
		w := newWorld(t, args, 3)
		g := w.gang("g", 2, gpus(2))
		w.bound(0, append(g, w.members("g", 3, gpus(2))...)...)
		w.bound(1, w.members("g", 1, gpus(1))...)
	})
	t.Run("it is like those that are too few", func(t *testing.T) {
		w := newWorld(t, args, 3)
		g := w.gang("g", 3, gpus(3))
		w.bound(0, append(g, w.members("g", 2, gpus(1))...)...)
		w.bound(1, w.members("g", 1, gpus(1))...)
	})
	t.Run("it has the role that did not fit", func(t *testing.T) {
		w := newWorld(t, args, 3)
		w.groupWithRoles(2, "launcher=1,worker=1")
		w.bound(0, append(w.members("g", 1, as("launcher"), gpus(4)), w.members("g", 2, as("worker"))...)...)
		w.bound(1, w.members("g", 1, as("launcher"))...)
	})
	t.Run("it lacks the label that a running pod repels", func(t *testing.T) {
		w := newWorld(t, args, 2)
		w.bound(1, w.plain("other", 1, func(pod *v1.Pod) {
			pod.Spec.Affinity = &v1.Affinity{PodAntiAffinity: &v1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []v1.PodAffinityTerm{{
				TopologyKey: v1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{rankLabel: "0"}},
			}}}}
		})...)
		w.bound(0, w.gang("g", 1, ranked(0))...)
		w.bound(1, w.members("g", 1, ranked(1))...)
	})
	t.Run("it mounts another volume", func(t *testing.T) {
		c := newWorld(t, args, 2).withClaims()
		c.SetObject(volumeClaim("data", "provisioned", v1.ReadWriteMany))
		c.provision("data", "", "")
		c.bound(0, c.gang("g", 1, mounts("missing"))...)
		c.bound(1, c.members("g", 1, mounts("data"))...)
	})
	t.Run("it is edited to tolerate a taint", func(t *testing.T) {
		w := newWorld(t, args)
		node := nodeOf("tainted", 1)
		taint(node)
		w.SetNode(node)
		g := w.gang("g", 1)
		w.bound(0, g...)
		w.Edit(g[0], func(pod *v1.Pod) {
			pod.Spec.Tolerations, pod.Generation = []v1.Toleration{{Operator: v1.TolerationOpExists}}, pod.Generation+1
		})
		w.bound(1, g...)
	})
	t.Run("it ends in time to use held room", func(t *testing.T) {
		w, _, _ := heldWorld(t, "", expected("600"))
		w.bound(0, w.gang("g", 1)...)
		w.bound(1, w.members("g", 1, expected("10"))...)
	})
	t.Run("it ends in time to use room that was held after the gang's plan", func(t *testing.T) {
		w := newWorld(t, "{reserveAfterSeconds: 100}", 1, 1)
		running := w.plain("running", 2, expected("600"))
		w.bound(2, running...)
		w.gang("big", 2)
		w.wait(90 * time.Second)
		g := w.gang("g", 1)
		w.wait(15 * time.Second)
		w.end(running[0])
		w.bound(0, g...)
		w.bound(1, w.members("g", 1, expected("10"))...)
	})
}

func TestHeldRoomIsPlannedAnewWhenOneOfItsMembersGoes(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 30}", 2)
	running := w.plain("running", 1)
	w.bound(1, running...)
	g := w.gang("g", 2)
	w.wait(time.Minute)
	w.says(g[0], "is held for it")
	g = append(g, w.members("g", 1)...)
	w.run()
	plans := w.Plans
	w.Remove(g[0])
	if w.run(); w.Plans != plans+1 {
		t.Fatalf("it takes %d plans, want 1", w.Plans-plans)
	}
	w.end(running...)
	w.bound(2, g[1:]...)
}

func TestSurplusMemberTakesThePlaceOfOneThatWaitedForSlots(t *testing.T) {
	w := newWorld(t, "{}", 4)
	w.limit(2)
	running := w.plain("running", 1, limited)
	w.bound(1, running...)
	var g []types.UID
	for w.group("g", 2); len(g) < 4; w.bound(0, g...) {
		g = append(g, w.members("g", 1, limited)...)
	}
	w.Remove(g[3])
	w.Remove(g[0])
	w.end(running...)
	w.bound(2, g[1:3]...)
}

func TestMemberThatHasItsNodeIsNoLongerNominatedToIt(t *testing.T) {
	w := newWorld(t, "{}", 2)
	low := w.plain("low", 2, grace(600))
	w.bound(2, low...)
	w.group("g", 1)
	members := w.members("g", 2, priority(1))
	w.run()
	for _, uid := range low {
		w.Remove(uid)
	}
	for len(w.pending(Cycle)) > 0 {
		w.do(w.pending(Cycle)[0])
	}
	if placed := w.placed(); len(placed) != len(members) {
		t.Errorf("%d members have nodes before the first binding:\n%s", len(placed), w.describe())
	}
}
