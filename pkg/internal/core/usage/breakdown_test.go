package usage

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

const day = 24 * time.Hour

var threeResources = podOf(one("{requests: {cpu: 1, memory: 3G, nvidia.com/gpu: 1}}"), 0)

// podAt is bound so long after start. It runs for ever if runsFor is negative.
func podAt(n int, bound, runsFor time.Duration, labels map[string]string) *v1.Pod {
	pod := threeResources.DeepCopy()
	pod.UID, pod.Name, pod.Labels = types.UID(fmt.Sprint(n)), fmt.Sprint("pod-", n), labels
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(start.Add(bound))}}
	ran := pod.Status.ContainerStatuses[0].State.Terminated
	ran.StartedAt.Time, ran.FinishedAt.Time = start.Add(bound), start.Add(bound+runsFor)
	if runsFor < 0 {
		pod.Status.Phase, pod.Status.ContainerStatuses = v1.PodRunning, nil
	}
	return pod
}

func newBooks() *books {
	b := &books{record: &v1alpha1.RunRecord{}}
	b.Book = NewBook(Config{Enabled: true, Retention: 1000 * day, Prices: Prices{v1.ResourceCPU: 0.04, v1.ResourceMemory: 0.005, "nvidia.com/gpu": 2.5}}, b)
	return b
}

func (b *books) size(t *testing.T) int {
	b.store()
	encoded, err := json.Marshal(b.record)
	if err != nil {
		t.Fatal(err)
	}
	return len(encoded)
}

// used sums up a period, for the pods with a value of the label team.
func (b *books) used(p Period, team string, now time.Time) (total v1alpha1.Accounts, estimated bool) {
	total.Usage = &v1alpha1.Usage{}
	for _, share := range p.Shares(b.record, now) {
		if value, known := share.Label("team"); known && value == team {
			Add(&total, share.Accounts)
			estimated = estimated || share.Estimated
		}
	}
	return total, estimated
}

func coreHours(a v1alpha1.Accounts) float64 { return a.Usage.Resources[v1.ResourceCPU].Amount }

func TestPeriodsAddUpAndAreExactUnlessTheySayNot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, random := newBooks(), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		within := rapid.SampledFrom([]time.Duration{time.Hour, 2 * day, 40 * day}).Draw(t, "bound within")
		longest := rapid.SampledFrom([]time.Duration{time.Minute, 3 * time.Hour, 20 * day}).Draw(t, "longest")
		upTo := func(d time.Duration) time.Duration {
			return time.Duration(random.Int64N(int64(d))).Truncate(time.Second)
		}
		var pods []*v1.Pod
		for n := range rapid.SampledFrom([]int{5, 100, 700}).Draw(t, "pods") {
			runsFor := upTo(longest)
			if random.IntN(4) == 0 {
				runsFor = -1
			}
			pods = append(pods, podAt(n, upTo(within), runsFor, map[string]string{"team": fmt.Sprint(n % 2), "job": fmt.Sprint(n)}))
			if b.SetPod(pods[n], Charge{Payer: payer}, start); random.IntN(200) == 0 {
				b.store()
			}
		}
		b.store()
		now, february := start.Add(within+longest), start.AddDate(0, 1, 0)
		edges := []time.Time{start, start.Add(upTo(within + longest)), start.Add(upTo(within + longest)).Truncate(day), february, now.AddDate(0, 2, 0)}
		slices.SortFunc(edges, time.Time.Compare)
		edges = slices.CompactFunc(edges, time.Time.Equal)
		sum := v1alpha1.Accounts{}
		for n := range edges[1:] {
			p := Period{edges[n], edges[n+1]}
			got, estimated := b.used(p, "0", now)
			Add(&sum, got)
			if wantPods, want := truth(pods, p, now); !estimated && (got.Usage.Pods != wantPods || math.Abs(coreHours(got)-want) > 1e-6) {
				t.Fatalf("%v has %v core-hours in %d pods, want %v in %d", p, coreHours(got), got.Usage.Pods, want, wantPods)
			}
		}
		whole, _ := b.used(Period{}, "0", now)
		wantPods, want := truth(pods, Period{start, edges[len(edges)-1]}, now)
		if math.Abs(coreHours(sum)-want) > 1e-6 || whole.Usage.Pods != wantPods || sum.ResourcesDuration[v1.ResourceCPU] != whole.ResourcesDuration[v1.ResourceCPU] {
			t.Fatalf("the periods add up to %+v, and the whole is %+v; want %v core-hours in %d pods", sum, whole.Usage, want, wantPods)
		}
		if _, estimated := b.used(Period{Since: february}, "0", now); estimated {
			t.Fatal("a month's bill is an estimate")
		}
	})
}

// truth is what team 0's pods of one core used in a period.
func truth(pods []*v1.Pod, p Period, now time.Time) (count int64, coreHours float64) {
	for _, pod := range pods {
		from, to := podstate.BoundAt(pod).Unix(), now.Unix()
		if podstate.Finished(pod) {
			to = podstate.EndedAt(pod).Unix()
		}
		seconds := min(to, p.Until.Unix()) - max(from, p.Since.Unix())
		if pod.Labels["team"] == "0" && (seconds > 0 || from == to && from >= p.Since.Unix() && from < p.Until.Unix()) {
			count, coreHours = count+1, coreHours+float64(seconds)/3600
		}
	}
	return count, coreHours
}

