package coscheduling

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/clock"
	"pgregory.net/rapid"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// queue is a plugin whose gangs have a minMember of 1, with the entities that passed its PreEnqueue.
type queue struct {
	*Plugin
	entities []fwk.QueuedEntityInfo
}

// roomy is a scheduler that does nothing, and whose planner leaves every gang to ordinary cycles.
type roomy struct{ plan.Problem }

func (roomy) ResourceClaimsOf(*v1.Pod) []*resourceapi.ResourceClaim { return nil }

func (r roomy) Prepare(plan.Request) (plan.Problem, error)            { return r, nil }
func (roomy) Claims() []claim.Ref                                     { return nil }
func (roomy) Class() string                                           { return "" }
func (roomy) Fit(context.Context, plan.Scenario) (plan.Result, error) { return plan.Result{}, nil }
func (roomy) Apply(admission.Effects)                                 {}
func (roomy) Current(pod *v1.Pod) *v1.Pod                             { return pod }
func (roomy) Free(string) capacity.Resources                          { return nil }
func (roomy) InPermit(types.UID) bool                                 { return true }

func drawQueue(t *rapid.T) *queue {
	gangs := podgroup.Config{AttemptTimeout: time.Minute, Backoff: backoff.Exponential{Base: time.Second, Max: time.Minute}}
	q := &queue{Plugin: New(admitter.New(klog.Background(), clock.RealClock{}, admission.Config{GangProfiles: sets.New(""), Gangs: gangs}, &records.Store{}))}
	q.admitter.Open(roomy{})
	second := rapid.Map(rapid.Int64Range(1, 3), func(n int64) time.Time { return time.Unix(n, 0) })
	var pods []*v1.Pod
	for i := range rapid.IntRange(3, 10).Draw(t, "pods") {
		pod := &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i), UID: types.UID(fmt.Sprint(i)), CreationTimestamp: metav1.NewTime(second.Draw(t, "created"))},
			Spec:       v1.PodSpec{Priority: new(rapid.Int32Range(0, 1).Draw(t, "priority"))},
		}
		pod.Labels = map[string]string{pgv1alpha1.PodGroupLabel: rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "gang")}
		if key, member := subject.GangOf(pod); member {
			q.admitter.Step(admission.GangChanged{Key: key, Spec: &podgroup.Spec{MinMember: 1}}, admission.PodChanged{Pod: pod})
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
		for _, entity := range q.entities {
			pod := entity.(*framework.QueuedPodInfo).Pod
			if _, member := subject.GangOf(pod); !member || !rapid.Bool().Draw(t, "fails") {
				q.admitter.Step(admission.PodDeleted{Pod: pod})
			} else if _, err := q.admitter.Begin(t.Context(), pod); err == nil {
				q.admitter.Permit(pod, "node")
				q.admitter.Unreserve(pod)
			}
		}
		if after := q.sorted(); !slices.Equal(before, after) {
			t.Fatalf("the order went from %v to %v", before, after)
		}
	})
}
