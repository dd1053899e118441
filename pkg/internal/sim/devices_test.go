package sim

import (
	"math"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// bothWays runs a test with GPUs that are asked for by name, and with GPUs that are claimed.
func bothWays(t *testing.T, args string, gpus []int, test func(*testing.T, *controllers)) {
	for name, byClaim := range map[string]bool{"by name": false, "by claim": true} {
		t.Run(name, func(t *testing.T) {
			c := newDRAWorld(t, args, gpus...)
			c.byClaim, c.lag = byClaim, 2*time.Second
			test(t, c)
			c.checkEmpty()
		})
	}
}

func (w *world) usedBy(uids []types.UID) sets.Set[string] {
	nodes := sets.New[string]()
	for _, uid := range uids {
		nodes.Insert(w.Pod(uid).Spec.NodeName)
	}
	return nodes
}

func (w *world) neverFailed(gang string) {
	w.t.Helper()
	if status := w.status(gang); status.Gang.FailedAttempts > 0 {
		w.t.Fatalf("gang %s failed an attempt: %s", gang, status.Gang.LastFailure)
	}
}

func TestGangThatIsOneDeviceShortTakesNoneAndCostsNothing(t *testing.T) {
	bothWays(t, "{}", []int{2, 2}, func(t *testing.T, c *controllers) {
		big := c.gang("big", 5)
		c.says(big[0], "4 of 5 fit, short of ")
		cycles := c.Cycles
		c.wait(4 * time.Minute)
		if c.Cycles > cycles+1 || len(c.allocated()) > 0 {
			t.Fatalf("it had %d more cycles, and %v are allocated", c.Cycles-cycles, c.allocated())
		}
		c.bound(4, c.gang("fits", 4)...)
		c.neverFailed("big")
	})
}

func TestMinResourcesCountsDevices(t *testing.T) {
	bothWays(t, "{}", []int{2, 2}, func(_ *testing.T, c *controllers) {
		running := c.plain("running", 2)
		c.run()
		c.SetGang(c.key("g"), podgroup.Spec{MinMember: 2, MinResources: v1.ResourceList{gpu: resource.MustParse("3")}})
		g := c.members("g", 2)
		c.says(g[0], "minResources asks for 3, and 2 is free")
		c.end(running[0])
		c.bound(0, g...)
		c.wait(c.lag)
		c.bound(2, g...)
	})
}

func TestGangPreemptsForDevicesOnceAndKeepsThemFromItsVictimsSuccessors(t *testing.T) {
	bothWays(t, "{}", []int{4, 4}, func(t *testing.T, c *controllers) {
		var low []types.UID
		for i := range 8 {
			low = append(low, c.plain("low", 1, grace(1+i))...)
		}
		c.bound(8, low...)
		high, again := c.gang("high", 4, priority(1)), c.plain("again", 4)
		c.wait(8*time.Second + c.lag)
		c.bound(4, high...)
		c.bound(4, low...)
		c.bound(0, again...)
		if pods := c.Pods(); len(pods) != 12 {
			t.Fatalf("%d pods are left, want 12", len(pods))
		}
	})
}

func TestPlainPodPreemptsForDevicesAndKeepsThem(t *testing.T) {
	bothWays(t, "{}", []int{3}, func(_ *testing.T, c *controllers) {
		low := slices.Concat(c.plain("low", 1, grace(1)), c.plain("low", 1, grace(10)), c.plain("low", 1, grace(20)))
		c.bound(3, low...)
		high, again := c.plain("high", 1, gpus(2), priority(1)), c.plain("again", 1)
		c.wait(20*time.Second + c.lag)
		c.bound(1, high...)
		c.bound(1, low...)
		c.bound(0, again...)
	})
}

func TestVictimsThatShareAClaimGoTogetherOrNotAtAll(t *testing.T) {
	for size, survivors := range map[int]int{2: 2, 4: 0, 5: 4} {
		c := newDRAWorld(t, "{}", 4)
		c.SetObject(resourceClaim("pair", wanting(driver, 2)))
		sharers := c.plain("sharer", 2, gpus(0), uses("pair"))
		low := append(c.plain("low", 2, claimsGPUs(1)), sharers...)
		c.bound(4, low...)
		high := c.gang("high", size, claimsGPUs(1), priority(1))
		c.wait(time.Second)
		c.bound(size%5, high...)
		c.bound(survivors, low...)
		if (c.Pod(sharers[0]) == nil) != (c.Pod(sharers[1]) == nil) {
			t.Fatalf("a gang of %d took one of two sharers", size)
		}
	}
}

func TestHoldKeepsAsManyDevicesAsTheGangNeedsAndNoMore(t *testing.T) {
	bothWays(t, "{reserveAfterSeconds: 10}", []int{4}, func(_ *testing.T, c *controllers) {
		running := slices.Concat(c.plain("running", 2), c.plain("running", 1, gpus(2)))
		c.run()
		g := c.gang("g", 3)
		c.wait(11 * time.Second)
		newer := c.plain("newer", 2)
		c.end(running[:2]...)
		c.wait(time.Minute)
		c.bound(0, newer...)
		c.end(running[2])
		c.wait(c.lag)
		c.bound(3, g...)
		c.bound(1, newer...)
	})
}

func TestHoldForChosenDevicesKeepsAllOfTheirDriver(t *testing.T) {
	c := newDRAWorld(t, "{reserveAfterSeconds: 10}", 4)
	c.templates["first"] = wanting(driver, 1, `device.attributes["gpu.example.com"].index < 2`)
	running := c.plain("running", 2)
	c.run()
	g := c.gang("g", 2, fromTemplate("first"))
	c.wait(11 * time.Second)
	c.end(running[0])
	newer := c.plain("newer", 1)
	c.wait(time.Minute)
	c.bound(0, newer...)
	c.end(running[1])
	c.bound(3, append(g, newer...)...)
}

func TestMembersThatChooseTheirDevicesGoBeforeThoseThatTakeAny(t *testing.T) {
	c := newDRAWorld(t, "{}", 3)
	c.templates["first"] = wanting(driver, 1, `device.attributes["gpu.example.com"].index == 0`)
	c.group("g", 3)
	c.bound(3, append(c.members("g", 2, claimsGPUs(1), cpus(8)), c.members("g", 1, fromTemplate("first"))...)...)
	c.neverFailed("g")
}

func TestGangGetsTheFirstAlternativeOfItsClaimsWhereANodeHasIt(t *testing.T) {
	c := newDRAWorld(t, "{}", 1, 1, 4, 1)
	alternative := func(name, expression string) resourceapi.DeviceSubRequest {
		return resourceapi.DeviceSubRequest{Name: name, DeviceClassName: driver, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1, Selectors: selecting(expression)}
	}
	c.templates["ranked"] = resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "gpu", FirstAvailable: []resourceapi.DeviceSubRequest{
		alternative("best", `device.attributes["gpu.example.com"].index >= 2`), alternative("any", "true"),
	}}}}
	g := c.gang("g", 2, fromTemplate("ranked"))
	if c.bound(2, g...); !c.usedBy(g).Equal(sets.New("n2")) {
		t.Fatalf("it is on %v", c.usedBy(g))
	}
}

