package sim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// ofJobSet creates the two pods of a JobSet's Job in gang g.
func (w *world) ofJobSet(job string, attempt int) []types.UID {
	const prefix = "jobset.sigs.k8s.io/"
	return w.members("g", 2, ownedBy("Job", fmt.Sprint(job, attempt)),
		label(prefix+"jobset-name", "set"), label(prefix+"jobset-uid", "uid"), label(prefix+"restart-attempt", fmt.Sprint(attempt)))
}

func (w *world) remove(uids ...types.UID) {
	for _, uid := range uids {
		w.Remove(uid)
	}
}

func TestRestartedJobSetOwesNothingToItsOldPods(t *testing.T) {
	for _, crash := range []bool{false, true} {
		w := newWorld(t, "{}", 4)
		w.group("g", 4)
		a, b := w.ofJobSet("a", 9), w.ofJobSet("b", 9)
		w.ready(slices.Concat(a, b)...)
		w.remove(a...)
		a = w.ofJobSet("a", 10)
		if crash {
			w.Restart()
		}
		w.bound(0, a...)
		w.says(a[0], "2 of 4 members exist")

		// The old Job is not gone yet, and may even make more pods.
		w.remove(b...)
		b = w.ofJobSet("b", 9)
		w.bound(0, slices.Concat(a, b)...)
		w.remove(b...)
		w.bound(4, slices.Concat(a, w.ofJobSet("b", 10))...)
	}
}

// lwsWorld has one group of a LeaderWorkerSet, of a leader and two workers.
type lwsWorld struct{ *world }

var keyOfGroup = podgroup.Key{Name: workload.GangName(workload.KindLWS, "serve-0")}

func newLWSWorld(t tester, gpus int) lwsWorld {
	w := newWorld(t, "{}", gpus)
	w.SetGang(keyOfGroup, podgroup.Spec{MinMember: 3})
	return lwsWorld{w}
}

func (w lwsWorld) pods(name string, n int, index, statefulSet string) []types.UID {
	const prefix = "leaderworkerset.sigs.k8s.io/"
	return w.plain(name, n, ownedBy("StatefulSet", statefulSet),
		label("muster.dev/gang", "true"), label(prefix+"name", "serve"), label(prefix+"group-index", "0"), label(prefix+"worker-index", index))
}

func (w lwsWorld) leader() []types.UID { return w.pods("leader", 1, "0", "leaders") }
func (w lwsWorld) workers(statefulSet string) []types.UID {
	return w.pods("worker", 2, "1", statefulSet)
}

func TestNewLeaderWaitsForWorkersOfItsOwn(t *testing.T) {
	for _, c := range []struct {
		age   time.Duration
		crash bool
	}{{0, false}, {time.Hour, false}, {time.Hour, true}} {
		w := newLWSWorld(t, 3)
		leader, workers := w.leader(), w.workers("old")
		w.ready(slices.Concat(leader, workers)...)
		w.wait(c.age)
		w.remove(leader...)
		leader = w.leader()
		if c.crash {
			w.Restart()
		}
		w.bound(0, leader...)
		w.says(leader[0], "1 of 3 members exist")

		// Their StatefulSet replaces the workers until it is collected itself.
		w.remove(workers...)
		workers = w.workers("old")
		w.bound(0, slices.Concat(leader, workers)...)
		w.remove(workers...)
		w.bound(3, slices.Concat(leader, w.workers("new"))...)
	}
}

func TestWorkersThatAreNeverCollectedCountAgain(t *testing.T) {
	w := newLWSWorld(t, 3)
	leader := w.leader()
	w.ready(slices.Concat(leader, w.workers("orphan"))...)
	w.remove(leader...)
	leader = w.leader()
	w.wait(59 * time.Second)
	w.bound(0, leader...)
	w.wait(time.Second)
	w.bound(1, leader...)
}

func TestGroupThatIsGoneLeavesNothingToTheNextOfItsName(t *testing.T) {
	w := newLWSWorld(t, 3)
	w.remove(w.leader()...)
	w.DeleteGang(keyOfGroup)
	w.SetGang(keyOfGroup, podgroup.Spec{MinMember: 3})
	w.wait(time.Hour)
	w.bound(3, slices.Concat(w.leader(), w.workers("next"))...)
}

func TestReplacedWorkerNeedsNoQuorum(t *testing.T) {
	w := newLWSWorld(t, 3)
	leader, workers := w.leader(), w.workers("only")
	w.ready(slices.Concat(leader, workers)...)
	w.Restart()
	w.remove(workers[0])
	w.bound(1, w.pods("worker", 1, "1", "only")...)
}
