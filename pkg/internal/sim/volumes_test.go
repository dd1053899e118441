package sim

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
)

func TestGangKeepsItsRoomWhileItsSharedVolumeIsProvisioned(t *testing.T) {
	c := newWorld(t, "{}", 1, 1).withClaims()
	c.provisioning = 20 * time.Second
	c.SetObject(volumeClaim("data", "provisioned", v1.ReadWriteMany))
	g := c.gang("g", 2, mounts("data"))
	c.says(g[1], "gang g has its room, and waits for PersistentVolumeClaim data")
	newer := c.plain("newer", 1)
	c.wait(19 * time.Second)
	c.bound(0, append(newer, g...)...)
	c.wait(time.Second)
	c.bound(2, g...)
	c.neverFailed("g")
	c.checkEmpty()
}

func TestGangWhoseVolumeDoesNotComeFreesItsNodesAtItsDeadline(t *testing.T) {
	for name, mount := range map[string]option{"data": mounts("data"), "g-002-scratch": ownVolume("provisioned")} {
		t.Run(name, func(t *testing.T) {
			c := newWorld(t, "{}", 1, 1).withClaims()
			c.stuck = func(claim *v1.PersistentVolumeClaim) bool { return claim.Name == name }
			c.SetObject(volumeClaim("data", "provisioned", v1.ReadWriteMany))
			c.SetGang(c.key("g"), podgroup.Spec{MinMember: 2, Timeout: 5 * time.Second})
			g := c.members("g", 2, mount)
			c.run()
			newer := c.plain("newer", 2)
			c.wait(5 * time.Second)
			c.says(g[0], "PersistentVolumeClaim "+name+" was not ready within 5s")
			c.bound(2, newer...)
			c.end(newer...)
			c.wait(time.Hour)
			c.says(g[0], "PersistentVolumeClaim "+name+" still waits for its volume from csi.example.com")
			if status := c.status("g"); status.Reason != v1alpha1.ReasonWaitingForClaims || status.Gang.FailedAttempts != 1 || status.Gang.ReservedUntil != nil {
				t.Fatalf("its record has %s and %+v", status.Reason, status.Gang)
			}
			c.bound(0, g...)
			c.provision(name, "", "")
			c.bound(2, g...)
		})
	}
}

func TestGangFollowsASharedVolumeIntoItsZone(t *testing.T) {
	c := newWorld(t, "{}").withClaims()
	c.domain(zone, "a", 1, 1)
	c.domain(zone, "b", 1, 1)
	c.stuck = func(*v1.PersistentVolumeClaim) bool { return true }
	c.SetObject(volumeClaim("data", "provisioned", v1.ReadWriteMany))
	g := c.gang("g", 2, mounts("data"))
	c.run()
	other := map[string]string{"a": "b", "b": "a"}[c.nodes[c.volumeClaim("data").Annotations[volume.AnnSelectedNode]].Labels[zone]]
	c.provision("data", zone, other)
	c.bound(2, g...)
	for name := range c.usedBy(g) {
		if c.nodes[name].Labels[zone] != other {
			t.Fatalf("a member is on %s, outside zone %s", name, other)
		}
	}
}

func TestMembersThatShareAReadWriteOnceClaimGoOnOneNode(t *testing.T) {
	c := newWorld(t, "{}", 1, 1).withClaims()
	c.SetObject(volumeClaim("data", "provisioned", v1.ReadWriteOnce))
	g := c.gang("g", 2, mounts("data"))
	c.says(g[0], "the one node that may mount PersistentVolumeClaim data")
	c.SetNode(nodeOf("n2", 2))
	c.wait(time.Second)
	if c.bound(2, g...); !c.usedBy(g).Has("n2") || len(c.usedBy(g)) > 1 {
		t.Fatalf("it is on %v", c.usedBy(g))
	}
}

