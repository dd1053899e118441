package sim

import (
	"testing"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

func TestConfiguredTimeoutSparesPodsThatNothingWouldRecreate(t *testing.T) {
	for kind, left := range map[string]int{"Job": 0, "StatefulSet": 0, "RayCluster": 0, "SparkApplication": 1, "Unheard": 1} {
		w := newWorld(t, "{podsReady: {timeout: 30s}}", 1)
		w.gang("g", 1, ownedBy(kind, "owner"))
		w.wait(time.Minute)
		if got := len(w.where("g", isAlive)); got != left {
			t.Errorf("%d pods of a %s are left, want %d", got, kind, left)
		}
	}
}

func TestPodGroupThatItsOperatorDeletesAtTheEndKeepsTheOutcome(t *testing.T) {
	for last, want := range map[workload.Job]string{
		{Name: "launcher", OwnerKind: "MPIJob", Complete: true}:  v1alpha1.ReasonSucceeded,
		{Name: "launcher", OwnerKind: "MPIJob", Failed: true}:    v1alpha1.ReasonFailed,
		{Name: "launcher", OwnerKind: "MPIJob", Suspended: true}: v1alpha1.ReasonDeleted,
		{Name: "launcher", Complete: true}:                       v1alpha1.ReasonDeleted,
	} {
		w := newWorld(t, "{}", 3)
		w.job(workload.Job{Name: "of-an-earlier-podgroup", Failed: true})
		workers := w.members("g", 2, ownedBy("MPIJob", "m"))
		w.group("g", 3)
		launcher := w.members("g", 1, w.job(workload.Job{Name: "launcher", Parallelism: 1, Completions: 1}))
		w.ready(append(workers, launcher...)...)
		w.run()
		id := subject.Of(w.Record(keyOfG))
		w.job(last)
		w.DeleteGang(keyOfG)
		w.run()
		if status := w.records[id].Status; status.Phase != v1alpha1.PhaseFinished || status.Reason != want {
			t.Errorf("the record says %s and %s, want %s", status.Phase, status.Reason, want)
		}
	}
}
