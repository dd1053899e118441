package sim

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
	"github.com/muster-scheduler/muster/pkg/internal/placement/packing"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

// quiet is the logger of kube-scheduler's parts, so that the log holds only decisions.
var quiet klog.Logger

// kubeScheduler is the real parts of kube-scheduler: a profile's plugins, the cache and its snapshot.
type kubeScheduler struct {
	framework   framework.Framework
	cache       internalcache.Cache
	snapshot    *internalcache.Snapshot
	nominations *nominations
	planner     *placement.Planner
}

// newKubeScheduler leaves out of a profile the plugins that need an API server, and those that the simulator calls itself.
func newKubeScheduler(ctx context.Context, profile *schedconfig.KubeSchedulerProfile, percentageOfNodesToScore int32) (*kubeScheduler, error) {
	metrics.Register()
	p, without := profile.Plugins, sets.New(names.VolumeRestrictions, names.NodeVolumeLimits, names.VolumeBinding, names.VolumeZone, names.DynamicResources,
		config.CoschedulingName, config.ConcurrencyLimitName)
	for _, set := range []*schedconfig.PluginSet{&p.MultiPoint, &p.PreEnqueue, &p.PreFilter, &p.Filter, &p.PostFilter, &p.PreScore, &p.Score, &p.Reserve, &p.Permit, &p.PreBind} {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(plugin schedconfig.Plugin) bool { return without.Has(plugin.Name) })
	}
	p.QueueSort.Enabled = []schedconfig.Plugin{{Name: names.PrioritySort}}
	registry := plugins.NewInTreeRegistry()
	registry[packing.Name] = packing.New
	// With this feature, scoring a GPU asks for the DRA drivers, of which there are none here.
	features := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	features.EnableDRAExtendedResource = false
	registry[names.NodeResourcesFit] = frameworkruntime.FactoryAdapter(features, noderesources.NewFit)
	registry[names.NodeResourcesBalancedAllocation] = frameworkruntime.FactoryAdapter(features, noderesources.NewBalancedAllocation)
	ctx = klog.NewContext(ctx, quiet)
	k := &kubeScheduler{cache: internalcache.New(ctx, nil, false, false), snapshot: internalcache.NewEmptySnapshot(), nominations: &nominations{}}
	// The informers never start, so their listers stay empty.
	var err error
	k.framework, err = frameworkruntime.NewFramework(ctx, registry, profile, frameworkruntime.WithParallelism(1),
		frameworkruntime.WithSnapshotSharedLister(k.snapshot), frameworkruntime.WithPodNominator(k.nominations), frameworkruntime.WithInformerFactory(informers.NewSharedInformerFactory(nil, 0)))
	k.planner = placement.NewPlanner(map[string]framework.Framework{SchedulerName: k.framework}, percentageOfNodesToScore)
	return k, err
}

// nominations follows the pods' status.nominatedNodeName. The plugins only read it.
type nominations struct {
	fwk.PodNominator
	pods   []fwk.PodInfo
	counts func(*v1.Pod) bool
}

// update reports whether the change ended a nomination.
func (n *nominations) update(old, pod *v1.Pod) bool {
	if nominee(old) != "" {
		n.pods = slices.DeleteFunc(n.pods, func(info fwk.PodInfo) bool { return info.GetPod().UID == old.UID })
	}
	if nominee(pod) != "" {
		info, _ := framework.NewPodInfo(pod) // a term that does not parse fails the pod's own cycle
		n.pods = append(n.pods, info)
	}
	return nominee(old) != "" && nominee(old) != nominee(pod)
}

func nominee(pod *v1.Pod) string {
	if pod == nil || !podstate.Waiting(pod) {
		return ""
	}
	return pod.Status.NominatedNodeName
}

func (n *nominations) NominatedPodsForNode(node string) []fwk.PodInfo {
	return slices.DeleteFunc(slices.Clone(n.pods), func(info fwk.PodInfo) bool { return nominee(info.GetPod()) != node || !n.counts(info.GetPod()) })
}

// NewPlanner returns the real planner for some nodes and the pods on them. The pods to plan must name SchedulerName.
func NewPlanner(ctx context.Context, s *settings.Settings, nodes []*v1.Node, bound []*v1.Pod) (plan.Planner, error) {
	k, err := newKubeScheduler(ctx, s.Profiles[0].DeepCopy(), 0)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		k.cache.AddNode(quiet, node)
	}
	for _, pod := range bound {
		err = cmp.Or(err, k.cache.AddPod(quiet, pod))
	}
	return k.planner, cmp.Or(err, k.cache.UpdateSnapshot(quiet, k.snapshot))
}