func TestGangThatSharesAClaimStartsWhereAllOfItFits(t *testing.T) {
	c := newDRAWorld(t, "{}", 1, 1, 1, 0)
	c.plain("running", 1, gpus(0), cpus(30), on("n0"))
	c.plain("running", 1, gpus(0), cpus(30), on("n2"))
	c.plain("running", 1, gpus(0), cpus(1), on("n1"))
	c.SetObject(resourceClaim("shared", wanting(driver, 1)))
	g := c.gang("g", 3, gpus(0), cpus(20), uses("shared"))
	c.bound(3, g...)
	if !c.usedBy(g).Equal(sets.New("n1")) || len(c.markedClaims()) > 0 {
		t.Fatalf("it is on %v, with %d claims marked", c.usedBy(g), len(c.markedClaims()))
	}
	c.neverFailed("g")
	c.checkEmpty()
}

func TestGangThatSharesAClaimFindsItsNodeAmongMany(t *testing.T) {
	c := newDRAWorld(t, "{}", slices.Repeat([]int{1}, 200)...)
	for name := range c.nodes {
		if name != "n150" {
			c.plain("running", 1, gpus(0), cpus(30), on(name))
		}
	}
	c.SetObject(resourceClaim("shared", wanting(driver, 1)))
	c.bound(3, c.gang("g", 3, gpus(0), cpus(20), uses("shared"))...)
}

