// Package coscheduling is the Coscheduling plugin: it adapts the framework's extension points to the
// PodGroupManager and the planner.
package coscheduling

import (
	"context"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/hooks"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
)

// Name is the plugin's name in a scheduler config.
const Name = config.CoschedulingName

// Plugin serves every profile that enables it.
type Plugin struct {
	desk *admitter.Admitter
	keys sortKeys
	// handle is any profile's: they share the snapshot, the informers and the waiting pods.
	handle  fwk.Handle
	planner *placement.Planner
	// preempting names the profiles that have DefaultPreemption.
	preempting sets.Set[string]

	// recovered is true once room is kept for the gangs that a crash left short.
	recovered bool
}

var (
	_ fwk.QueueSortPlugin   = (*Plugin)(nil)
	_ fwk.PreEnqueuePlugin  = (*Plugin)(nil)
	_ fwk.EnqueueExtensions = (*Plugin)(nil)
	_ fwk.SignPlugin        = (*Plugin)(nil)
	_ fwk.PreFilterPlugin   = (*Plugin)(nil)
	_ fwk.FilterPlugin      = (*Plugin)(nil)
	_ fwk.PostFilterPlugin  = (*Plugin)(nil)
	_ fwk.ReservePlugin     = (*Plugin)(nil)
	_ fwk.PermitPlugin      = (*Plugin)(nil)
	_ hooks.Plugin          = (*Plugin)(nil)
)

// New returns the plugin. It is of no use until Connect.
func New(d *admitter.Admitter) *Plugin { return &Plugin{desk: d, preempting: sets.New[string]()} }

// Connect gives the plugin the profiles, which exist only after every plugin does.
func (p *Plugin) Connect(profiles map[string]framework.Framework, percentageOfNodesToScore int32) error {
	for name, profile := range profiles {
		p.handle = profile
		if !preempts(profile) {
			continue
		}
		if err := p.guardMembers(profile); err != nil {
			return err
		}
		p.preempting.Insert(name)
	}
	p.planner = placement.NewPlanner(profiles, percentageOfNodesToScore)
	return nil
}

// current is the informer's version of a pod, or nil if it is gone.
func (p *Plugin) current(namespace, name string, uid types.UID) *v1.Pod {
	pod, err := p.handle.SharedInformerFactory().Core().V1().Pods().Lister().Pods(namespace).Get(name)
	if err != nil || pod.UID != uid {
		return nil
	}
	return pod
}

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

const parked = "the pod waits with its gang"

// Gates is true for the members of a parked gang.
func (p *Plugin) Gates(pod *v1.Pod) bool {
	key, member := subject.GangOf(pod)
	if !member {
		return false
	}
	_, mayRun := p.orderOf(key, pod)
	return !mayRun
}

// PreEnqueue gates a queued pod whose gang has been parked since, and fixes the other members' sort key.
func (p *Plugin) PreEnqueue(_ context.Context, pod *v1.Pod) *fwk.Status {
	key, member := subject.GangOf(pod)
	if !member {
		p.keys.drop(pod.UID)
		return nil
	}
	order, mayRun := p.orderOf(key, pod)
	if !mayRun {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, parked)
	}
	p.keys.set(pod, order)
	return nil
}

func (p *Plugin) orderOf(key podgroup.Key, pod *v1.Pod) (order podgroup.Order, mayRun bool) {
	p.desk.Read(func(s *admitter.State, _ time.Time) {
		mayRun = s.Open && s.Gangs.MayRun(key, pod.UID)
		if mayRun {
			order = s.Gangs.OrderOf(key)
		}
	})
	return order, mayRun
}

// EventsToRegister asks for a pod's own edits only. The desk wakes parked pods for everything else, so that an
// event costs nothing for each pod that it does not concern.
func (p *Plugin) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{
		{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.Update}, QueueingHintFn: IsSchedulableAfterMetadataChange},
	}, nil
}

// IsSchedulableAfterMetadataChange requeues a pod whose labels or annotations changed.
func IsSchedulableAfterMetadataChange(_ klog.Logger, _ *v1.Pod, oldObj, newObj any) (fwk.QueueingHint, error) {
	old, pod, err := util.As[*v1.Pod](oldObj, newObj)
	if err != nil || old == nil || !maps.Equal(old.Labels, pod.Labels) || !maps.Equal(old.Annotations, pod.Annotations) {
		return fwk.Queue, err
	}
	return fwk.QueueSkip, nil
}

// SignPod lets plain pods be batched, but not members, whose node a plan chooses.
func (p *Plugin) SignPod(_ context.Context, pod *v1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	if _, member := subject.GangOf(pod); member {
		return nil, fwk.NewStatus(fwk.Unschedulable, "members of a gang are planned together")
	}
	return nil, nil
}
