// Package settings reads a KubeSchedulerConfiguration and completes it for Muster, for the scheduler and the simulator alike.
package settings

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/manifests"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
)

// Settings is a scheduler configuration, completed for Muster.
type Settings struct {
	*schedconfig.KubeSchedulerConfiguration
	Coscheduling config.CoschedulingArgs
	Limits       config.ConcurrencyLimitArgs
	// Names names all profiles, and the others those that enable each plugin.
	Names, gangProfiles, limitProfiles, quotaProfiles sets.Set[string]
}

// Read is the content of the file that Load would parse.
func Read(path string) ([]byte, error) {
	if path == "" {
		return manifests.SchedulerConfig(), nil
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return data, err
}

// Load reads a configuration file, or the shipped configuration if path is empty.
func Load(logger klog.Logger, path string) (*Settings, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	s, err := Parse(logger, data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// Parse is Load for the content of a file.
func Parse(logger klog.Logger, data []byte) (*Settings, error) {
	obj, kind, err := scheme.Codecs.UniversalDecoder().Decode(data, nil, nil)
	if err != nil {
		return nil, err
	}
	cfg, ok := obj.(*schedconfig.KubeSchedulerConfiguration)
	if !ok {
		return nil, fmt.Errorf("want a KubeSchedulerConfiguration, got a %s", kind.Kind)
	}
	cfg.APIVersion = kind.GroupVersion().String()
	dropChartDefaults(logger, cfg.Profiles)
	if err := refuseLacking(cfg.Profiles); err != nil {
		return nil, err
	}

	s := &Settings{KubeSchedulerConfiguration: cfg, Names: sets.New[string](), gangProfiles: sets.New[string](), limitProfiles: sets.New[string](), quotaProfiles: sets.New[string]()}
	if s.Coscheduling, err = sharedArgs(cfg.Profiles, config.CoschedulingName, config.DecodeCoschedulingArgs); err != nil {
		return nil, err
	}
	if s.Limits, err = sharedArgs(cfg.Profiles, config.ConcurrencyLimitName, config.DecodeConcurrencyLimitArgs); err != nil {
		return nil, err
	}
	if _, err = sharedArgs(cfg.Profiles, config.PackingName, config.DecodePackingArgs); err != nil {
		return nil, err
	}
	s.arrangeProfiles(logger)
	if err := s.addPacking(logger, data); err != nil {
		return nil, err
	}
	if lease := &cfg.LeaderElection; lease.ResourceName == configv1.SchedulerDefaultLockObjectName && !s.Names.Has(v1.DefaultSchedulerName) {
		lease.ResourceName = "muster"
		logger.Info("Leaving the default scheduler's lease alone", "lease", klog.KRef(lease.ResourceNamespace, lease.ResourceName))
	}
	return s, nil
}

// sharedArgs decodes a plugin's arguments. One instance serves all profiles, so those that give arguments must
// agree, and the others are given the same.
func sharedArgs[T config.Args | config.PackingArgs](profiles []schedconfig.KubeSchedulerProfile, plugin string, decode func(runtime.Object) (T, error)) (T, error) {
	args, err := decode(nil)
	var shared *schedconfig.PluginConfig
	var from string
	for _, profile := range profiles {
		for _, entry := range profile.PluginConfig {
			if entry.Name != plugin {
				continue
			}
			own, err := decode(entry.Args)
			if err != nil {
				return args, fmt.Errorf("profile %s: %w", profile.SchedulerName, err)
			}
			if shared != nil && !equality.Semantic.DeepEqual(args, own) {
				return args, fmt.Errorf("profiles %s and %s give %s different arguments; give them in one profile, and all use them", from, profile.SchedulerName, plugin)
			}
			args, shared, from = own, &entry, profile.SchedulerName
		}
	}
	for i := 0; shared != nil && i < len(profiles); i++ {
		profiles[i].PluginConfig = slices.DeleteFunc(profiles[i].PluginConfig, func(entry schedconfig.PluginConfig) bool { return entry.Name == plugin })
		profiles[i].PluginConfig = append(profiles[i].PluginConfig, *shared)
	}
	return args, err
}

// Admission is the core's part of the settings.
func (s *Settings) Admission(engines []engine.Adapter) admission.Config {
	c := admission.NewConfig(s.Coscheduling, s.Limits, engines)
	c.GangProfiles, c.LimitProfiles, c.QuotaProfiles = s.gangProfiles, s.limitProfiles, s.quotaProfiles
	return c
}
