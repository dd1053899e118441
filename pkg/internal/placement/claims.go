package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
	"github.com/muster-scheduler/muster/pkg/internal/placement/volumes"
)

// demands is what the pods of a request want of devices and volumes, by UID.
type demands struct {
	devices map[types.UID]*devices.Demand
	volumes map[types.UID]*volumes.Demand
}

// claimProblem is why the shape can have no node, whatever is free. Its message is empty if it can.
func (s *shape) claimProblem() (problem claim.Problem) {
	if s.devices != nil {
		problem = s.devices.Problem
	}
	if s.volumes != nil {
		problem = cmp.Or(problem, s.volumes.Problem)
	}
	return problem
}

// shares reports whether the first of the shape's pods to be placed confines others, by a claim that they have in common.
func (s *shape) shares() bool { return s.devices.Shares() || s.volumes.Shares() }

// countsDevices reports whether the pods want devices, or minResources may.
func (p *problem) countsDevices() bool {
	return len(p.demands.devices) > 0 || slices.ContainsFunc(slices.Collect(maps.Keys(p.MinResources)), p.inventory.Serves)
}

// deviceClass is the class of which all pods that want devices want any. It is empty if they want others, or choose.
func (p *problem) deviceClass() string {
	classes := sets.New[string]()
	for _, s := range p.shapes {
		if s.devices != nil {
			classes.Insert(s.devices.Class())
		}
	}
	if len(classes) != 1 {
		return ""
	}
	return classes.UnsortedList()[0]
}

// claimsNeedOrder reports whether what a pod gets depends on which pods went before, beyond their number. The first
// devices or volumes that suit one pod may be the only ones that suit another.
func (p *problem) claimsNeedOrder() bool {
	var withDevices, withVolumes int
	for _, s := range p.shapes {
		if s.shares() {
			return true
		}
		if s.devices != nil {
			withDevices++
		}
		if s.volumes.Competes() {
			withVolumes++
		}
	}
	return withDevices > 1 && p.deviceClass() == "" || withVolumes > 1
}

// fitsClaims refuses a node on which one more pod of the shape would not get its devices and volumes.
func (t *trial) fitsClaims(p *probe, node *v1.Node) *fwk.Status {
	if status := t.volumes.Fit(p.volumes, node); status != nil {
		return status
	}
	_, status := t.devices.Fit(p.devices, node)
	return status
}

// sharing finds the members that share a claim which is yet to be settled, and the sets of nodes within which they can.
func (t *trial) sharing() (shapes []*probe, domains map[string][]int) {
	shapes = slices.DeleteFunc(slices.Clone(t.shapes), func(p *probe) bool { return !p.shares() })
	if len(shapes) == 0 || t.sharedDomains != nil {
		return shapes, t.sharedDomains
	}
	t.sharedDomains = map[string][]int{}
	for node, info := range t.nodes {
		reach, usable := "", true
		if d := shapes[0].devices; d.Shares() {
			reach, usable = t.devices.Reach(d, info.Node())
		}
		if d := shapes[0].volumes; d.Shares() {
			reach += d.Reach(info.Node())
		}
		if usable {
			t.sharedDomains[reach] = append(t.sharedDomains[reach], node)
		}
	}
	return shapes, t.sharedDomains
}

func (p *probe) lacksDevices() bool {
	for _, status := range p.rejections {
		if p.devices != nil && (status.Plugin() == names.DynamicResources || status.Plugin() == reservedPlugin) {
			return true
		}
	}
	return false
}

// shortage is for so many pods that found no place, taken to be of the smallest shape that lacks devices.
func (t *trial) shortage(pods int) *devices.Shortage {
	resources, size := sets.New[v1.ResourceName](), int64(math.MaxInt64)
	for _, p := range t.shapes {
		if p.lacksDevices() {
			wanted, least := p.devices.Wants()
			resources, size = resources.Insert(wanted...), min(size, least)
		}
	}
	return t.devices.Shortage(t.nodes, sets.List(resources), int64(pods), size)
}

// freeEnded does without the pods whose devices are about to be freed, or with false waits for them no more.
func (t *trial) freeEnded(pods []types.UID, free bool) {
	for _, uid := range pods {
		if free {
			t.devices.Remove(uid)
		} else {
			t.devices.Restore(uid)
		}
	}
}

// writes lists the claims that must be settled before the members have their cycles. pods are those of the steps.
// An extender may yet refuse a member's node, so with one a member's own volumes are left to kube-scheduler.
func (t *trial) writes(placed []step, pods []*v1.Pod) []claim.Write {
	writes := t.devices.Writes(pods, t.demands.devices)
	for i, st := range placed {
		writes = t.volumes.Writes(writes, st.standIn.GetPod().UID, t.demands.volumes[pods[i].UID], len(st.probe.framework.Extenders()) == 0)
	}
	return writes
}

// lackOfClaims returns a shortfall if the pods whose claims are in order are no quorum, or nil.
func (p *problem) lackOfClaims() capacity.Shortfall {
	atBest, lack := p.minimums(), &lackOfClaims{}
	var messages []string
	for _, s := range p.shapes {
		if problem := s.claimProblem(); problem.Message == "" {
			atBest.take(s.set, len(s.pods))
		} else {
			messages = append(messages, problem.Message)
			lack.unchanged = append(lack.unchanged, problem)
		}
	}
	if atBest.met() || len(messages) == 0 {
		return nil
	}
	lack.why = reason.Waitf(v1alpha1.ReasonWaitingForClaims, "%s", slices.Min(messages))
	return lack
}

// lackOfClaims is a shortfall that no node makes up for.
type lackOfClaims struct {
	why reason.Wait
	// unchanged lists the problems whose claim and class have not changed since.
	unchanged []claim.Problem
	// best is the most that a change has promised.
	best capacity.Hint
}

func (l *lackOfClaims) Why() reason.Wait     { return l.why }
func (l *lackOfClaims) Concerns(string) bool { return false }

func (l *lackOfClaims) Causes() capacity.Causes                { return capacity.AnyCause }
func (l *lackOfClaims) Recount(capacity.Present) capacity.Hint { return l.best }

func (l *lackOfClaims) Observe(change capacity.Change) (hint capacity.Hint) {
	defer func() { l.best = max(l.best, hint) }()
	before := len(l.unchanged)
	if change.Object != "" {
		l.unchanged = slices.DeleteFunc(l.unchanged, func(p claim.Problem) bool { return p.Claim == change.Object || p.Class == change.Object })
	}
	switch {
	case change.Cause == capacity.RolledBack:
		return capacity.Possible // it ends an allocation that was on its way
	case len(l.unchanged) == before:
		return capacity.Unchanged
	case len(l.unchanged) == 0:
		return capacity.Likely
	default:
		return capacity.Possible
	}
}

// timedOut is the shortfall of pods whose devices take too long to find. Each plan for them stalls all others, so they
// get few.
type timedOut struct{}

func (timedOut) Why() reason.Wait {
	return reason.Waitf(v1alpha1.ReasonWaitingForClaims, "no devices for its ResourceClaims were found within %v; their selectors and constraints allow too many choices", devices.Patience)
}

func (timedOut) Concerns(string) bool                   { return false }
func (timedOut) Causes() capacity.Causes                { return capacity.AnyCause }
func (timedOut) Recount(capacity.Present) capacity.Hint { return capacity.Closer }
func (timedOut) Observe(capacity.Change) capacity.Hint  { return capacity.Closer }
