package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// evicts fails unless the count is as wanted after an hour.
func (w *world) evicts(count *int, want int) {
	w.t.Helper()
	if w.wait(time.Hour); *count != want {
		w.t.Fatalf("%d evictions, want %d:\n%s", *count, want, w.describe())
	}
}

func TestOwnerReclaimsOnePodThoughItsQuotaDoesNotNameCPU(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 5)
		w.quota("a", "{min: {gpu: 4}}")
		w.quota("b", "{min: {gpu: 1}}")
		evictions := w.recreating()
		w.bound(5, w.plain("a-pod", 5, cpus(1), priority(100))...)
		w.bound(1, submit(w, "b-owner", 1, cpus(1))...)
		w.evicts(evictions, 1)
	})
}

func TestEvictionsStopOnceEachTeamHasWhatItCanGet(t *testing.T) {
	w := newWorld(t, "{}", 11)
	w.quota("a", "{min: {gpu: 5}}")
	w.quota("b", "{min: {gpu: 5}}")
	evictions := w.recreating()
	w.bound(5, w.plain("a-pod", 5, gpus(2), grace(10))...)
	w.plain("b-pod", 5, gpus(2), grace(10))
	w.evicts(evictions, 2)
	w.hasGPUs("a", 6)
	w.hasGPUs("b", 4)
}

func TestBorrowersReservationDoesNotKeepOutAGangWithinMin(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{reserveAfterSeconds: 10}", 2, 2)
		w.quota("a", "{min: {gpu: 0}}")
		w.quota("b", "{min: {gpu: 2}}")
		evictions := w.recreating()
		w.bound(1, w.plain("a-running", 1, gpus(2), priority(5))...)
		old := w.gang("a-old", 4, priority(5))
		w.wait(time.Minute)
		w.says(old[0], "is held for it")
		owner := submit(w, "b-owner", 2)
		w.bound(len(owner), owner...)
		w.evicts(evictions, 0)
	})
}

func TestOnlyAQuorumWithinMinReclaimsAndVictimsDoNotGetTheRoomBack(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		for _, crash := range []bool{false, true} {
			w := newWorld(t, "{}", 8)
			w.quota("a", "{min: {gpu: 0}}")
			w.quota("b", "{min: {gpu: 4}}")
			evictions := w.recreating()
			w.bound(8, slices.Concat(w.plain("a-slow", 6, grace(40), priority(9)), w.plain("a-fast", 2, priority(8)))...)
			submit(w, "b-large", 6)
			submit(w, "b-meek", 4, never)
			w.evicts(evictions, 0)

			owner := submit(w, "b-owner", 4, priority(1))
			if w.wait(10 * time.Second); crash {
				w.Restart()
			}
			w.says(owner[0], "waits for them to exit")
			w.hasGPUs("a", 4)
			w.wait(30 * time.Second)
			w.bound(len(owner), owner...)
			w.evicts(evictions, 4)
		}
	})
}

func TestGangGoesWholeAndDoesNotReclaimInReturn(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{min: {gpu: 4}}")
	w.quota("b", "{min: {gpu: 4}}")
	evictions := w.recreating()
	w.bound(8, w.gang("a-g", 8)...)
	w.bound(4, w.gang("b-g", 4)...)
	w.evicts(evictions, 8)
	w.hasGPUs("a", 0)
	evicted := w.status("a-g").Conditions[slices.IndexFunc(w.status("a-g").Conditions, func(c metav1.Condition) bool { return c.Type == v1alpha1.ConditionEvicted })]
	if want := "gang b/b-g, which is within its quota's min"; !strings.Contains(evicted.Message, want) {
		t.Errorf("the record says %q, want %q", evicted.Message, want)
	}
}

func TestNobodyIsReclaimedUnlessTheBorrowersHaveEnough(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 8)
		w.quota("a", "{min: {gpu: 2}}")
		w.quota("b", "{min: {gpu: 4}}")
		w.quota("c", "{min: {gpu: 0}}")
		evictions := w.recreating()
		untouchable := slices.Concat(w.plain("none", 2), w.plain("c-foreign", 2, foreign))
		w.bound(8, append(w.plain("a-pod", 4), untouchable...)...)
		owner := submit(w, "b-owner", 3)
		w.evicts(evictions, 0)
		w.end(untouchable[0])
		w.evicts(evictions, 2)
		w.bound(len(owner), owner...)
	})
}

