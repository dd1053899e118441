package limit

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
)

// roster is a gang under a limit that is too low for it, of which some members may be under none.
type roster struct {
	*Ledger
	limit   *Limit
	need    GangNeed
	members map[string]*v1.Pod
	limited map[string]bool
}

func (r *roster) set(pod *v1.Pod, limited bool) {
	if r.members[pod.Name], r.limited[pod.Name] = pod, limited; limited {
		r.Set(pod, Request{Gang: theGang, Buckets: []BucketKey{{Limit: r.limit}}})
	} else {
		r.Remove(pod)
	}
}

// quorum lists the members that wait for slots, or lack nodes, together.
func (r *roster) quorum() (names []string) {
	need := r.need
	need.Waiting, need.Roles = len(r.members), []role.Need{{Minimum: role.Minimum{Name: "launcher", Min: 1}}}
	for _, pod := range r.members {
		if pod.Labels[v1alpha1.LabelRole] == "launcher" {
			need.Roles[0].Waiting++
		}
	}
	r.SetGang(theGang, need)
	r.Drain(time.Time{})
	for _, e := range r.entries {
		if e.gang.waiter != nil && slices.Contains(e.gang.waiter.pods, e) || e.unfit != nil && len(e.unfit.pods) > 1 {
			names = append(names, e.pod.Name)
		} else if e.unfit != nil {
			names = append(names, e.pod.Name+" alone")
		}
	}
	slices.Sort(names)
	return names
}

func newRoster(need GangNeed) *roster {
	return &roster{Ledger: NewLedger(), limit: &Limit{}, need: need, members: map[string]*v1.Pod{}, limited: map[string]bool{}}
}

func TestQuorumIsTheSameHoweverItsMembersCameAndWent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		need := rapid.SampledFrom([]GangNeed{{Phase: Asking}, {Phase: Resting, Unfit: true}}).Draw(t, "need")
		need.Quorum = rapid.IntRange(2, 4).Draw(t, "quorum")
		r, serial := newRoster(need), 0
		pick := func(t *rapid.T) *v1.Pod {
			if len(r.members) == 0 {
				t.Skip()
			}
			return r.members[rapid.SampledFrom(slices.Sorted(maps.Keys(r.members))).Draw(t, "member")]
		}
		join := func(t *rapid.T) {
			serial++
			name, cpus := fmt.Sprintf("m%03d", serial), resource.NewQuantity(rapid.Int64Range(1, 3).Draw(t, "cpus"), resource.DecimalSI)
			r.set(&v1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: map[string]string{v1alpha1.LabelRole: rapid.SampledFrom([]string{"launcher", "worker"}).Draw(t, "role")}},
				Spec:       v1.PodSpec{Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: *cpus}}}}},
			}, true)
		}
		t.Repeat(map[string]func(*rapid.T){
			"join": join, "another joins": join,
			"select": func(t *rapid.T) { r.set(pick(t), rapid.Bool().Draw(t, "limited")) },
			"leave": func(t *rapid.T) {
				pod := pick(t)
				delete(r.members, pod.Name)
				r.Remove(pod)
			},
			"": func(t *rapid.T) {
				anew := newRoster(need)
				for name, pod := range r.members {
					anew.set(pod, r.limited[name])
				}
				if got, want := r.quorum(), anew.quorum(); !slices.Equal(got, want) {
					t.Fatalf("the quorum is %v, and %v if it is chosen anew", got, want)
				}
			},
		})
	})
}