func TestSharedClaimIsFreedIfNoMemberComesToUseIt(t *testing.T) {
	for name, mishap := range map[string]func(*controllers, []types.UID){
		"a member goes": func(c *controllers, g []types.UID) { c.Remove(g[1]) },
		"a crash, and the gang goes": func(c *controllers, _ []types.UID) {
			c.DeleteGang(c.key("g"))
			c.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newDRAWorld(t, "{}", 1)
			c.SetObject(resourceClaim("shared", wanting(driver, 1)))
			g := c.gang("g", 2, gpus(0), uses("shared"))
			for len(c.allocated()) == 0 {
				c.do(c.Pending()[0])
			}
			mishap(c, g)
			c.bound(1, c.plain("other", 1)...)
		})
	}
}

func TestPlannedDevicesOfASharedClaimAreTakenBeforeTheyAreWritten(t *testing.T) {
	c := newDRAWorld(t, "{}", 1)
	c.SetObject(resourceClaim("shared", wanting(driver, 1)))
	g := c.gang("g", 2, gpus(0), uses("shared"))
	for len(c.pending(Claims)) == 0 {
		c.do(Work{Kind: Cycle})
	}
	urgent := c.plain("urgent", 1, priority(1), func(pod *v1.Pod) { pod.Spec.PreemptionPolicy = new(v1.PreemptNever) })
	for len(c.pending(Cycle)) > 0 {
		c.do(Work{Kind: Cycle})
	}
	c.bound(2, g...)
	c.bound(0, urgent...)
}

func TestClaimTakesAtMost256Members(t *testing.T) {
	c := newDRAWorld(t, "{}", 0, 0, 0)
	c.addFabric(1)
	c.SetObject(resourceClaim("shared", wanting(fabric, 1)))
	c.says(c.gang("g", 257, gpus(0), uses("shared"))[0], "ResourceClaim shared takes at most 256 pods")
}

func TestClaimThatIsAllocatedAndUnusedDoesNotTieAGangToItsNode(t *testing.T) {
	c := newDRAWorld(t, "{}", 1)
	c.SetObject(resourceClaim("left", wanting(driver, 1)))
	first := c.plain("first", 1, gpus(0), uses("left"))
	c.bound(1, first...)
	left := c.resourceClaims()[0].DeepCopy()
	left.Status.ReservedFor = nil
	c.SetObject(left)
	c.Remove(first[0])
	c.plain("low", 1, gpus(0), cpus(64), priority(-1))
	c.run()
	c.SetNode(nodeOf("n1", 1))
	c.serveByDRA(c.nodes["n1"])
	c.group("g", 2)
	g := append(c.members("g", 1, gpus(0), cpus(1), uses("left")), c.members("g", 1, gpus(0))...)
	c.wait(time.Second)
	if c.bound(2, g...); len(c.Pods()) != 3 {
		t.Fatal("it preempted")
	}
}