func TestVictimsComeFromTheTeamThatBorrowsMostWithTasksLast(t *testing.T) {
	w := newWorld(t, "{}", 9)
	w.quota("a", "{min: {gpu: 2}}")
	w.quota("b", "{min: {gpu: 1}}")
	w.quota("c", "{min: {gpu: 9}}")
	little := w.plain("a-pod", 4)
	tasks := w.plain("b-task", 2, label(v1alpha1.LabelPipeline, "p"), label(v1alpha1.LabelRun, "r"))
	low, high := w.plain("b-low", 1, priority(1)), w.plain("b-high", 2, priority(2))
	w.bound(9, slices.Concat(little, tasks, low, high)...)
	w.bound(1, w.gang("c-one", 1)...)
	w.bound(0, low...)
	w.bound(2, w.gang("c-two", 2)...)
	w.bound(0, high...)
	w.bound(3, w.gang("c-three", 3)...)
	w.hasGPUs("a", 2)
	w.hasGPUs("b", 1)
}

func TestSurplusMembersDoNotReclaimButAReplacementDoes(t *testing.T) {
	w := newWorld(t, "{}", 8)
	w.quota("a", "{min: {gpu: 0}}")
	w.quota("b", "{min: {gpu: 4}}")
	evictions := w.recreating()
	w.bound(8, w.plain("a-pod", 8)...)
	w.group("b-g", 2)
	members := slices.Concat(w.members("b-g", 3), w.members("b-g", 1, gpus(4)))
	w.evicts(evictions, 2)
	w.bound(2, members...)

	w.Remove(members[2])
	w.Remove(members[3])
	w.Exit(members[0], v1.PodFailed)
	w.hasGPUs("a", 7)
	w.bound(1, w.members("b-g", 1)...)
}

func TestYoungGangIsShieldedUntilItsMinimumRuntimeIsOver(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{quota: {minRuntimeSeconds: 300}}", 4)
		w.quota("a", "{min: {gpu: 0}}")
		w.quota("b", "{min: {gpu: 4}}")
		submit(w, "a-young", 4)
		w.wait(100 * time.Second)
		owner := submit(w, "b-owner", 2)
		w.run()
		w.Restart()
		w.wait(199 * time.Second)
		w.hasGPUs("a", 4)
		w.wait(time.Second)
		w.bound(len(owner), owner...)
	})
}

func TestPriorityDoesNotTakeATeamBelowItsMin(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		for _, name := range []string{"b", "none"} {
			w := newWorld(t, "{}", 4)
			w.quota("a", "{min: {gpu: 3}}")
			w.quota("b", "{min: {gpu: 0}}")
			evictions := w.recreating()
			w.bound(4, w.plain("a-pod", 4)...)
			submit(w, name+"-two", 2, priority(100))
			w.evicts(evictions, 0)
			w.bound(1, submit(w, name+"-one", 1, priority(200))...)
			w.hasGPUs("a", 3)
			system := submit(w, name+"-system", 2, priority(2e9))
			w.wait(time.Hour)
			w.bound(len(system), system...)
		}
	})
}

func TestTeamThatComesToBorrowIsReclaimedFrom(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 2, 2)
		tainted := w.nodes["n1"].DeepCopy()
		taint(tainted)
		w.SetNode(tainted)
		w.quota("a", "{min: {gpu: 2}}")
		w.quota("b", "{min: {gpu: 2}}")
		w.bound(2, w.plain("a-pod", 2)...)
		owner := submit(w, "b-owner", 2)
		w.wait(time.Hour)
		w.bound(0, owner...)
		w.plain("a-more", 2, tolerant)
		w.wait(5 * time.Second)
		w.bound(len(owner), owner...)
	})
}

func TestBorrowerOfWhatIsNotLackingStays(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 4)
		w.quota("a", "{min: {gpu: 4, cpu: 1}}")
		w.quota("b", "{min: {gpu: 4, cpu: 20}}")
		evictions := w.recreating()
		w.bound(4, w.plain("a-pod", 4, cpus(2))...)
		submit(w, "b-owner", 2, cpus(1))
		w.evicts(evictions, 0)
	})
}