func TestRecordStaysBoundedAndKeepsTheLabelsWithFewValues(t *testing.T) {
	for name, c := range map[string]struct {
		tasks, labels int
		running       bool
		mostKiB       int
	}{
		"one task":                 {tasks: 1, labels: 2, mostKiB: 96},
		"a task each":              {tasks: 10000, labels: 2, mostKiB: 160},
		"half of them running":     {tasks: 10000, labels: 2, running: true, mostKiB: 256},
		"many long labels on each": {tasks: 1, labels: 50, mostKiB: 128},
	} {
		b, random, count := newBooks(), rand.New(rand.NewPCG(1, 0)), 20000/c.labels
		for n := range count {
			labels := map[string]string{"team": fmt.Sprint(n % 2)}
			for k := range c.labels {
				labels[fmt.Sprint(strings.Repeat("k", k), k)] = fmt.Sprintf("%063d", n)
			}
			runsFor := time.Duration(random.IntN(7200)) * time.Second
			if c.running && n%4 < 2 {
				runsFor = -1
			}
			b.SetPod(podAt(n, time.Duration(n)*time.Minute, runsFor, labels), Charge{Payer: payer, Task: fmt.Sprint("task-", n%c.tasks)}, start)
		}
		size := b.size(t)
		t.Logf("%s: %d KiB for %d pods", name, size>>10, count)
		if got, _ := b.used(Period{}, "0", start.Add(30*day)); size > c.mostKiB<<10 || got.Usage.Pods != int64(count/2) {
			t.Errorf("%s: %d KiB, with %d of %d pods known to be team 0's", name, size>>10, got.Usage.Pods, count)
		}
		if _, known := (Period{}).Shares(b.record, start)[0].Label("0"); known {
			t.Errorf("%s: a label that was dropped is taken as absent", name)
		}
	}
}

func TestLongLabelsOfAFewPodsDoNotCostTheOthersTheirs(t *testing.T) {
	b := newBooks()
	for n := range 100 {
		labels := map[string]string{"team": fmt.Sprint(n)}
		for k := 0; n < 4 && k < 50; k++ {
			labels[fmt.Sprintf("%060d.example/%d", k, n)] = strings.Repeat("v", 63)
		}
		b.SetPod(podAt(n, 0, time.Hour, labels), Charge{Payer: payer}, start)
	}
	b.store()
	dropped := b.record.Status.Breakdown.DroppedLabels
	if got, _ := b.used(Period{}, "7", start.Add(day)); len(dropped) == 0 || got.Usage.Pods != 1 {
		t.Errorf("team 7 has %d pods, with %d labels dropped", got.Usage.Pods, len(dropped))
	}
}

func TestLabelThatTheBillGoesByIsDroppedLast(t *testing.T) {
	for billedBy, want := range map[string]int64{"team": 12, "other": 0} {
		b := newBooks()
		b.config.Labels = sets.New(billedBy)
		b.Book = NewBook(b.config, b)
		for n := range 144 {
			b.SetPod(podAt(n, 0, time.Hour, map[string]string{"team": fmt.Sprint(n % 12), "experiment": fmt.Sprint(n % 7), "user": fmt.Sprint(n % 5)}), Charge{Payer: payer}, start)
		}
		b.store()
		if got, _ := b.used(Period{}, "7", start.Add(day)); got.Usage.Pods != want {
			t.Errorf("billed by %s, team 7 has %d pods, want %d", billedBy, got.Usage.Pods, want)
		}
	}
}

func TestTotalsOfAnOlderReleaseAreKeptBesideNewPods(t *testing.T) {
	b := newBooks()
	b.SetPod(podAt(0, 0, 4*time.Hour, map[string]string{"team": "0"}), Charge{Payer: payer, Task: "old"}, start)
	b.store()
	b.record.Status.Breakdown, b.record.Status.AdmittedAt = nil, &metav1.MicroTime{Time: start}
	b.Book = NewBook(b.config, b)
	b.SetPod(podAt(1, 4*time.Hour, time.Hour, map[string]string{"team": "0"}), Charge{Payer: payer, Task: "new"}, start.Add(4*time.Hour))
	b.store()

	var got []string
	for _, share := range (Period{Since: start.Add(3 * time.Hour)}).Shares(b.record, start.Add(day)) {
		team, known := share.Label("team")
		got = append(got, fmt.Sprintf("%s %v team=%s known=%t estimated=%t", share.Task, coreHours(share.Accounts), team, known, share.Estimated))
	}
	if want := []string{"new 1 team=0 known=true estimated=false", "old 1 team= known=false estimated=true"}; !slices.Equal(got, want) || coreHours(b.record.Status.Accounts) != 5 {
		t.Errorf("got %q of %+v, want %q", got, b.record.Status.Usage, want)
	}
}

func TestOnlyOneDeletionOfAPlainPodInASecondIsStoredAtOnce(t *testing.T) {
	b := newBooks()
	for n := range 300 {
		pod, now := podAt(n, 0, -1, nil), start.Add(time.Duration(n)*10*time.Millisecond)
		b.SetPod(pod, Charge{Payer: PlainPayer(pod)}, now)
		b.DeletePod(pod, now)
	}
	if durable := slices.DeleteFunc(b.Drain(), func(c subject.Change) bool { return !c.Durable }); len(durable) != 3 {
		t.Errorf("300 deletions in 3 seconds ask for %d writes at once", len(durable))
	}
}

func TestRetentionRunsFromTheLastPodsEnd(t *testing.T) {
	b, pod := newBooks(), podAt(0, 0, -1, nil)
	reason.Finish(&b.record.Status, v1alpha1.ReasonDeleted, "", start)
	b.SetPod(pod, Charge{Payer: payer}, start)
	b.DeletePod(pod, start.Add(40*day))
	b.store()
	if got := IdleSince(&b.record.Status); !got.Equal(start.Add(40 * day)) {
		t.Errorf("it runs from %v", got)
	}
}
