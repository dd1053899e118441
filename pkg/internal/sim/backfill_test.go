package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

func deadline(seconds int) option {
	return func(pod *v1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(seconds)) }
}

func expected(seconds string) option { return annotated("expected-seconds", seconds) }

// heldWorld has a pod on each of its nodes of one GPU but the last, and after 10 seconds holds two for the gang big.
func heldWorld(t tester, args string, running ...option) (w *world, pods, big []types.UID) {
	w = newWorld(t, "{reserveAfterSeconds: 10, "+args+"}", slices.Repeat([]int{1}, len(running)+1)...)
	for i, own := range running {
		pods = append(pods, w.plain("running", 1, own, on(fmt.Sprint("n", i)))...)
	}
	big = w.gang("big", 2)
	w.wait(10 * time.Second)
	return w, pods, big
}

// startsAt fails unless the record of the gang big has that estimate, in seconds since the Epoch. 0 stands for none.
func (w *world) startsAt(want int) {
	w.t.Helper()
	w.run()
	got := 0
	if at := w.status("big").EstimatedStartTime; at != nil {
		got = int(at.Sub(Epoch).Seconds())
	}
	if got != want {
		w.t.Fatalf("the estimate is %d s, want %d:\n%s", got, want, w.describe())
	}
}

func TestNothingIsBackfilledWhileTheStartIsUnknown(t *testing.T) {
	for name, c := range map[string]struct {
		args    string
		running option
	}{
		"no deadline":            {"", priority(0)},
		"Tekton's none":          {"", deadline(math.MaxInt32)},
		"an unreadable value":    {"", expected("soon")},
		"beyond the window":      {"backfillWindowSeconds: 100", deadline(111)},
		"backfill is turned off": {"backfillWindowSeconds: 0", deadline(100)},
	} {
		t.Run(name, func(t *testing.T) {
			w, _, _ := heldWorld(t, c.args, c.running)
			w.bound(0, w.plain("short", 1, deadline(10))...)
			w.startsAt(0)
		})
	}
}

func TestOnlyWhatEndsInTimeIsBackfilled(t *testing.T) {
	w, running, big := heldWorld(t, "", deadline(70))
	w.startsAt(70)
	w.bound(0, slices.Concat(w.plain("slow-exit", 1, deadline(40), grace(30)), w.plain("open", 1), w.plain("long", 1, expected("61")))...)
	short := w.plain("short", 1, deadline(59), grace(1))
	w.bound(1, short...)
	w.wait(time.Minute - time.Second)
	w.startsAt(70)
	w.end(running[0], short[0])
	w.bound(2, big...)
	w.startsAt(0)
}

func TestEachKindOfDeadlineGivesAnEstimate(t *testing.T) {
	w, running, _ := heldWorld(t, "", func(pod *v1.Pod) {
		for _, apply := range []option{ownedBy("Job", "j"), grace(5), label("tekton.dev/pipelineRun", "r"), label(pgv1alpha1.PodGroupLabel, "small"), foreign} {
			apply(pod)
		}
	})
	then := func(want int) {
		t.Helper()
		w.wait(2 * time.Second)
		w.startsAt(want)
	}
	job := podstate.Owner(w.Pod(running[0]))
	w.Admitter().Step(admission.JobDeadlineChanged{UID: job, Deadline: Epoch.Unix() + 900})
	then(905)
	w.Admitter().Step(admission.JobDeadlineChanged{UID: job, Deadline: Epoch.Unix() + 1000})
	then(1005)
	w.adopt(w.objectOf(`{kind: PipelineRun, metadata: {name: r}, spec: {timeouts: {pipeline: 800s}}, status: {startTime: "2026-01-01T00:00:00Z"}}`))
	then(805)
	w.SetGang(podgroup.Key{Name: "small"}, podgroup.Spec{MinMember: 1, Expected: 700 * time.Second})
	then(705)
	w.Edit(running[0], expected("750"))
	then(755)
	w.Edit(running[0], func(pod *v1.Pod) { pod.Status.StartTime = &metav1.Time{Time: Epoch.Add(15 * time.Second)} })
	then(770)
	// Tekton stops a task after two thirds of this.
	w.Edit(running[0], deadline(1122))
	then(753)
	w.Edit(running[0], deadline(1116))
	then(753)
	w.Delete(running[0])
	then(31)
}