func TestTeamsThatEachBorrowWhatTheOtherOwnsLeaveEachOtherAlone(t *testing.T) {
	for _, specs := range [][2]string{
		{"{min: {gpu: 4}, max: {cpu: 64}}", "{min: {cpu: 64}, max: {gpu: 4}}"},
		{"{min: {gpu: 4}, max: {cpu: 64}}", "{min: {gpu: 4}, max: {cpu: 64}}"},
	} {
		w := newWorld(t, "{}", 4)
		w.quota("a", specs[0])
		w.quota("b", specs[1])
		evictions := w.recreating()
		w.bound(1, w.plain("a-pod", 1, gpus(4), cpus(64))...)
		w.plain("b-pod", 1, gpus(4), cpus(64))
		w.evicts(evictions, 0)
	}
}

func TestResourceThatOnlyMaxNamesIsBorrowed(t *testing.T) {
	w := newWorld(t, "{}", 4)
	w.quota("a", "{min: {cpu: 64}, max: {gpu: 4}}")
	w.quota("b", "{min: {gpu: 4}}")
	w.bound(4, w.plain("a-pod", 4, cpus(1))...)
	w.bound(2, w.gang("b-owner", 2, cpus(1))...)
}

func TestDevicesAreReclaimed(t *testing.T) {
	bothWays(t, "{}", []int{4}, func(t *testing.T, c *controllers) {
		c.quota("a", "{min: {gpu: 2}}")
		c.quota("b", "{min: {gpu: 2}}")
		c.lag = 2 * time.Second
		evictions := c.recreating()
		c.bound(4, c.plain("a-pod", 4, priority(9))...)
		owners := []types.UID{c.gang("b-g", 1)[0], c.plain("b-pod", 1)[0]}
		c.evicts(evictions, 2)
		c.bound(2, owners...)
	})
}

func TestClaimantKeepsItsRoomWhileTheLastOfItsVictimsExit(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 8, 4)
		w.quota("a", "{min: {gpu: 6}}")
		w.quota("b", "{min: {gpu: 4}}")
		w.quota("c", "{min: {gpu: 3}}")
		w.group("a-g", 8)
		w.bound(8, append(w.members("a-g", 2, grace(20)), w.members("a-g", 6, grace(50))...)...)
		bystander := w.plain("c-pod", 1, gpus(4))
		w.bound(1, bystander...)
		owner := submit(w, "b-owner", 4)
		w.wait(49 * time.Second)
		w.says(owner[0], "waits for them to exit")
		w.wait(time.Second)
		w.bound(len(owner)+1, append(owner, bystander...)...)
	})
}

func TestPodThatWaitsReclaimsAsSoonAsThereAreQuotas(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 4)
		w.teams.Insert("a", "b")
		w.bound(4, w.plain("a-pod", 4)...)
		owner := submit(w, "b-owner", 2)
		w.bound(0, owner...)
		w.quota("a", "{min: {gpu: 2}}")
		w.quota("b", "{min: {gpu: 2}}")
		w.bound(len(owner), owner...)
	})
}

func TestRoomIsNotKeptForEverForVictimsThatOutstayTheirGrace(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{reserveAfterSeconds: 0}", 4)
		w.quota("a", "{min: {gpu: 0}}")
		w.quota("b", "{min: {gpu: 4}}")
		stuck := w.plain("a-stuck", 1, gpus(2))
		w.bound(1, stuck...)
		w.Edit(stuck[0], func(pod *v1.Pod) { pod.DeletionTimestamp = new(w.timestamp()) })
		submit(w, "b-owner", 4)
		w.run()
		small := w.plain("small", 1)
		w.bound(0, small...)
		w.wait(2 * time.Minute)
		w.bound(1, small...)
	})
}

func TestOwnerPassesABorrowersPreemptionOnlyOnce(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 0}", 2)
	w.quota("a", "{min: {gpu: 2}}")
	w.plain("low", 1, gpus(2), grace(20))
	w.run()
	borrower := w.gang("high", 2, priority(5))
	w.run()
	owner := w.plain("a-first", 1)
	w.wait(time.Minute)
	w.bound(1, owner...)

	w.plain("low", 1, grace(20))
	w.run()
	w.end(owner...)
	w.wait(5 * time.Second)
	w.plain("a-second", 1)
	w.wait(time.Minute)
	w.bound(2, borrower...)
}

