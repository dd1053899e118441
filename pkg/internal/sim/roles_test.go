package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

func as(name string) option          { return label(v1alpha1.LabelRole, name) }
func minPerRole(value string) option { return annotated("min-per-role", value) }

func (w *world) groupWithRoles(minMember int, roles string) {
	w.SetGang(keyOfG, podgroup.Spec{MinMember: minMember, Ready: w.config.Ready, Annotations: map[string]string{v1alpha1.AnnotationMinPerRole: roles}})
}

func TestQuorumHasEachRolesMinimum(t *testing.T) {
	for _, minMember := range []int{5, 3} {
		w := newWorld(t, "{}", 5)
		w.groupWithRoles(minMember, "ps=2,worker=2")
		workers := w.members("g", 6, as("worker"))
		w.says(workers[0], "0 of 2 ps exist; the members have the roles worker")
		servers := w.members("g", 1, as("ps"))
		w.bound(0, workers...)
		w.bound(2, append(servers, w.members("g", 1, as("ps"))...)...)
		w.bound(3, workers...)
	}
}

func TestMinimumsThatExceedMinMemberAreTheQuorum(t *testing.T) {
	w := newWorld(t, "{}", 3)
	w.groupWithRoles(1, "ps=2,worker=2")
	gang := append(w.members("g", 2, as("worker")), w.members("g", 2, as("ps"))...)
	w.says(gang[0], "3 of 4 fit")
}

func TestRoleThatFitsNowhereHoldsTheGang(t *testing.T) {
	w := newWorld(t, "{}", 1, 1, 1)
	w.groupWithRoles(2, "launcher=1")
	w.members("g", 1, as("launcher"), gpus(2))
	w.says(w.members("g", 3)[0], "1 of 2 fit, short of nvidia.com/gpu")
}

func TestVictimGangSparesByRole(t *testing.T) {
	w := newWorld(t, "{}", 1, 1, 1, 1)
	w.groupWithRoles(3, "launcher=1,worker=2")
	workers := w.members("g", 3, as("worker"))
	launcher := w.members("g", 1, as("launcher"))
	w.bound(4, append(launcher, workers...)...)
	w.wait(time.Minute)
	w.Remove(launcher[0])
	launcher = w.members("g", 1, as("launcher"))
	w.wait(time.Minute)

	high := w.plain("high", 1, priority(1))
	w.wait(time.Minute)
	w.bound(2, append(high, launcher...)...)
	w.bound(2, workers...)
}

func TestReadinessGoesByRole(t *testing.T) {
	w := newWorld(t, "{podsReady: {timeout: 30s}}", 4)
	w.groupWithRoles(3, "launcher=1,worker=2")
	w.members("g", 1, as("launcher"), ownedBy("Job", "l"))
	workers := w.members("g", 3, as("worker"), ownedBy("Job", "w"))
	w.ready(workers...)
	w.wait(time.Minute)
	w.bound(0, workers...)
}

func TestCreditGoesByRoleThroughARestart(t *testing.T) {
	for succeeds, bound := range map[string]int{"worker": 2, "launcher": 0} {
		w := newWorld(t, "{}", 4)
		w.group("g", 3)
		member := func(role string, n int) []*v1.Pod {
			w.members("g", n, as(role), minPerRole("launcher=1, worker=2"), ownedBy("MPIJob", "m"))
			return w.where("g", func(pod *v1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] == role })
		}
		gang := append(member("launcher", 1), member("worker", 2)...)
		w.ready(uidsOf(gang)...)
		w.end(gang[slices.IndexFunc(gang, func(pod *v1.Pod) bool { return pod.Labels[v1alpha1.LabelRole] == succeeds })].UID)
		w.run()
		for _, pod := range gang {
			w.Remove(pod.UID)
		}
		w.run()
		w.Restart()
		w.bound(bound, uidsOf(append(member("launcher", 1), member("worker", 1)...))...)
	}
}

func TestLimitChargesTheMembersOfEachRole(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.limit(3)
	w.groupWithRoles(3, "launcher=1")
	workers, launcher := w.members("g", 4, limited), w.members("g", 1, limited, as("launcher"), gpus(2))
	w.bound(1, launcher...)
	w.bound(2, workers...)
}

func TestMembersMustAgreeOnTheirRoles(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.group("g", 2)
	gang := append(w.members("g", 1, as("a"), minPerRole("a=1,b=1")), w.members("g", 1, as("b"), minPerRole("b=2"))...)
	if w.bound(0, gang...); !strings.Contains(w.status("g").Message, "must be the same") {
		t.Errorf("the record says %q", w.status("g").Message)
	}
	w.Edit(gang[1], minPerRole("b = 1, a = 1"))
	w.bound(2, gang...)
}

func TestRoleNeedsNoMoreThanItsJobsWillMake(t *testing.T) {
	w := newWorld(t, "{podsReady: {timeout: 30s, recoveryTimeout: 30s}}", 4)
	w.groupWithRoles(4, "loader=2,worker=2")
	loaders := w.members("g", 2, as("loader"), w.job(workload.Job{Name: "loaders", Parallelism: 2, Completions: 2}))
	workers := w.members("g", 2, as("worker"), w.job(workload.Job{Name: "workers", Parallelism: 2, Completions: 2}))
	w.ready(append(loaders, workers...)...)
	w.end(loaders[0])
	w.job(workload.Job{Name: "loaders", Parallelism: 2, Completions: 2, Succeeded: 1, Complete: true})
	w.Remove(loaders[1])
	w.wait(5 * time.Minute)
	w.bound(2, workers...)
}

func TestRestartedJobSetNeedsTheRoleThatHadSucceeded(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.groupWithRoles(3, "launcher=1,worker=2")
	members := func(role string, n, attempt int) []types.UID {
		return w.members("g", n, as(role), ownedBy("Job", fmt.Sprint(role, attempt)),
			label("jobset.sigs.k8s.io/jobset-name", "set"), label("jobset.sigs.k8s.io/jobset-uid", "set"), label("jobset.sigs.k8s.io/restart-attempt", fmt.Sprint(attempt)))
	}
	gang := append(members("launcher", 1, 0), members("worker", 4, 0)...)
	w.ready(gang...)
	w.end(gang[0])
	for _, uid := range gang {
		w.Remove(uid)
	}
	workers := members("worker", 4, 1)
	w.bound(0, workers...)
	w.bound(5, append(workers, members("launcher", 1, 1)...)...)
}
