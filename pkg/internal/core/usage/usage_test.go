package usage

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/test/fixtures"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// podOf is a pod bound at start, whose containers all ran from then for so many seconds.
func podOf(spec string, seconds int64) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(start)}, Status: v1.PodStatus{Phase: v1.PodSucceeded}}
	utilruntime.Must(yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	pod.Spec.NodeName = "node"
	for _, c := range pod.Spec.Containers {
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, ran(c.Name, seconds))
	}
	for _, c := range pod.Spec.InitContainers {
		pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, ran(c.Name, 10))
	}
	return pod
}

func ran(name string, seconds int64) v1.ContainerStatus {
	return v1.ContainerStatus{Name: name, State: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
		StartedAt: metav1.NewTime(start), FinishedAt: metav1.NewTime(start.Add(time.Duration(seconds) * time.Second)),
	}}}
}

func one(resources string) string { return "{containers: [{name: a, resources: " + resources + "}]}" }

func TestResourcesDurationOfKnownPods(t *testing.T) {
	const year = 365 * 24 * 3600
	for _, c := range []struct {
		spec    string
		seconds int64
		want    string
	}{
		{"{}", 0, "map[]"},
		{one("{requests: {cpu: 2}}"), 60, "map[cpu:120 memory:60]"},
		{one("{requests: {cpu: 2}, limits: {gpu: 1}}"), 180, "map[cpu:360 gpu:180 memory:180]"},
		{"{resources: {requests: {cpu: 2}}, containers: [{name: a}]}", 60, "map[cpu:120 memory:60]"},
		{"{resources: {requests: {cpu: 2}}, containers: [{name: a}, {name: b}]}", 60, "map[cpu:126 memory:120]"},
		{one("{limits: {cpu: 2, memory: 1Gi, gpu: 1}}"), 180, "map[cpu:360 gpu:180 memory:1843]"},
		{one("{requests: {memory: 50Mi}}"), 120, "map[cpu:12 memory:60]"},
		{one("{requests: {memory: 10Mi}}"), 9, "map[cpu:0 memory:0]"},
		{one("{}"), 9, "map[cpu:0 memory:9]"},
		{"{containers: [{name: a}, {name: b}, {name: c}]}", 9, "map[cpu:0 memory:27]"},
		{one("{requests: {cpu: 500m}, limits: {cpu: 2}}"), 60, "map[cpu:30 memory:60]"},
		{"{initContainers: [{name: i, resources: {requests: {cpu: 1}}}], containers: [{name: a, resources: {requests: {cpu: 2}}}]}", 60, "map[cpu:130 memory:70]"},
		{one("{requests: {ephemeral-storage: 1Gi}}"), 100, "map[cpu:10 ephemeral-storage:10 memory:100]"},
		{one("{requests: {memory: 1G}}"), 100, "map[cpu:10 memory:953]"},
		{one("{requests: {hugepages-2Mi: 2Mi}}"), 10, "map[cpu:1 hugepages-2Mi:20971520 memory:10]"},
		{one("{requests: {memory: 1Ti}}"), year, "map[cpu:3153600 memory:330678927360]"},
		{one("{requests: {hugepages-1Gi: 1Ti}}"), year, "map[cpu:3153600 hugepages-1Gi:9223372036854775807 memory:31536000]"},
		{one("{}"), -5, "map[cpu:0 memory:0]"},
	} {
		if got := fmt.Sprint(ResourcesDuration(podOf(c.spec, c.seconds), start)); got != c.want {
			t.Errorf("%s for %d s: got %s, want %s", c.spec, c.seconds, got, c.want)
		}
	}
}

func TestContainerThatNeverStartedCostsNothing(t *testing.T) {
	for _, started := range []time.Time{{}, time.Unix(0, 0)} {
		pod := podOf(one("{requests: {cpu: 1}}"), 60)
		pod.Status.ContainerStatuses[0].State.Terminated.StartedAt.Time = started
		if got := ResourcesDuration(pod, start); got[v1.ResourceCPU] != 0 {
			t.Errorf("started at %v: got %v", started, got)
		}
	}
}

func TestResourcesDurationEqualsArgosOwn(t *testing.T) {
	workflow, pods := fixtures.Argo()
	for _, pod := range pods {
		theirs, _, _ := unstructured.NestedMap(workflow.Object, "status", "nodes", pod.Annotations["workflows.argoproj.io/node-id"], "resourcesDuration")
		ours := ResourcesDuration(pod, pod.Status.StartTime.Add(time.Hour))
		if !podstate.Finished(pod) {
			if ours[v1.ResourceCPU] < 3500 {
				t.Errorf("the daemon's core for an hour gives %v", ours)
			}
		} else if fmt.Sprint(ours) != fmt.Sprint(theirs) {
			t.Errorf("%s: got %v, and Argo %v", pod.Name, ours, theirs)
		}
	}
}