func TestOwnerPassesThePreemptionOfAPodWithoutAQuotaOnlyOnce(t *testing.T) {
	c := newDRAWorld(t, "{}", 2)
	c.byClaim = true
	c.quota("a", "{min: {gpu: 2}}")
	c.bound(1, c.plain("low", 1, gpus(2), grace(20))...)
	borrower := c.plain("high", 1, gpus(2), priority(5))
	c.run()
	owner := c.plain("a-first", 1)
	c.wait(30 * time.Second)
	c.bound(1, owner...)

	c.wait(5 * time.Minute)
	c.bound(1, c.plain("low", 1, grace(20))...)
	c.end(owner...)
	c.wait(5 * time.Second)
	c.plain("a-second", 1)
	c.wait(time.Minute)
	c.bound(1, borrower...)
}

func TestReplacementThatBacksOffPreemptsAgainAfterwards(t *testing.T) {
	w := newWorld(t, "{}", 2)
	w.quota("a", "{min: {gpu: 0}}")
	gang := w.gang("a-g", 2, priority(5))
	w.bound(2, gang...)
	w.Remove(gang[0])
	low := w.plain("low", 1, grace(5))
	w.bound(1, low...)
	replacement := w.members("a-g", 1, priority(5))
	w.run()
	w.Remove(low[0])
	w.plain("a-intruder", 1, on("n0"))
	w.wait(9 * time.Second)
	w.bound(0, replacement...)
	w.wait(3 * time.Second)
	w.bound(1, replacement...)
}

func TestSpareThatHasPreemptedHoldsNothingOnceItsGangIsEvicted(t *testing.T) {
	for _, underQuota := range []bool{false, true} {
		w := newWorld(t, "{}", 2, 1)
		if underQuota {
			w.quota("a", "{min: {gpu: 0}}")
		}
		low := w.plain("low", 1, grace(30), on("n1"))
		w.bound(2, w.gang("a-g", 2, priority(1))...)
		spare := w.members("a-g", 1, priority(1))[0]
		nominated := func(want string) {
			if w.run(); w.Pod(spare).Status.NominatedNodeName != want {
				t.Fatalf("under a quota: %t; the spare is not nominated to %q:\n%s", underQuota, want, w.describe())
			}
		}
		nominated("n1")
		w.bound(1, w.plain("urgent", 1, gpus(2), priority(2))...)
		nominated("")
		w.Remove(low[0])
		w.bound(1, w.plain("other", 1)...)
	}
}

func TestQuotaThatMakesNoSenseShieldsNoBorrower(t *testing.T) {
	for spec, keeps := range map[string]int64{"{min: {gpu: 3}, max: {gpu: 1}}": 3, "{max: {gpu: -1}}": 2} {
		w := newWorld(t, "{}", 4)
		w.quota("a", "{min: {gpu: 3}}")
		w.quota("b", "{min: {gpu: 2}}")
		w.bound(4, w.plain("a-pod", 4)...)
		w.quota("a", spec)
		w.plain("b-owner", 2)
		w.hasGPUs("a", keeps)
	}
}

func TestClaimantThatMaxComesToHoldGivesUpItsRoom(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{}", 4)
		w.quota("a", "{min: {gpu: 0}}")
		w.quota("b", "{min: {gpu: 4}}")
		w.bound(1, w.plain("a-slow", 1, gpus(4), grace(20))...)
		owner := submit(w, "b-owner", 4)
		w.run()
		w.quota("b", "{min: {gpu: 2}, max: {gpu: 2}}")
		others := append(w.plain("b-small", 1), w.plain("a-small", 1)...)
		w.wait(20 * time.Second)
		w.bound(2, others...)
		w.held(owner...)
	})
}

func TestVictimThatComesBackDoesNotReserveTheRoomItWasEvictedFrom(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{reserveAfterSeconds: 10}", 6)
		w.quota("a", "{min: {cpu: 64}, max: {gpu: 8}}")
		w.quota("b", "{min: {gpu: 4}}")
		evictions := w.recreating()
		w.gang("a-g", 2, gpus(2), cpus(1), priority(2))
		w.wait(time.Minute)
		owner := submit(w, "b-owner", 3)
		w.evicts(evictions, 2)
		w.bound(len(owner), owner...)
	})
}

