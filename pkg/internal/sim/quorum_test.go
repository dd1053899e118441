package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

var keyOfG = podgroup.Key{Name: "g"}

// job tells of a Job of gang g, and returns the option for its pods.
func (w *world) job(job workload.Job) option {
	w.SetJob(keyOfG, types.UID(job.Name), &job)
	return ownedBy("Job", job.Name)
}

func (w *world) ready(uids ...types.UID) {
	w.run()
	for _, uid := range uids {
		w.Start(uid)
	}
}

func (w *world) phase(want v1alpha1.Phase, reason string) {
	w.t.Helper()
	if w.run(); w.status("g").Phase != want || w.status("g").Reason != reason {
		w.t.Fatalf("the gang is %+v, want %s and %q", w.status("g"), want, reason)
	}
}

func TestNothingIsKeptAfterARestartForAGangThatCannotBeWhole(t *testing.T) {
	for _, minMember := range []int{9, 1000000} {
		w := newWorld(t, "{}", 4, 4)
		w.group("g", minMember)
		w.members("g", 1, on("n0"))
		w.Restart()
		w.bound(7, w.plain("other", 7)...)
	}
}

func TestMemberCreatedWithANodeAdmitsNobody(t *testing.T) {
	w := newWorld(t, "{}", 3)
	w.group("g", 4)
	w.members("g", 1, on("n0"))
	rest := w.members("g", 3)
	w.bound(0, rest...)
	w.Restart()
	w.bound(0, rest...)
	w.SetNode(nodeOf("n1", 1))
	w.bound(3, rest...)
}

func TestCleanExitOnDeletionLowersNoQuorum(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := newWorld(t, "{}", 4)
		owner := ownedBy("StatefulSet", "s")
		old := w.gang("g", 4, owner, grace(30))
		w.ready(old...)
		for _, uid := range old {
			w.Delete(uid)
		}
		if w.end(old...); restart {
			w.Restart()
		}
		w.bound(2, w.plain("other", 2)...)
		w.bound(0, w.members("g", 4, owner)...)
	}
}

func TestRetryBindsOnceItsSiblingJobsHaveSucceeded(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := newWorld(t, "{}", 4)
		w.group("g", 4)
		var pods []types.UID
		for i := range 4 {
			pods = append(pods, w.members("g", 1, w.job(workload.Job{Name: fmt.Sprint(i), Parallelism: 1, Completions: 1}))...)
		}
		w.bound(4, pods...)
		w.end(pods[:3]...)
		w.Exit(pods[3], v1.PodFailed)
		if w.run(); restart {
			for _, uid := range pods {
				w.Remove(uid)
			}
			w.Restart()
		}
		w.bound(1, w.members("g", 1, ownedBy("Job", "3"))...)
	}
}

func TestIndexThatFailedForGoodIsNotWaitedFor(t *testing.T) {
	w := newWorld(t, "{}", 3)
	w.config.Ready.Timeout = 30 * time.Second
	job := workload.Job{Name: "j", Parallelism: 3, Completions: 3}
	gang := w.gang("g", 3, w.job(job))
	w.ready(gang[:2]...)
	w.Exit(gang[2], v1.PodFailed)
	job.FailedIndexes = 1
	w.job(job)
	w.wait(time.Hour)
	w.bound(2, gang...)
}

func TestJobThatIsScaledDownNeedsFewer(t *testing.T) {
	w := newWorld(t, "{}", 4)
	job := workload.Job{Name: "j", Parallelism: 4, Completions: 4}
	old := w.gang("g", 4, w.job(job))
	w.ready(old...)
	job.Parallelism, job.Completions = 2, 2
	owner := w.job(job)
	for _, uid := range old {
		w.Exit(uid, v1.PodFailed)
	}
	w.bound(0, w.members("g", 1, owner)...)
	w.bound(1, w.members("g", 1, owner)...)
}

func TestLaterWaveHasToGetReadyItself(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.config.Ready.Timeout = 30 * time.Second
	owner := w.job(workload.Job{Name: "j", Parallelism: 2, Completions: 4})
	first := w.gang("g", 2, owner)
	w.ready(first...)
	w.wait(time.Minute)
	var second []types.UID
	for _, uid := range first {
		w.end(uid)
		second = append(second, w.members("g", 1, owner)...)
		w.run()
	}
	w.wait(29 * time.Second)
	w.bound(2, second...)
	w.wait(time.Second)
	w.bound(0, second...)
}

func TestGangWhoseLauncherSucceededHasSucceeded(t *testing.T) {
	w := newWorld(t, "{}", 3)
	gang := w.gang("g", 3, ownedBy("MPIJob", "m"))
	w.ready(gang...)
	w.end(gang[0])
	w.Delete(gang[1])
	w.Delete(gang[2])
	w.wait(time.Minute)
	w.phase(v1alpha1.PhaseFinished, v1alpha1.ReasonSucceeded)
}

