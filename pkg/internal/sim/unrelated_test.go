package sim

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func csiNode(name, driver string, volumes int32) *storagev1.CSINode {
	drivers := []storagev1.CSINodeDriver{{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: &volumes}}}
	return &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: storagev1.CSINodeSpec{Drivers: drivers}}
}

func TestUnrelatedObjectCostsWaitingGangsNothing(t *testing.T) {
	for name, member := range map[string]option{
		"no claims": gpus(2), "a volume to provision": ownVolume("provisioned"), "a local volume": ownVolume("local"), "a shared volume": mounts("data"),
	} {
		for _, gangs := range []int{3, 30} {
			t.Run(fmt.Sprint(name, ", ", gangs), func(t *testing.T) {
				c := newWorld(t, "{reserveAfterSeconds: 0}", 1).withClaims()
				c.DeleteObject(deviceClass(driver, new(string(gpu))))
				c.SetObject(volumeClaim("data", "provisioned", v1.ReadWriteMany))
				c.provision("data", "", "")
				for i := range gangs {
					c.gang(fmt.Sprint("g", i), 2, asks(v1.ResourceCPU, i+1), member)
				}
				c.wait(time.Hour)
				plans, cycles := c.Plans, c.Cycles
				c.SetObject(volumeClaim("other", "provisioned", v1.ReadWriteOnce))
				c.provision("other", "", "")
				for _, object := range []metav1.Object{
					storageClass("other", "other.example.com"), volumeOf("free", "other", "", ""), csiNode("n0", "other.example.com", 1),
					resourceClaim("other", wanting(fabric, 1)), sliceOf(fabric, "n0", 1), deviceClass("other", new("example.com/other")),
				} {
					c.SetObject(object)
					if c.wait(time.Minute); c.Plans != plans || c.Cycles != cycles {
						t.Fatalf("up to a %T, the changes cost %d plans and %d cycles", object, c.Plans-plans, c.Cycles-cycles)
					}
				}
			})
		}
	}
}

func TestClaimOfAnotherPodCostsAGangThatLacksDevicesNothing(t *testing.T) {
	c := newDRAWorld(t, "{reserveAfterSeconds: 0}", 1)
	c.addFabric(1)
	c.gang("g", 2, claimsGPUs(1))
	c.wait(time.Hour)
	plans := c.Plans
	c.SetObject(resourceClaim("channel", wanting(fabric, 1)))
	c.bound(1, c.plain("other", 1, gpus(0), uses("channel"))...)
	if c.wait(time.Minute); c.Plans != plans {
		t.Fatalf("it cost %d plans", c.Plans-plans)
	}
}

func TestVolumeWakesAGangThatCanThenPreempt(t *testing.T) {
	c := newWorld(t, "{reserveAfterSeconds: 0}", 2).withClaims()
	c.bound(2, c.plain("low", 2)...)
	c.SetObject(volumeOf("disk-0", "local", host, "n0"))
	g := c.gang("g", 2, ownVolume("local"), priority(1))
	c.wait(time.Hour)
	c.SetObject(volumeOf("disk-1", "local", host, "n0"))
	c.wait(time.Minute)
	c.bound(2, g...)
}

func TestHigherLimitOfVolumesWakesAGang(t *testing.T) {
	c := newWorld(t, "{reserveAfterSeconds: 0}", 2).withClaims()
	c.SetObject(csiNode("n0", "csi.example.com", 1))
	g := c.gang("g", 2, ownVolume("provisioned"))
	c.wait(time.Hour)
	c.SetObject(csiNode("n0", "csi.example.com", 2))
	c.bound(2, g...)
}

func TestOwnClaimWakesAGangThatWaitsWithItsClass(t *testing.T) {
	c := newWorld(t, "{reserveAfterSeconds: 0}", 2).withClaims()
	for _, name := range []string{"first", "second"} {
		c.SetObject(volumeClaim(name, "local", v1.ReadWriteOnce))
	}
	c.gang("first", 1, mounts("first"))
	c.wait(time.Second)
	second := c.gang("second", 1, mounts("second"))
	c.wait(time.Hour)
	c.provision("second", "", "")
	c.bound(1, second...)
}
