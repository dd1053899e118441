package placement

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	schedutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// interest is which changes of volumes, devices and other objects can help some pods. It follows from what the pods ask
// for and not from why nodes refused them: a full node hides what their claims lack there, on which preempting depends.
type interest struct {
	refs sets.Set[claim.Ref]
	// all is true if the profile has a Filter of which it is not known what it reads.
	all bool
}

func (p *problem) findInterest() interest {
	i := interest{refs: sets.New(p.Claims()...)}
	extended := func(name v1.ResourceName) {
		if schedutil.IsDRAExtendedResourceName(name) {
			i.refs.Insert(claim.Ref{Kind: claim.Resource, Name: string(name)})
		}
	}
	for name := range p.MinResources {
		extended(name)
	}
	for _, s := range p.shapes {
		for name := range s.requests {
			extended(name)
		}
		i.refs.Insert(volumes.InlineRefs(s.inline)...)
		i.all = i.all || p.planner.unknownFilters.Has(s.pods[0].Spec.SchedulerName)
	}
	for _, d := range p.demands.volumes {
		i.refs.Insert(d.Refs()...)
	}
	for _, d := range p.demands.devices {
		i.refs.Insert(d.Refs()...)
	}
	if p.countsDevices() {
		i.refs.Insert(claim.Ref{Kind: claim.Devices})
	}
	return i
}

// Claims implements plan.Problem.
func (p *problem) Claims() (refs []claim.Ref) {
	for _, pod := range p.pods {
		refs = append(append(refs, p.demands.volumes[pod.UID].Described()...), p.demands.devices[pod.UID].Described()...)
	}
	return refs
}

// causes lists those of the changes that the interest may include.
func (i interest) causes() (causes capacity.Causes) {
	if i.all {
		return causes.With(capacity.VolumesChanged, capacity.DevicesChanged, capacity.DeviceClassChanged, capacity.OtherObjectChanged)
	}
	for ref := range i.refs {
		switch ref.Kind {
		case claim.Resource:
			causes = causes.With(capacity.DeviceClassChanged)
		case claim.Devices, claim.ResourceClaim:
			causes = causes.With(capacity.DevicesChanged, capacity.DeviceClassChanged)
		default:
			causes = causes.With(capacity.VolumesChanged)
		}
	}
	return causes
}

// includes is true of any change that is not an object's.
func (i interest) includes(change capacity.Change) bool {
	return i.all || !change.Cause.OfObject() || slices.ContainsFunc(change.Affected, i.refs.Has)
}

// anyUnknown reports whether one of some plugins is neither kube-scheduler's nor Muster's.
func anyUnknown(names sets.Set[string]) bool {
	known := sets.KeySet(plugins.NewInTreeRegistry()).Insert(config.CoschedulingName, config.ConcurrencyLimitName, config.CapacitySchedulingName)
	return !known.IsSuperset(names)
}