func TestGangHasTheOutcomeOfItsJob(t *testing.T) {
	for reason, tc := range map[string]struct {
		job   workload.Job
		phase v1alpha1.Phase
	}{
		v1alpha1.ReasonFailed:    {workload.Job{Name: "j", Failed: true}, v1alpha1.PhaseFinished},
		v1alpha1.ReasonSucceeded: {workload.Job{Name: "j", Complete: true}, v1alpha1.PhaseFinished},
		v1alpha1.ReasonSuspended: {workload.Job{Name: "j", Suspended: true}, v1alpha1.PhaseWaiting},
	} {
		w := newWorld(t, "{}", 2)
		gang := w.gang("g", 2, w.job(workload.Job{Name: "j", Parallelism: 2, Completions: 2}))
		w.ready(gang...)
		w.job(tc.job)
		for _, uid := range gang {
			w.Delete(uid)
		}
		w.phase(tc.phase, reason)
		w.Restart()
		w.phase(tc.phase, reason)
	}
}

func TestJobThatHasNotRunYetGetsNoCredit(t *testing.T) {
	w := newWorld(t, "{}", 4)
	w.group("g", 4)
	a := w.job(workload.Job{Name: "a", Parallelism: 2, Completions: 2})
	old := slices.Concat(w.members("g", 2, a), w.members("g", 2, w.job(workload.Job{Name: "b", Parallelism: 2, Completions: 2})))
	w.ready(old...)
	w.job(workload.Job{Name: "b", Failed: true})
	for _, uid := range old {
		w.Exit(uid, v1.PodFailed)
	}
	other := w.plain("other", 2)
	w.run()
	next := slices.Concat(w.members("g", 2, a), w.members("g", 2, w.job(workload.Job{Name: "c", Parallelism: 2, Completions: 2})))
	w.bound(0, next...)
	w.end(other...)
	w.bound(4, next...)
}

func TestJobThatAlwaysHasAPodStartingIsReady(t *testing.T) {
	w := newWorld(t, "{}", 4)
	w.config.Ready.Timeout, w.config.Ready.RecoveryTimeout = 30*time.Second, 10*time.Second
	victims, owner := w.victims(), w.job(workload.Job{Name: "j", Parallelism: 4, Completions: 100})
	pods := w.gang("g", 4, owner)
	w.ready(pods[:3]...)
	for range 20 {
		w.wait(2 * time.Second)
		w.evicted(victims, 0)
		w.end(pods[0])
		pods = append(pods[1:], w.members("g", 1, owner)...)
		w.ready(pods[2])
	}
}

func TestFailureThatWasRepairedDoesNotFailTheGang(t *testing.T) {
	w, owner := newWorld(t, "{}", 2), ownedBy("MPIJob", "m")
	gang := w.gang("g", 2, owner)
	w.ready(gang...)
	w.Exit(gang[1], v1.PodFailed)
	replacement := w.members("g", 1, owner)
	w.ready(replacement...)
	w.end(gang[0])
	w.Delete(replacement[0])
	w.phase(v1alpha1.PhaseFinished, v1alpha1.ReasonSucceeded)
}

func TestGangHasTheOutcomeOfItsLatestJob(t *testing.T) {
	w := newWorld(t, "{}", 1)
	w.job(workload.Job{Name: "sunday", Created: 1, Failed: true})
	monday := w.gang("g", 1, w.job(workload.Job{Name: "monday", Created: 2, Parallelism: 1, Completions: 1}))
	w.ready(monday...)
	w.end(monday...)
	w.phase(v1alpha1.PhaseFinished, v1alpha1.ReasonSucceeded)
	w.job(workload.Job{Name: "tuesday", Created: 3, Failed: true})
	w.phase(v1alpha1.PhaseFinished, v1alpha1.ReasonFailed)
}

func TestNewJobOfAPodGroupInheritsNoPlace(t *testing.T) {
	for _, evicted := range []bool{false, true} {
		w := newWorld(t, "{}", 2)
		old := w.gang("g", 2, w.job(workload.Job{Name: "old", Parallelism: 2, Completions: 2}))
		if evicted {
			w.bound(2, old...)
		}
		high := w.plain("high", 1, gpus(2), priority(1))
		w.bound(1, high...)
		w.SetJob(keyOfG, "old", nil)
		for _, uid := range old {
			w.Delete(uid)
		}
		w.wait(time.Second)
		w.phase(v1alpha1.PhaseFinished, v1alpha1.ReasonDeleted)
		older := w.gang("older", 2)
		w.wait(time.Second)
		w.members("g", 2, w.job(workload.Job{Name: "new", Parallelism: 2, Completions: 2}))
		w.run()
		w.end(high...)
		w.bound(2, older...)
	}
}
