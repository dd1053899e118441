package settings

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"

	"github.com/muster-scheduler/muster/apis/config"
)

const byRequests = "Muster scores nodes by their pods' requests, not by measured load"

// lacking has the plugins of scheduler-plugins that Muster does not have, each with what comes nearest.
var lacking = map[string]string{
	"CrossNodePreemption":        "a gang preempts across nodes without it",
	"LoadVariationRiskBalancing": byRequests,
	"LowRiskOverCommitment":      byRequests,
	"NetworkOverhead":            "pod affinity keeps pods near each other",
	"NodeResourceTopologyMatch":  "the kubelet's Topology Manager still aligns a pod, but may refuse it on the node that was chosen",
	"NodeResourcesAllocatable":   "Packing keeps GPUs together, and the scoringStrategy of NodeResourcesFit packs or spreads the rest",
	"Peaks":                      byRequests,
	"PodState":                   "no score favours nodes with terminating pods",
	"PreemptionToleration":       "a higher PriorityClass keeps a pod from being preempted",
	"QOSSort":                    "a PriorityClass orders the queue",
	"SySched":                    "pod anti-affinity keeps pods apart",
	"TargetLoadPacking":          byRequests,
	"TopologicalSort":            "a PriorityClass orders the queue",
}

// Lacking names those plugins.
func Lacking() []string { return sets.List(sets.KeySet(lacking)) }

// ChartDefaults names those of them that upstream's chart enables unless it is told otherwise.
func ChartDefaults() []string {
	return []string{"NodeResourceTopologyMatch", "NodeResourcesAllocatable"}
}

// dropChartDefaults lets a profile start that has all the default plugins of upstream's chart: nobody has asked for those two.
func dropChartDefaults(logger klog.Logger, profiles []schedconfig.KubeSchedulerProfile) {
	for _, profile := range profiles {
		set := &profile.Plugins.MultiPoint
		missing := func(name string) bool { return !slices.ContainsFunc(set.Enabled, named(name)) }
		if slices.ContainsFunc(append(ChartDefaults(), config.CoschedulingName, config.CapacitySchedulingName), missing) {
			continue
		}
		for _, name := range ChartDefaults() {
			set.Enabled = slices.DeleteFunc(set.Enabled, named(name))
			logger.Info("Going on without a default plugin of scheduler-plugins' chart that Muster does not have", "profile", profile.SchedulerName, "plugin", name, "instead", lacking[name])
		}
	}
}

// refuseLacking names each such plugin that a profile enables. Arguments for one that is not enabled do no harm.
func refuseLacking(profiles []schedconfig.KubeSchedulerProfile) error {
	var errs []error
	for _, profile := range profiles {
		used := sets.New(profile.Plugins.Names()...)
		for _, plugin := range profile.Plugins.MultiPoint.Enabled {
			used.Insert(plugin.Name)
		}
		for _, name := range sets.List(used.Intersection(sets.KeySet(lacking))) {
			errs = append(errs, fmt.Errorf("profile %s: Muster does not have scheduler-plugins' %s; remove it from plugins and pluginConfig (%s)",
				profile.SchedulerName, name, lacking[name]))
		}
	}
	return errors.Join(errs...)
}