func TestHoldGoesWhereTheGangStartsFirstAndFollowsItsNodes(t *testing.T) {
	w, _, big := heldWorld(t, "", priority(0), deadline(500), deadline(100))
	w.startsAt(100)
	medium := w.plain("medium", 1, deadline(200))
	w.bound(0, medium...)
	w.DeleteNode("n2")
	w.startsAt(500)
	w.bound(1, medium...)
	w.DeleteNode("n1")
	w.startsAt(0)
	w.DeleteNode("n0")
	w.run()
	if got := w.Admitter().Why(big[0]).Message; strings.Contains(got, "held") {
		t.Errorf("a gang that can never fit says %q", got)
	}
}

func TestOverrunEndsTheEstimateAndIsWarnedOfOnce(t *testing.T) {
	w, running, big := heldWorld(t, "reserveForSeconds: 100", expected("500"))
	w.wait(490 * time.Second)
	w.startsAt(0)
	short := w.plain("short", 1, deadline(1))
	w.SetNode(nodeOf("useless", 0))
	w.wait(99 * time.Second)
	w.warned(1, "Overrun")
	w.bound(0, short...)
	w.end(running...)
	w.bound(2, big...)
}

func TestPodThatLeavesALittleLateDoesNotMoveTheHold(t *testing.T) {
	for late, lent := range map[time.Duration]int{2 * time.Second: 0, 2 * time.Minute: 1} {
		w, running, big := heldWorld(t, "", deadline(100), deadline(5000))
		long := w.plain("long", 1, deadline(4000))
		w.wait(90*time.Second + late)
		w.bound(lent, long...)
		w.end(running[0])
		w.bound(2-2*lent, big...)
	}
}

func TestHoldIsCutBackWhenItsStartIsNoLongerKnown(t *testing.T) {
	w, running, _ := heldWorld(t, "reserveForSeconds: 100", expected("5000"))
	open := w.plain("open", 1)
	w.Edit(running[0], expected("200000"))
	w.wait(100 * time.Second)
	w.bound(0, open...)
	w.wait(time.Second)
	w.bound(1, open...)
}

func TestEstimateAppearsWhenItComesWithinTheWindow(t *testing.T) {
	w, _, _ := heldWorld(t, "backfillWindowSeconds: 100", deadline(300))
	w.wait(189 * time.Second)
	w.startsAt(0)
	w.wait(time.Second)
	w.startsAt(300)
}

func TestEndsOfWaitingGangsChangeAtTheCostOfThoseThatEnter(t *testing.T) {
	w, _, _ := heldWorld(t, "", deadline(1000))
	w.SetGang(podgroup.Key{Name: "doomed"}, podgroup.Spec{MinMember: 1, Expected: time.Hour})
	w.members("doomed", 1)
	for i := range 10 {
		w.gang(fmt.Sprint("behind", i), 2, deadline(10))
	}
	pod := w.gang("job", 1, ownedBy("Job", "j"))
	w.wait(time.Minute)
	w.DeleteGang(podgroup.Key{Name: "doomed"})
	before := w.Plans
	w.wait(5 * time.Second)
	w.bound(0, pod...)
	if plans := w.Plans - before; plans > 2 {
		t.Errorf("an end that lets nobody in cost %d plans", plans)
	}
	w.Admitter().Step(admission.JobDeadlineChanged{UID: podstate.Owner(w.Pod(pod[0])), Deadline: Epoch.Unix() + 900})
	w.bound(1, pod...)
}

func TestHoldWithAKnownStartOutlastsItsTermUpToTheWindow(t *testing.T) {
	w, running, _ := heldWorld(t, "reserveForSeconds: 100, backfillWindowSeconds: 1000", expected("900"))
	open := w.plain("open", 1)
	w.wait(800 * time.Second)
	w.Restart()
	w.Edit(running[0], expected("1700"))
	w.wait(299 * time.Second)
	w.bound(0, open...)
	w.wait(time.Second)
	w.bound(1, open...)
}

func TestStreamOfShortPodsNeverPutsTheStartOff(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 10}", 8, 8)
	// Each starts 2 seconds after its binding, and runs until its deadline.
	w.Watch(func(old, pod *v1.Pod) {
		if occupies(pod) && !occupies(old) && pod.Spec.ActiveDeadlineSeconds != nil {
			w.After(2*time.Second, func() { w.Edit(pod.UID, func(pod *v1.Pod) { pod.Status.StartTime = new(w.timestamp()) }) })
			w.After(time.Duration(2+*pod.Spec.ActiveDeadlineSeconds)*time.Second, func() { w.Remove(pod.UID) })
		}
	})
	w.plain("running", 1, deadline(98), on("n0"))
	big := w.gang("big", 2, gpus(8))
	for range 102 {
		w.plain("short", 1, deadline(5))
		w.wait(time.Second)
	}
	w.bound(2, big...)
	if waiting := len(w.where("", podstate.Waiting)); waiting > 10 {
		t.Errorf("%d short pods were kept out", waiting)
	}
}

