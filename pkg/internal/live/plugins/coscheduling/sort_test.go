package coscheduling

import (
	"fmt"
	"slices"
	"sort"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"
	"pgregory.net/rapid"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// queue is a plugin whose gangs have a minMember of 1, with the entities that passed its PreEnqueue.
type queue struct {
	*Plugin
	entities []fwk.QueuedEntityInfo
}

func drawQueue(t *rapid.T) *queue {
	manager := podgroup.NewManager(podgroup.Config{AttemptTimeout: time.Minute, Backoff: backoff.Exponential{Base: time.Second, Max: time.Minute}})
	q := &queue{Plugin: New(admitter.New(clock.RealClock{}, admitter.State{Open: true, Gangs: manager}))}
	second := rapid.Map(rapid.Int64Range(1, 3), func(n int64) time.Time { return time.Unix(n, 0) })
	var pods []*v1.Pod
	for i := range rapid.IntRange(3, 10).Draw(t, "pods") {
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i)), CreationTimestamp: metav1.NewTime(second.Draw(t, "created"))},
			Spec:       v1.PodSpec{Priority: new(rapid.Int32Range(0, 1).Draw(t, "priority"))},
		}
		pod.Labels = map[string]string{pgv1alpha1.PodGroupLabel: rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "gang")}
		if key, member := subject.GangOf(pod); member {
			manager.SetSpec(key, podgroup.Spec{MinMember: 1}, nil, time.Now())
			manager.SetPod(key, pod, time.Now())
		}
		pods = append(pods, pod)
	}
	for _, pod := range pods {
		if status := q.PreEnqueue(t.Context(), pod); !status.IsSuccess() {
			t.Fatalf("PreEnqueue: %v", status)
		}
		info := &framework.QueuedPodInfo{PodInfo: &framework.PodInfo{Pod: pod}}
		info.Timestamp, info.Attempts = second.Draw(t, "queued"), rapid.IntRange(0, 1).Draw(t, "attempts")
		q.entities = append(q.entities, info)
	}
	return q
}

func (q *queue) sorted() []string {
	entities := slices.Clone(q.entities)
	sort.Slice(entities, func(i, j int) bool { return q.Less(entities[i], entities[j]) })
	var out []string
	for _, entity := range entities {
		pod := entity.(*framework.QueuedPodInfo).Pod
		out = append(out, pod.Labels[pgv1alpha1.PodGroupLabel]+"/"+pod.Name)
	}
	return out
}

func TestLessIsAStrictWeakOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := drawQueue(t)
		for _, a := range q.entities {
			for _, b := range q.entities {
				if (a == b) != (q.Less(a, b) == q.Less(b, a)) || q.Less(a, a) {
					t.Fatalf("not exactly one of %v and %v goes first", a, b)
				}
				for _, c := range q.entities {
					if q.Less(a, b) && q.Less(b, c) && !q.Less(a, c) {
						t.Fatalf("not transitive: %v, %v, %v", a, b, c)
					}
				}
			}
		}
	})
}

func TestMembersComeOneAfterAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		order := drawQueue(t).sorted()
		gangs := slices.CompactFunc(slices.Clone(order), func(a, b string) bool { return a[0] == b[0] })
		for i, entry := range gangs {
			if entry[0] != '/' && slices.ContainsFunc(gangs[:i], func(other string) bool { return other[0] == entry[0] }) {
				t.Fatalf("a gang is split: %v", order)
			}
		}
	})
}

func TestOrderInTheHeapSurvivesWhatHappensToTheGangs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		q := drawQueue(t)
		before := q.sorted()
		q.desk.Read(func(s *admitter.State, now time.Time) {
			for _, entity := range q.entities {
				pod := entity.(*framework.QueuedPodInfo).Pod
				if key, member := subject.GangOf(pod); member && rapid.Bool().Draw(t, "fails") {
					s.Gangs.Turn(key, pod.UID, now)
					s.Gangs.Begin(key, podgroup.Plan{}, now)
					s.Gangs.Permit(key, pod.UID, "node", nil, now)
					s.Gangs.Unreserve(pod.UID, now)
				} else {
					s.Gangs.DeletePod(pod.UID, now)
				}
			}
		})
		if after := q.sorted(); !slices.Equal(before, after) {
			t.Fatalf("the order went from %v to %v", before, after)
		}
	})
}