func TestBothFormulasAtAnySize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, seconds := rapid.Int64Range(1, 1<<50).Draw(t, "bytes"), rapid.Int64Range(0, 1e9).Draw(t, "seconds")
		pod := podOf(one(fmt.Sprintf(`{requests: {memory: "%d"}}`, size)), seconds)
		exact := new(big.Int).Mul(big.NewInt(size), big.NewInt(seconds))
		if got, want := ResourcesDuration(pod, start)[v1.ResourceMemory], new(big.Int).Quo(exact, big.NewInt(100<<20)); got != want.Int64() {
			t.Fatalf("resourcesDuration is %d, want %d", got, want)
		}
		want, _ := new(big.Rat).SetFrac(exact, big.NewInt(3600<<30)).Float64()
		got := Requested(pod, podstate.EndedAt(pod), Prices{v1.ResourceMemory: 2})
		if memory := got.Resources[v1.ResourceMemory]; math.Abs(memory.Amount-want) > want*1e-12 || memory.Unit != "GiB-hours" || got.Cost != 2*memory.Amount {
			t.Fatalf("usage is %+v, want %g GiB-hours", got, want)
		}
	})
}

// books is a Book with a record that outlives it.
type books struct {
	*Book
	record *v1alpha1.RunRecord
	pods   map[types.UID]*v1.Pod
}

var payer = subject.ID{Subject: v1alpha1.Subject{Kind: "Run"}}

func (b *books) Get(subject.ID) (*v1alpha1.RunRecord, bool) { return b.record, true }
func (b *books) Namesakes(subject.ID) []*v1alpha1.RunRecord { return nil }

func (b *books) restart() {
	b.Book = NewBook(Config{Enabled: true, Retention: time.Hour}, b)
	for _, pod := range b.pods {
		b.set(pod)
	}
}

func (b *books) set(pod *v1.Pod) {
	b.pods[pod.UID] = pod
	b.SetPod(pod, Charge{Payer: payer, Task: "task-" + string(pod.UID)}, start)
}

func (b *books) store() {
	record := &v1alpha1.RunRecord{Status: *b.record.Status.DeepCopy()}
	b.Describe(payer, &record.Status)
	b.record = record
	b.Stored(payer, &record.Status)
}

func TestEachPodCountsOnceThroughRestartsAndDeletion(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, total := &books{record: &v1alpha1.RunRecord{}, pods: map[types.UID]*v1.Pod{}}, 0
		b.restart()
		pick := func(t *rapid.T) *v1.Pod {
			if len(b.pods) == 0 {
				t.Skip()
			}
			return b.pods[rapid.SampledFrom(slices.Sorted(maps.Keys(b.pods))).Draw(t, "pod")].DeepCopy()
		}
		remove := func(pod *v1.Pod) {
			delete(b.pods, pod.UID)
			b.DeletePod(pod, start)
			if slices.ContainsFunc(b.Drain(), func(c subject.Change) bool { return c.Durable }) {
				b.store()
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"bind": func(*rapid.T) {
				total++
				pod := podOf(one("{}"), 60)
				pod.UID, pod.Status.Phase = types.UID(fmt.Sprint(total)), v1.PodRunning
				b.set(pod)
			},
			"finish": func(t *rapid.T) {
				pod := pick(t)
				pod.Status.Phase = v1.PodFailed
				b.set(pod)
			},
			"delete":  func(t *rapid.T) { remove(pick(t)) },
			"store":   func(*rapid.T) { b.store() },
			"restart": func(*rapid.T) { b.restart() },
		})
		for _, pod := range b.pods {
			remove(pod)
		}
		if got := pods(b.record.Status.Usage); got != int64(total) || b.Size() != 0 {
			t.Fatalf("counted %d of %d pods, with %d entries left", got, total, b.Size())
		}
	})
}

func TestRecordStaysSmallForTenThousandPods(t *testing.T) {
	b := &books{record: &v1alpha1.RunRecord{}, pods: map[types.UID]*v1.Pod{}}
	b.restart()
	template := podOf(one("{requests: {cpu: 1500m, memory: 3G, nvidia.com/gpu: 1}}"), 77)
	for i := range 10000 {
		pod := template.DeepCopy()
		pod.UID = types.UID(fmt.Sprint(i))
		b.set(pod)
	}
	b.store()
	b.restart()
	b.store()
	encoded, err := json.Marshal(b.record)
	if got := pods(b.record.Status.Usage); err != nil || got != 10000 || len(encoded) > 64<<10 {
		t.Errorf("%d pods take %d bytes: %v", got, len(encoded), err)
	}
}