func TestGangBackfillsOnlyWithTheMembersThatEndInTime(t *testing.T) {
	w, _, _ := heldWorld(t, "", deadline(100))
	w.group("mixed", 2)
	mixed := slices.Concat(w.members("mixed", 1, deadline(50)), w.members("mixed", 1, gpus(0), asks("example.com/fpga", 1)))
	long := w.gang("long", 1, deadline(95))
	w.bound(0, slices.Concat(mixed, long)...)
	node := nodeOf("fpga", 0)
	node.Status.Allocatable["example.com/fpga"] = resource.MustParse("1")
	w.SetNode(node)
	w.bound(2, mixed...)
	w.bound(0, long...)
	if w.status("mixed").BackfilledAt == nil {
		t.Error("the record does not say that the gang was backfilled")
	}
}

func TestLaterStartWakesTheGangsThatNowEndInTime(t *testing.T) {
	w, running, _ := heldWorld(t, "", expected("100"))
	long, medium := w.gang("long", 1, deadline(900)), w.gang("medium", 1, deadline(300))
	w.bound(0, slices.Concat(long, medium)...)
	w.Edit(running[0], expected("500"))
	w.wait(time.Second)
	w.bound(1, medium...)
}

func TestBackfilledRunDoesNotCountAsStarted(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 10}", 1, 1)
	w.plain("running", 1, deadline(100), on("n0"))
	w.gang("big", 2)
	w.wait(10 * time.Second)
	inRun := label(v1alpha1.LabelRun, "r")
	first := w.plain("r", 1, inRun, deadline(10))
	w.Refuse = func(work Work) bool {
		if record := w.records[subject.ID{Subject: v1alpha1.Subject{Kind: "Run", Name: "r"}}]; occupies(w.Pod(first[0])) && (record == nil || record.Status.BackfilledAt == nil) {
			t.Fatal("the pod was bound before its record said that it backfills")
		}
		return false
	}
	w.bound(1, first...)
	w.Remove(first[0])
	next := w.plain("r", 1, inRun)
	w.bound(0, next...)
	w.Restart()
	w.bound(0, next...)
	w.bound(1, w.plain("r", 1, inRun, deadline(10))...)
}

func TestUnreadableExpectedSecondsHoldsItsPod(t *testing.T) {
	w := newWorld(t, "{}", 1)
	pod := w.plain("p", 1, expected("0"))
	w.says(pod[0], `muster.dev/expected-seconds is "0"`)
	w.Edit(pod[0], expected(" 60 "))
	w.bound(1, pod...)
}

// With every deadline enforced and nothing that may pass the hold, the first estimate is kept.
func TestGangStartsByItsFirstEstimate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, "{reserveAfterSeconds: 5, reserveForSeconds: 10}", rapid.SliceOfN(rapid.IntRange(2, 4), 2, 4).Draw(t, "nodes")...)
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		w.Watch(func(old, pod *v1.Pod) {
			if occupies(pod) && !occupies(old) && pod.Spec.ActiveDeadlineSeconds != nil {
				early := random.Int64N(*pod.Spec.ActiveDeadlineSeconds) * random.Int64N(2)
				w.After(time.Duration(*pod.Spec.ActiveDeadlineSeconds-early)*time.Second, func() { w.Remove(pod.UID) })
			}
		})
		for range 16 {
			w.plain("first", 1, deadline(10+random.IntN(20)))
		}
		w.run()
		for _, pod := range w.where("", podstate.Waiting) {
			w.Remove(pod.UID)
		}
		big := w.gang("big", len(w.nodes), gpus(2))
		w.wait(6 * time.Second)
		estimate := w.status("big").EstimatedStartTime
		for estimate != nil && !isAlive(w.Pod(big[0])) {
			if !w.Now().Before(estimate.Time) {
				t.Fatalf("the gang has not started at %v:\n%s", estimate.Sub(Epoch), w.describe())
			}
			switch end := []option{deadline(1 + random.IntN(15)), priority(0)}[random.IntN(5)/4]; random.IntN(12) {
			case 0:
				w.Restart()
			case 1, 2, 3:
				w.gang(fmt.Sprint("small", w.serial), 1+random.IntN(2), end)
			case 4:
				w.SetGang(podgroup.Key{Name: "slow"}, podgroup.Spec{MinMember: 1, Expected: time.Hour})
				w.members("slow", 1)
			case 5:
				w.DeleteGang(podgroup.Key{Name: "slow"})
			default:
				w.plain("short", 1, end)
			}
			w.wait(time.Second)
		}
		w.bound(len(big), big...)
		w.checkEmpty()
	})
}
