package sim

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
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
	*objects
	// stockDRA is nil if the profile does without.
	stockDRA fwk.ReservePlugin
	// Filters counts the planner's runs of the Filter plugins, each for one pod on one node.
	Filters int
}

// countingFramework counts the runs of the Filter plugins.
type countingFramework struct {
	framework.Framework
	filters *int
}

func (c countingFramework) RunFilterPlugins(ctx context.Context, state fwk.CycleState, pod *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	*c.filters++
	return c.Framework.RunFilterPlugins(ctx, state, pod, node)
}

// newKubeScheduler leaves out of a profile the plugins that the simulator calls itself.
func newKubeScheduler(ctx context.Context, profile *schedconfig.KubeSchedulerProfile, percentageOfNodesToScore int32) (*kubeScheduler, error) {
	metrics.Register()
	p, without := profile.Plugins, sets.New(config.CoschedulingName, config.ConcurrencyLimitName, config.CapacitySchedulingName)
	for _, set := range []*schedconfig.PluginSet{&p.MultiPoint, &p.PreEnqueue, &p.PreFilter, &p.Filter, &p.PostFilter, &p.PreScore, &p.Score, &p.Reserve, &p.Permit, &p.PreBind} {
		set.Enabled = slices.DeleteFunc(set.Enabled, func(plugin schedconfig.Plugin) bool { return without.Has(plugin.Name) })
	}
	p.QueueSort.Enabled = []schedconfig.Plugin{{Name: names.PrioritySort}}
	registry := plugins.NewInTreeRegistry()
	registry[packing.Name] = packing.New
	ctx = klog.NewContext(ctx, quiet)
	k := &kubeScheduler{cache: internalcache.New(ctx, nil, false, false), snapshot: internalcache.NewEmptySnapshot(), nominations: &nominations{}}
	var err error
	if k.objects, err = newObjects(ctx); err != nil {
		return nil, err
	}
	k.framework, err = frameworkruntime.NewFramework(ctx, registry, profile, frameworkruntime.WithParallelism(1),
		frameworkruntime.WithSnapshotSharedLister(k.snapshot), frameworkruntime.WithPodNominator(k.nominations), frameworkruntime.WithInformerFactory(k.informers),
		frameworkruntime.WithSharedDRAManager(k.objects), frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(k.informers.Storage().V1().CSINodes().Lister())))
	if err != nil {
		return nil, err
	}
	for _, plugin := range k.framework.EnqueueExtensions() {
		if plugin.Name() == names.DynamicResources {
			k.stockDRA = plugin.(fwk.ReservePlugin)
		}
	}
	k.planner = placement.NewPlanner(map[string]framework.Framework{SchedulerName: countingFramework{k.framework, &k.Filters}}, percentageOfNodesToScore)
	return k, nil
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

// NewPlanner returns the real planner for some nodes, the pods on them, and objects as for SetObject. The pods to plan must name SchedulerName.
func NewPlanner(ctx context.Context, s *settings.Settings, nodes []*v1.Node, bound []*v1.Pod, objects []metav1.Object) (plan.Planner, error) {
	k, err := newKubeScheduler(ctx, s.Profiles[0].DeepCopy(), 0)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		k.cache.AddNode(quiet, node)
	}
	for _, pod := range bound {
		_, failed := k.set(pod, true)
		err = cmp.Or(err, failed, k.cache.AddPod(quiet, pod))
	}
	for _, object := range objects {
		_, failed := k.set(object, true)
		err = cmp.Or(err, failed)
	}
	return k.planner, cmp.Or(err, k.cache.UpdateSnapshot(quiet, k.snapshot))
}