func TestWhatAClaimLacksHoldsItsGangAloneAndIsNamed(t *testing.T) {
	for _, tc := range []struct {
		says, reason string
		member       option
		mend         func(*controllers)
	}{
		{"ResourceClaim absent does not exist", v1alpha1.ReasonWaitingForClaims, uses("absent"), func(c *controllers) { c.SetObject(resourceClaim("absent", wanting(driver, 1))) }},
		{"DeviceClass unknown does not exist", v1alpha1.ReasonWaitingForClaims, fromTemplate("classless"), func(c *controllers) {
			class := deviceClass(driver, nil)
			class.Name = "unknown"
			c.SetObject(class)
		}},
		{"ResourceClaimTemplate absent", v1alpha1.ReasonWaitingForClaims, fromTemplate("absent"), func(c *controllers) {
			c.templates["absent"] = wanting(driver, 1)
			for _, pod := range c.where("g", func(*v1.Pod) bool { return true }) {
				c.generate(pod)
			}
		}},
		{"no such key: colour", v1alpha1.ReasonUnschedulable, fromTemplate("failing"), nil},
		{"short of deviceclass.resource.kubernetes.io/" + driver, v1alpha1.ReasonUnschedulable, fromTemplate("huge"), nil},
	} {
		t.Run(tc.says, func(t *testing.T) {
			c := newDRAWorld(t, "{}", 4)
			c.templates["classless"], c.templates["huge"] = wanting("unknown", 1), wanting(driver, math.MaxInt64)
			c.templates["failing"] = wanting(driver, 1, `device.attributes["gpu.example.com"].colour == "red"`)
			g := c.gang("g", 2, gpus(0), tc.member)
			c.wait(time.Hour)
			if c.says(g[1], tc.says); c.status("g").Reason != tc.reason || c.status("g").Gang.ReservedUntil != nil {
				t.Fatalf("its record has %+v", c.status("g"))
			}
			if c.bound(2, c.gang("other", 2)...); tc.mend != nil {
				tc.mend(c)
				c.bound(2, g...)
			}
		})
	}
}

func TestMembersWithClaimsOfTheirOwnShareAPlan(t *testing.T) {
	c := newDRAWorld(t, "{}", 2)
	c.byClaim = true
	for _, name := range []string{"a", "b", "c"} {
		c.gang(name, 3, ownVolume("provisioned"))
	}
	c.run()
	plans := c.Plans
	c.SetObject(sliceOf(fabric, "n0", 1))
	if c.wait(time.Minute); c.Plans != plans+1 {
		t.Fatalf("a change cost three like gangs %d plans", c.Plans-plans)
	}
}

func TestMembersThatNeedAFeatureOfTheNodeAreAShapeOfTheirOwn(t *testing.T) {
	w := newWorld(t, "{}", 4)
	restartsAll := func(pod *v1.Pod) {
		pod.Spec.Containers[0].RestartPolicyRules = []v1.ContainerRestartRule{{Action: v1.ContainerRestartRuleActionRestartAllContainers}}
	}
	w.bound(0, w.gang("picky", 2, restartsAll)...)
	w.bound(2, w.gang("plain", 2)...)
}

func TestGangThatSharesAClaimKeepsItsRoomThroughACrashAmidItsBindings(t *testing.T) {
	c := newDRAWorld(t, "{}", 0, 0, 0)
	c.addFabric(1)
	c.SetObject(resourceClaim("shared", wanting(fabric, 1)))
	g := c.gang("g", 256, gpus(0), uses("shared"))
	for len(c.pending(Bind)) == 0 {
		c.do(c.Pending()[0])
	}
	c.do(c.pending(Bind)[0])
	c.Restart()
	c.do(Work{Kind: Cycle})
	if status, _ := c.Admitter().Describe(subject.ID{Namespace: team, Subject: c.gangs[c.key("g")].Subject}, nil); len(status.Gang.Reserved) == 0 {
		t.Fatal("no room is held for the members that were not bound")
	}
	c.bound(256, g...)
}

