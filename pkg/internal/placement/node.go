package placement

import (
	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

func amountOf(r fwk.Resource, name v1.ResourceName) int64 {
	switch name {
	case v1.ResourceCPU:
		return r.GetMilliCPU()
	case v1.ResourceMemory:
		return r.GetMemory()
	case v1.ResourceEphemeralStorage:
		return r.GetEphemeralStorage()
	default:
		return r.GetScalarResources()[name]
	}
}

func freeOf(node fwk.NodeInfo, name v1.ResourceName) int64 {
	if name == v1.ResourcePods {
		return int64(node.GetAllocatable().GetAllowedPodNumber() - len(node.GetPods()))
	}
	return amountOf(node.GetAllocatable(), name) - amountOf(node.GetRequested(), name)
}

// WithFree adds to a change what no pod on its node has requested, now that it is in the cache.
func WithFree(change capacity.Change, cache internalcache.Cache) capacity.Change {
	if change.Node != "" {
		change.Free = Free(cache, change.Node)
	}
	return change
}

// Free is what no pod on a node has requested. It is nil if there is no such node.
func Free(cache internalcache.Cache, node string) (free capacity.Resources) {
	if info, err := cache.GetNode(node); err == nil && info.Node() != nil {
		free = capacity.Resources{}
		for name := range info.Node().Status.Allocatable {
			free[name] = freeOf(info, name)
		}
	}
	return free
}
