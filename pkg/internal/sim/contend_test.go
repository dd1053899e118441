package sim

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// preemptor is a gang of one-GPU members, or without members a plain pod.
type preemptor struct {
	team              string
	priority, members int
}

// contend has a borrower's pod fill each node, and preemptors arrive while those exit. It fails if they are then planned
// again and again, though nothing changes but that their backoffs end.
func (w *world) contend(nodes []int, preemptors []preemptor) {
	w.t.Helper()
	w.quota("c", "{min: {gpu: 0}}")
	for i, size := range nodes {
		w.plain(fmt.Sprint("c-victim", i), 1, gpus(size), grace(30), on(fmt.Sprint("n", i)))
	}
	for i, p := range preemptors {
		if name := fmt.Sprint(p.team, "-", i); p.members == 0 {
			w.plain(name, 1, priority(p.priority))
		} else {
			w.gang(name, p.members, priority(p.priority))
		}
		w.wait(time.Second)
	}
	before := w.Plans
	if w.wait(20 * time.Second); w.Plans-before > 10*len(preemptors) {
		w.t.Fatalf("P3: %d plans while the victims exit:\n%s", w.Plans-before, w.describe())
	}
}

func TestPreemptorsDoNotPassOneAnotherInACircle(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.quota("a", "{min: {gpu: 1}}")
	w.quota("b", "{min: {gpu: 2}}")
	w.contend([]int{2}, []preemptor{{"a", 2, 2}, {"b", 0, 1}, {"a", 1, 0}, {"b", 2, 2}, {"b", 1, 1}})
}

func TestPreemptorsDoNotMakeBorrowersOfOneAnotherInTurn(t *testing.T) {
	w := newWorld(t, "{}", 4)
	w.quota("a", "{min: {gpu: 3}}")
	w.quota("b", "{min: {gpu: 4}}")
	w.contend([]int{4}, []preemptor{{"a", 1, 0}, {"a", 1, 2}, {"a", 1, 0}, {"b", 0, 2}, {"a", 2, 2}})
}

func TestWorkWithinMinPassesABorrowerThatHasLostOnlyAMember(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.quota("a", "{min: {gpu: 0}}")
	w.quota("b", "{min: {gpu: 2}}")
	w.bound(1, w.plain("a-victim", 1, gpus(2), grace(30))...)
	borrower := w.gang("a-g", 2, priority(1))
	w.bound(0, append(borrower, w.members("a-g", 1, priority(1))...)...)
	w.Remove(borrower[0])
	w.run()
	owner := w.gang("b-g", 2)
	w.wait(31 * time.Second)
	w.bound(2, owner...)
	w.bound(0, borrower[1])
	if w.Pod(borrower[1]) == nil {
		t.Fatalf("the borrower started first, and was reclaimed from:\n%s", w.describe())
	}
}

func TestPreemptorsComeToRestWhileTheirVictimsExit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.SliceOfN(rapid.IntRange(2, 4), 1, 2).Draw(t, "nodes")
		w := newWorld(t, fmt.Sprintf("{reserveAfterSeconds: %d}", 5*rapid.IntRange(0, 1).Draw(t, "reserving")), nodes...)
		for _, team := range []string{"a", "b"} {
			w.quota(team, fmt.Sprintf("{min: {gpu: %d}, max: {gpu: %d}}", rapid.IntRange(1, 4).Draw(t, "min"), rapid.IntRange(4, 8).Draw(t, "max")))
		}
		w.contend(nodes, rapid.SliceOfN(rapid.Custom(func(t *rapid.T) preemptor {
			return preemptor{rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "team"), rapid.IntRange(0, 2).Draw(t, "priority"), rapid.IntRange(0, 2).Draw(t, "members")}
		}), 4, 8).Draw(t, "preemptors"))
	})
}
