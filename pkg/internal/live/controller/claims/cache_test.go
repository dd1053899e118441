package claims

import (
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/util/assumecache"
)

type assumeCache struct{ *assumecache.AssumeCache }

func (a assumeCache) AssumeClaimAfterAPICall(c *resourceapi.ResourceClaim) error { return a.Assume(c) }

func TestRollbackDoesNotBringAFreedAllocationBack(t *testing.T) {
	for _, watchFirst := range []bool{false, true} {
		cache := assumeCache{assumecache.NewAssumeCache(klog.Background(), nil, "ResourceClaim", "", nil)}
		allocated := &resourceapi.ResourceClaim{
			ObjectMeta: metav1.ObjectMeta{Name: "c", ResourceVersion: "1"}, Status: resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{}},
		}
		freed := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "c", ResourceVersion: "2"}}
		isFree := func(when string) {
			if c, err := cache.Get("c"); err != nil || c.(*resourceapi.ResourceClaim).Status.Allocation != nil {
				t.Errorf("with the watch first: %t; the claim is allocated %s: %v", watchFirst, when, err)
			}
		}
		assumecache.AddTestObject(cache.AssumeCache, allocated)
		if watchFirst {
			assumecache.UpdateTestObject(cache.AssumeCache, freed)
		}
		Assume(cache, freed)
		isFree("after the write")
		assumecache.UpdateTestObject(cache.AssumeCache, freed)
		cache.Restore("c")
		isFree("after a rollback")
	}
}
