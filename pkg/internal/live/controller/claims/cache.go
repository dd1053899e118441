package claims

import (
	"strconv"

	resourceapi "k8s.io/api/resource/v1"
)

// Cache is kube-scheduler's view of the ResourceClaims.
type Cache interface {
	AssumeClaimAfterAPICall(*resourceapi.ResourceClaim) error
}

// Assume shows the cache a version of a claim until its watch does.
//
// The cache skips an event for the version that it has assumed, and a later rollback by DynamicResources restores the last one
// that it did not skip. That would be an old version, with no event to follow. So the claim is assumed as the version just before.
// A write that starts from that copy conflicts, and is repeated.
func Assume(cache Cache, c *resourceapi.ResourceClaim) {
	version, err := strconv.ParseInt(c.ResourceVersion, 10, 64)
	if err != nil {
		return // the cache would refuse it
	}
	assumed := c.DeepCopy()
	assumed.ResourceVersion = strconv.FormatInt(version-1, 10)
	_ = cache.AssumeClaimAfterAPICall(assumed) // it fails if the watch is ahead
}