func TestPlainPodGivesUpAnUnusedClaimBeforeItPreempts(t *testing.T) {
	c := newDRAWorld(t, "{}", 1, 1)
	left := resourceClaim("left", wanting(driver, 1))
	left.Status.Allocation = &resourceapi.AllocationResult{NodeSelector: volumeOf("", "", host, "n0").Spec.NodeAffinity.Required}
	left.Status.Allocation.Devices.Results = []resourceapi.DeviceRequestAllocationResult{{Request: "devices", Driver: driver, Pool: "n0", Device: "device-0"}}
	c.SetObject(left)
	low := c.plain("low", 1, gpus(0), cpus(64), on("n0"))
	c.bound(2, append(c.plain("high", 1, gpus(0), cpus(1), uses("left"), priority(1)), low...)...)
}

func TestScatteredDevicesDoNotWakeAGangAtOnceAndAWholeNodeDoes(t *testing.T) {
	c := newDRAWorld(t, "{reserveAfterSeconds: 0}", 2, 2, 2)
	running := map[string][]types.UID{}
	for _, uid := range c.plain("running", 6) {
		c.run()
		running[c.Pod(uid).Spec.NodeName] = append(running[c.Pod(uid).Spec.NodeName], uid)
	}
	g := c.gang("g", 1, gpus(2))
	c.run()
	c.end(running["n0"][0])
	c.run()
	plans := c.Plans
	c.end(running["n1"][0], running["n2"][0])
	if c.run(); c.Plans != plans {
		t.Fatalf("it had %d plans", c.Plans-plans)
	}
	c.end(running["n1"][1])
	c.bound(1, g...)
}

func TestSharedClaimStaysAllocatedWhileAVictimMayStillBeBound(t *testing.T) {
	c := newDRAWorld(t, "{}", 1)
	c.SetObject(resourceClaim("shared", wanting(driver, 1)))
	c.gang("g", 2, gpus(0), uses("shared"))
	c.run()
	for _, pod := range c.Pods() {
		c.Remove(pod.UID)
	}
	c.wait(time.Minute)
	c.members("g", 2, gpus(0), uses("shared"))
	for len(c.pending(Bind)) < 2 {
		c.do(c.Pending()[0])
	}
	c.edit("g", pausing(true))
	for _, work := range c.Pending() {
		if work.Kind != Bind && work.Kind != Evict {
			c.do(work)
		}
	}
	if !c.Admitter().Claims(c.key("g")).InUse || len(c.allocated()) == 0 {
		t.Fatalf("the claim is given up amid the bindings:\n%s", c.describe())
	}
	if c.wait(time.Minute); len(c.allocated()) > 0 {
		t.Errorf("%v stay allocated", c.allocated())
	}
}

func TestCPUThatFreesBesideDevicesWakesAGangThatADevicePluginRefused(t *testing.T) {
	w := newWorld(t, "{reserveAfterSeconds: 0}", 1, 1)
	w.withClaims().serveByDRA(w.nodes["n1"])
	w.plain("gpu", 1, on("n0"))
	cpu := w.plain("cpu", 1, gpus(0), cpus(64), on("n1"))
	g := w.gang("g", 1, cpus(1))
	w.bound(0, g...)
	w.end(cpu...)
	w.wait(5 * time.Second)
	w.bound(1, g...)
}

func TestDevicesThatFreeWakeAGangWhoseAffinityHidTheirLack(t *testing.T) {
	c := newDRAWorld(t, "{reserveAfterSeconds: 0}", 1)
	c.lag = 5 * time.Second
	holder := c.plain("holder", 1)
	c.bound(1, holder...)
	c.group("g", 2)
	g := append(c.members("g", 1, near("worker", host), sliced(host+"=2")), c.members("g", 1, role("worker"), gpus(0), cpus(1), sliced(host+"=2"))...)
	c.bound(0, g...)
	c.end(holder...)
	c.wait(10 * time.Second)
	c.bound(2, g...)
}