func TestPreemptionWithinATeamStartsNoCircleThroughABorrower(t *testing.T) {
	w := newWorld(t, "{}", 1, 1)
	w.quota("a", "{min: {gpu: 1}}")
	w.quota("b", "{min: {gpu: 0}}")
	evictions := w.recreating()
	borrower := w.plain("b-pod", 1, cpus(64), priority(2))
	w.bound(2, append(w.plain("a-low", 1, cpus(64)), borrower...)...)
	high := w.plain("a-high", 1, gpus(0), cpus(64), priority(1))
	w.evicts(evictions, 0)

	w.end(borrower...)
	w.plain("filler", 1, gpus(0), cpus(64), priority(9))
	w.evicts(evictions, 1)
	w.bound(1, high...)
}

func TestGangReclaimsNothingThatOnlyItsSparesLack(t *testing.T) {
	w := newWorld(t, "{}", 3)
	w.quota("a", "{min: {gpu: 3}, max: {cpu: 1000}}")
	w.quota("b", "{min: {gpu: 2, cpu: 32}}")
	evictions := w.recreating()
	w.bound(2, append(w.plain("a-pod", 1, gpus(2), cpus(16)), w.plain("b-pod", 1)...)...)
	w.group("b-g", 1)
	w.members("b-g", 2, cpus(32))
	w.evicts(evictions, 0)
}

func TestTeamsWhoseMinimumsDoNotFitTogetherStopEvictingEachOther(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{reserveAfterSeconds: 0}", 3)
		w.quota("a", "{min: {gpu: 2}}")
		w.quota("b", "{min: {gpu: 2}}")
		evictions := w.recreating()
		small := submit(w, "a-small", 2, grace(30))
		w.bound(len(small), small...)
		claimant := submit(w, "b-small", 2, grace(30))
		large := submit(w, "a-large", 3, priority(1), grace(30))
		rival := submit(w, "b-large", 3, priority(1), grace(30))
		w.evicts(evictions, 0)

		for _, uid := range slices.Concat(rival, claimant) {
			w.Delete(uid)
		}
		w.evicts(evictions, len(small))
		w.bound(len(large), large...)
	})
}

func TestTeamPreemptsItsOwnWorkWithinMinWhileAnotherWaitsForItsMin(t *testing.T) {
	bothKinds(t, func(t *testing.T, submit submitter) {
		w := newWorld(t, "{reserveAfterSeconds: 0}", 3)
		w.quota("a", "{min: {gpu: 3}}")
		w.quota("b", "{min: {gpu: 2}}")
		evictions := w.recreating()
		w.bound(3, w.plain("a-low", 3)...)
		submit(w, "b-claimant", 2, onlyOn("missing"))
		high := submit(w, "a-high", 2, priority(1))
		w.evicts(evictions, 2)
		w.bound(len(high), high...)
	})
}

func TestTeamThatMayNotPreemptItsOwnWorkTakesOtherVictims(t *testing.T) {
	w := newWorld(t, "{}", 3, 3)
	w.quota("a", "{min: {gpu: 2}}")
	w.quota("b", "{min: {gpu: 2}}")
	own, other := w.plain("a-small", 1, gpus(2), on("n0")), w.plain("none", 1, gpus(3), priority(1), on("n1"))
	w.bound(2, slices.Concat(own, other)...)
	w.plain("b-small", 1, gpus(2), onlyOn("missing"))
	w.run()
	large := w.gang("a-large", 1, gpus(3), priority(2))
	w.wait(time.Minute)
	w.bound(2, slices.Concat(own, large)...)
}

func TestGangPreemptsItsOwnTeamOnceItWouldNoLongerBorrow(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 0}", 4, 2)
	w.quota("a", "{min: {gpu: 4}}")
	w.quota("b", "{min: {gpu: 1}}")
	low, elsewhere := w.plain("a-low", 1, gpus(4), on("n0")), w.plain("a-elsewhere", 1, gpus(2), on("n1"))
	w.plain("b-claimant", 1, onlyOn("missing"))
	w.run()
	high := w.gang("a-high", 1, gpus(4), priority(1), onlyOn("n0"))
	w.wait(time.Minute)
	w.bound(1, low...)

	w.end(elsewhere...)
	w.wait(5 * time.Second)
	w.bound(1, high...)
}

func TestSpareOfAnotherTeamKeepsNobodyFromPreempting(t *testing.T) {
	w := newWorld(t, "{}", 3, 1)
	w.quota("a", "{min: {gpu: 2}}")
	w.quota("b", "{min: {gpu: 2}}")
	w.group("b-gang", 1)
	w.bound(2, append(w.plain("a-small", 1, gpus(2), on("n0")), w.members("b-gang", 2, onlyOn("n1"))...)...)
	large := w.plain("a-large", 1, gpus(3), priority(1))
	w.wait(5 * time.Second)
	w.bound(1, large...)
}

