// Package packing is the Packing plugin: pods that ask for GPUs fill nodes, and other pods keep off those nodes.
//
// A node's score depends on that node alone, since a plan scores a node by itself once it has changed.
package packing

import (
	"context"
	"iter"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
	"github.com/muster-scheduler/muster/pkg/internal/placement/devices"
)

// Name is the plugin's name in a scheduler config.
const Name = config.PackingName

// Plugin scores nodes by their scarce resources: the extended ones, and the node-local devices of each DRA driver.
type Plugin struct {
	ignored sets.Set[v1.ResourceName]
	// dra is nil without the feature.
	dra       fwk.SharedDRAManager
	selectors devices.Selectors
}

var (
	_ fwk.PreScorePlugin = (*Plugin)(nil)
	_ fwk.ScorePlugin    = (*Plugin)(nil)
	_ fwk.SignPlugin     = (*Plugin)(nil)
)

// New is the plugin's factory.
func New(_ context.Context, raw runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	args, err := config.DecodePackingArgs(raw)
	return &Plugin{ignored: sets.New(args.IgnoredResources...), dra: handle.SharedDRAManager(), selectors: devices.NewSelectors()}, err
}

// Name implements fwk.Plugin.
func (p *Plugin) Name() string { return Name }

// SignPod adds nothing: the default plugins sign all that a score depends on.
func (p *Plugin) SignPod(context.Context, *v1.Pod) ([]fwk.SignFragment, *fwk.Status) { return nil, nil }

// state is what PreScore has found out.
type state struct {
	// requests holds the pod's extended resources that are scarce.
	requests map[v1.ResourceName]int64
	drivers
	// trial is set in a plan, whose placements the claims do not show.
	trial *devices.Ledger
}

func (s *state) Clone() fwk.StateData { return s }

// PreScore skips a pod that says itself where it would like to go.
func (p *Plugin) PreScore(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, feasible []fwk.NodeInfo) *fwk.Status {
	if hasPreferences(pod) {
		return fwk.NewStatus(fwk.Skip)
	}
	s, requests := &state{requests: map[v1.ResourceName]int64{}}, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, amount := range requests {
		if p.isScarce(name) && amount.Sign() > 0 {
			s.requests[name] = amount.Value()
		}
	}
	var err error
	if s.drivers, err = p.readDevices(ctx, pod, requests, feasible); err != nil {
		return fwk.AsStatus(err)
	}
	if s.ranked {
		return fwk.NewStatus(fwk.Skip)
	}
	if data, err := cycle.Read(devices.StateKey); err == nil {
		s.trial = data.(*devices.Ledger)
	}
	cycle.Write(Name, s)
	return nil
}

func hasPreferences(pod *v1.Pod) bool {
	a := pod.Spec.Affinity
	return placement.PrefersNeighbours(pod) || a != nil && a.NodeAffinity != nil && len(a.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0
}

// isScarce tells an extended resource by its domain. The API server has checked the rest of its name.
func (p *Plugin) isScarce(name v1.ResourceName) bool {
	return strings.Contains(string(name), "/") && !strings.Contains(string(name), v1.ResourceDefaultNamespacePrefix) && !p.ignored.Has(name)
}

// share is how much of one scarce resource a node has, how much of it is in use, and how much the pod asks for.
type share struct{ allocatable, used, request int64 }

func (p *Plugin) shares(s *state, node fwk.NodeInfo) iter.Seq[share] {
	return func(yield func(share) bool) {
		allocatable := node.GetAllocatable().GetScalarResources()
		for name, amount := range allocatable {
			if amount > 0 && p.isScarce(name) && !yield(share{amount, node.GetRequested().GetScalarResources()[name], s.requests[name]}) {
				return
			}
		}
		for driver, own := range s.byNode[node.Node().Name] {
			own.used += s.trial.Added(node.Node().Name, driver)
			if own.request = s.asked(driver, allocatable); !yield(own) {
				return
			}
		}
	}
}

// Score is how full the fullest of the pod's scarce resources would be. For a pod that asks for none, it falls with each
// that the node has, and further the more of that is idle.
func (p *Plugin) Score(ctx context.Context, cycle fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	data, err := cycle.Read(Name)
	if err != nil {
		return 0, fwk.AsStatus(err)
	}
	isPreference := func(taint *v1.Taint) bool { return taint.Effect == v1.TaintEffectPreferNoSchedule }
	if _, avoided := corehelpers.FindMatchingUntoleratedTaint(klog.FromContext(ctx), node.Node().Spec.Taints, pod.Spec.Tolerations, isPreference, true); avoided {
		return 0, nil
	}
	s := data.(*state)
	var fullest, penalty float64
	for r := range p.shares(s, node) {
		total, used := float64(r.allocatable), float64(min(r.used, r.allocatable))
		if penalty += 2 - used/total; r.request > 0 {
			fullest = max(fullest, min(used+float64(r.request), total)*float64(fwk.MaxScore)/total)
		}
	}
	if len(s.requests)+len(s.demands) > 0 {
		return int64(fullest), nil
	}
	return int64(float64(fwk.MaxScore) / (1 + penalty)), nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (p *Plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
