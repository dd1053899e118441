package settings

import (
	"cmp"
	"slices"

	"k8s.io/klog/v2"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/apis/config"
)

// packingWeight lets one GPU of eight, which is 12 points, outweigh the 500 that the default scores can add up to.
const packingWeight = 50

// written is what a file says, where the defaults that were filled in would hide it.
type written struct {
	Profiles []struct {
		PluginConfig []struct {
			Name string `json:"name"`
			Args struct {
				ScoringStrategy *struct{} `json:"scoringStrategy"`
			} `json:"args"`
		} `json:"pluginConfig"`
	} `json:"profiles"`
}

func (w written) hasScoringStrategy(profile int) bool {
	for i := 0; profile < len(w.Profiles) && i < len(w.Profiles[profile].PluginConfig); i++ {
		if entry := w.Profiles[profile].PluginConfig[i]; entry.Name == names.NodeResourcesFit && entry.Args.ScoringStrategy != nil {
			return true
		}
	}
	return false
}

// addPacking enables Packing in each profile that has Coscheduling, unless that disables it or has a strategy of its own.
func (s *Settings) addPacking(logger klog.Logger, file []byte) error {
	var w written
	if err := yaml.Unmarshal(file, &w); err != nil {
		return err
	}
	for i, profile := range s.Profiles {
		p, isPacking := profile.Plugins, named(config.PackingName)
		var enabled, disabled bool
		byScore := slices.ContainsFunc(p.Score.Enabled, isPacking)
		var weight int32
		for _, set := range []*schedconfig.PluginSet{&p.Score, &p.MultiPoint, &p.PreScore} {
			if at := slices.IndexFunc(set.Enabled, isPacking); at >= 0 {
				enabled, weight = true, cmp.Or(weight, set.Enabled[at].Weight)
			}
			disabled = disabled || slices.ContainsFunc(set.Disabled, isPacking)
			set.Enabled = slices.DeleteFunc(set.Enabled, isPacking)
		}
		if disabled && !byScore || !enabled && (!s.gangProfiles.Has(profile.SchedulerName) || w.hasScoringStrategy(i)) {
			continue
		}
		// It is listed at each point, so that it outlasts a "*" that disables the default plugins there.
		p.PreScore.Enabled = append(p.PreScore.Enabled, schedconfig.Plugin{Name: config.PackingName})
		p.Score.Enabled = append(p.Score.Enabled, schedconfig.Plugin{Name: config.PackingName, Weight: cmp.Or(weight, packingWeight)})
		logger.Info("Enabled Packing", "profile", profile.SchedulerName, "weight", cmp.Or(weight, packingWeight))
	}
	return nil
}