func TestGangThatLacksNoDeviceReclaimsNone(t *testing.T) {
	bothWays(t, "{}", []int{5}, func(t *testing.T, c *controllers) {
		c.quota("a", "{min: {gpu: 2}, max: {cpu: 1000}}")
		c.quota("b", "{min: {gpu: 2}, max: {cpu: 1000}}")
		evictions := c.recreating()
		c.group("b-g", 2)
		c.bound(3, c.members("b-g", 3, cpus(16))...)
		c.gang("a-g", 2, cpus(32))
		c.evicts(evictions, 0)
	})
}

func TestGangThatLacksOnlyDevicesReclaimsNoCPU(t *testing.T) {
	bothWays(t, "{}", []int{4, 4}, func(t *testing.T, c *controllers) {
		c.quota("a", "{min: {gpu: 4, cpu: 0}}")
		c.quota("b", "{min: {gpu: 8, cpu: 100}}")
		evictions := c.recreating()
		c.bound(2, c.plain("a-pod", 2, gpus(2), cpus(1))...)
		c.gang("b-g", 8, cpus(8))
		c.evicts(evictions, 0)
	})
}

func TestGangThatBorrowsLeavesAloneAQuorumWithinMinThatHasSpares(t *testing.T) {
	w := newWorld(t, "{}", 3)
	w.quota("a", "{min: {gpu: 2}, max: {cpu: 1000}}")
	w.quota("b", "{min: {gpu: 2, cpu: 32}}")
	evictions := w.recreating()
	w.group("b-g", 2)
	w.bound(3, w.members("b-g", 3, cpus(16))...)
	claimants := w.gang("a-g", 2, cpus(32))
	if w.wait(10 * time.Second); *evictions > 0 {
		t.Fatalf("%d evictions, want none", *evictions)
	}
	for _, uid := range claimants {
		w.Delete(uid)
	}
	small := w.gang("a-small", 1, cpus(32))
	w.evicts(evictions, 1)
	w.bound(1, small...)
}

func TestGangThatBorrowsTakesAQuorumThatCouldNotReclaimInReturn(t *testing.T) {
	w := newWorld(t, "{}", 3)
	w.quota("a", "{min: {gpu: 2}, max: {cpu: 1000}}")
	w.quota("b", "{min: {gpu: 2}, max: {cpu: 1000}}")
	evictions := w.recreating()
	w.group("b-g", 2)
	w.bound(3, w.members("b-g", 3, cpus(16))...)
	claimants := w.gang("a-g", 2, cpus(32))
	w.evicts(evictions, 3)
	w.bound(2, claimants...)
}

func TestMemberThatItsRoleNeedsIsNoSpareInAReclaim(t *testing.T) {
	w := newWorld(t, "{}", 10)
	w.quota("a", "{min: {gpu: 8}, max: {cpu: 1000}}")
	w.quota("b", "{min: {gpu: 2, cpu: 32}}")
	w.group("b-g", 2)
	leader := w.members("b-g", 1, gpus(8), as("leader"), minPerRole("leader=1"))
	w.bound(3, append(w.members("b-g", 2, minPerRole("leader=1")), leader...)...)
	w.bound(1, w.gang("a-g", 1, gpus(8), cpus(1))...)
}

func TestPreemptorKeepsItsRoomUnderAHoldThatItOutrankedWhenItPreempted(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 60}", 4, 1)
	w.quota("a", "{min: {gpu: 2}}")
	w.quota("b", "{min: {gpu: 2}}")
	w.plain("b-peer", 1, gpus(2), on("n0"))
	borrower := w.plain("b-borrower", 1, gpus(2), grace(30), on("n0"))
	older := w.gang("b-older", 1, gpus(4))
	w.wait(70 * time.Second)
	w.says(older[0], "is held for it")
	claimant := w.gang("a-claimant", 1, gpus(2))
	w.says(claimant[0], "it has preempted pods")
	w.plain("a-foreign", 1, foreign, on("n1"))
	w.wait(10 * time.Second)
	w.Remove(borrower[0])
	w.bound(1, claimant...)
}