func TestEachMemberNeedsALocalVolumeOfItsOwn(t *testing.T) {
	c := newWorld(t, "{}", 4, 4, 4).withClaims()
	c.SetObject(volumeOf("disk-0", "local", host, "n0"))
	c.SetObject(volumeOf("disk-1", "local", host, "n1"))
	g := c.gang("g", 3, ownVolume("local"))
	c.wait(time.Minute)
	if c.says(g[0], "2 of 3 fit"); c.boundVolumes() > 0 {
		t.Fatal("a gang that does not fit has bound volumes")
	}
	c.SetObject(volumeOf("disk-2", "local", host, "n1"))
	c.wait(time.Second)
	c.bound(3, g...)
	c.neverFailed("g")
}

func TestGangTakesTheSharedVolumeThatAllOfItCanReach(t *testing.T) {
	c := newWorld(t, "{}").withClaims()
	c.domain(zone, "a", 2)
	c.domain(zone, "b", 1, 1, 1)
	c.SetObject(volumeOf("disk-a", "local", zone, "a"))
	c.SetObject(volumeOf("disk-b", "local", zone, "b"))
	c.SetObject(volumeClaim("data", "local", v1.ReadWriteMany))
	c.bound(3, c.gang("g", 3, mounts("data"))...)
	c.neverFailed("g")
}

func TestPlanCountsEachMembersVolumeAgainstTheNodesLimit(t *testing.T) {
	c := newWorld(t, "{}", 8, 8).withClaims()
	for name := range c.nodes {
		driver := storagev1.CSINodeDriver{Name: "csi.example.com", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(2))}}
		c.SetObject(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}}})
	}
	c.says(c.gang("five", 5, ownVolume("provisioned"))[0], "4 of 5 fit, 2 node(s) exceed max volume count")
	c.bound(4, c.gang("four", 4, ownVolume("provisioned"))...)
	c.neverFailed("four")
}

func TestWhatAVolumeLacksHoldsItsGangAloneAndIsNamed(t *testing.T) {
	c := newWorld(t, "{}", 8).withClaims()
	immediate := storageClass("immediate", "csi.example.com")
	immediate.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	c.SetObject(immediate)
	c.SetObject(volumeClaim("classless", "unknown", v1.ReadWriteMany))
	c.SetObject(volumeClaim("unbound", "immediate", v1.ReadWriteMany))
	for i, tc := range []struct {
		says string
		mend func()
	}{
		{"PersistentVolumeClaim absent does not exist", func() { c.SetObject(volumeClaim("absent", "provisioned", v1.ReadWriteMany)) }},
		{"PersistentVolumeClaim unbound is not bound", func() { c.provision("unbound", "", "") }},
		{"PersistentVolumeClaim classless does not exist", func() { c.SetObject(storageClass("unknown", "csi.example.com")) }},
	} {
		g := c.gang(fmt.Sprint("g", i), 2, mounts(strings.Fields(tc.says)[1]))
		c.wait(time.Minute)
		c.says(g[0], tc.says)
		tc.mend()
		c.bound(2, g...)
	}
}

func TestClaimWhoseClassDoesNotExistWakesItsGangWhenItIsBound(t *testing.T) {
	c := newWorld(t, "{}", 2).withClaims()
	c.SetObject(volumeClaim("data", "manual", v1.ReadWriteMany))
	g := c.gang("g", 2, mounts("data"))
	c.wait(time.Hour)
	c.provision("data", "", "")
	c.bound(2, g...)
}

func TestGangsThatArePlannedInTurnTakeDifferentVolumes(t *testing.T) {
	c := newWorld(t, "{}", 4).withClaims()
	for i := range 4 {
		c.SetObject(volumeOf(fmt.Sprint("disk-", i), "local", host, "n0"))
	}
	both := append(c.gang("a", 2, ownVolume("local")), c.gang("b", 2, ownVolume("local"))...)
	for c.Skip(0); len(c.pending(Cycle)) > 0; {
		c.do(Work{Kind: Cycle})
	}
	c.bound(4, both...)
}
