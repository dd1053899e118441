package settings

import (
	"slices"

	"k8s.io/klog/v2"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/apis/config"
)

// arrangeProfiles completes each profile that enables Coscheduling or CapacityScheduling at any point, so that a configuration written
// for upstream's plugin keeps every promise.
func (s *Settings) arrangeProfiles(logger klog.Logger) {
	for _, profile := range s.Profiles {
		s.Names.Insert(profile.SchedulerName)
		p, name := profile.Plugins, profile.SchedulerName
		exposePreemption(p)
		quotas := enables(p, config.CapacitySchedulingName)
		gangs := quotas || enables(p, config.CoschedulingName)
		if quotas {
			s.quotaProfiles.Insert(name)
			arrangeCapacityScheduling(p)
		}
		if enables(p, config.ConcurrencyLimitName) || gangs && !disables(p, config.ConcurrencyLimitName) {
			s.limitProfiles.Insert(name)
			arrangeConcurrencyLimit(p)
		}
		if gangs {
			s.gangProfiles.Insert(name)
			arrangeCoscheduling(p)
			logger.Info("Enabled Coscheduling at all its extension points: first in PreFilter and PostFilter, last in Permit",
				"profile", name, "withConcurrencyLimit", s.limitProfiles.Has(name), "withCapacityScheduling", quotas)
		}
	}
	if len(s.gangProfiles) == 0 {
		return
	}
	// All profiles share one queue.
	for _, profile := range s.Profiles {
		profile.Plugins.QueueSort = schedconfig.PluginSet{
			Enabled:  []schedconfig.Plugin{{Name: config.CoschedulingName}},
			Disabled: []schedconfig.Plugin{{Name: "*"}},
		}
	}
}

// exposePreemption enables DefaultPreemption at preEnqueue, where Coscheduling finds it to keep it off gangs.
func exposePreemption(p *schedconfig.Plugins) {
	const name = names.DefaultPreemption
	if enables(p, name) && !slices.ContainsFunc(p.PreEnqueue.Enabled, named(name)) {
		putFirst(name, &p.PreEnqueue)
	}
}

func arrangeCoscheduling(p *schedconfig.Plugins) {
	const name = config.CoschedulingName
	clearPlugin(p, name)
	// PostFilter must precede DefaultPreemption to stop it. No Permit plugin may refuse the last member after
	// its siblings were released.
	putFirst(name, &p.PreFilter, &p.PostFilter)
	putLast(name, &p.PreEnqueue, &p.Filter, &p.Reserve, &p.Permit, &p.PreBind)
	// The binding must follow ConcurrencyLimit's PreBind at once.
	if order, i := p.PreBind.Enabled, slices.IndexFunc(p.PreBind.Enabled, named(config.ConcurrencyLimitName)); i >= 0 {
		order[i], order[len(order)-1] = order[len(order)-1], order[i]
	}
	// Coscheduling waits for a plain pod's claims in its place. A member needs a cycle, to say what its gang lacks.
	p.PreEnqueue.Enabled = slices.DeleteFunc(p.PreEnqueue.Enabled, named(names.DynamicResources))
	p.PreEnqueue.Disabled = append(p.PreEnqueue.Disabled, schedconfig.Plugin{Name: names.DynamicResources})
}

// arrangeCapacityScheduling must be called first, so that a pod which its quota holds asks for no slot. Upstream's plugin
// takes the place of DefaultPreemption, so a profile written for it may have disabled that and still means to preempt.
func arrangeCapacityScheduling(p *schedconfig.Plugins) {
	const name = config.CapacitySchedulingName
	if slices.ContainsFunc(p.PostFilter.Enabled, named(name)) {
		clearPlugin(p, names.DefaultPreemption)
		putLast(names.DefaultPreemption, &p.PostFilter) // where "*" is disabled, multiPoint adds nothing
		exposePreemption(p)
	}
	clearPlugin(p, name)
	putLast(name, &p.PreEnqueue, &p.Permit, &p.PreBind)
}

// arrangeConcurrencyLimit must be called next, so that its Permit comes just before Coscheduling's.
func arrangeConcurrencyLimit(p *schedconfig.Plugins) {
	const name = config.ConcurrencyLimitName
	clearPlugin(p, name)
	putFirst(name, &p.PreFilter)
	putLast(name, &p.PreEnqueue, &p.Reserve, &p.Permit, &p.PreBind)
}

func disables(p *schedconfig.Plugins, name string) bool {
	return slices.ContainsFunc(points(p), func(set *schedconfig.PluginSet) bool { return slices.ContainsFunc(set.Disabled, named(name)) })
}

// points are the extension points at which Muster's plugins do more than sort.
func points(p *schedconfig.Plugins) []*schedconfig.PluginSet {
	return []*schedconfig.PluginSet{&p.MultiPoint, &p.PreEnqueue, &p.PreFilter, &p.Filter, &p.PostFilter, &p.Reserve, &p.Permit, &p.PreBind, &p.PostBind}
}

func named(name string) func(schedconfig.Plugin) bool {
	return func(plugin schedconfig.Plugin) bool { return plugin.Name == name }
}

func enables(p *schedconfig.Plugins, name string) bool {
	return slices.ContainsFunc(points(p), func(set *schedconfig.PluginSet) bool { return slices.ContainsFunc(set.Enabled, named(name)) })
}

// clearPlugin leaves a plugin under multiPoint only.
func clearPlugin(p *schedconfig.Plugins, name string) {
	for _, set := range points(p) {
		set.Enabled, set.Disabled = slices.DeleteFunc(set.Enabled, named(name)), slices.DeleteFunc(set.Disabled, named(name))
	}
	p.MultiPoint.Enabled = append(p.MultiPoint.Enabled, schedconfig.Plugin{Name: name})
}

// putFirst relies on the framework's rule that a multiPoint plugin which a point also lists runs before the rest.
func putFirst(name string, sets ...*schedconfig.PluginSet) {
	for _, set := range sets {
		set.Enabled = slices.Insert(set.Enabled, 0, schedconfig.Plugin{Name: name})
	}
}

// putLast relies on the rule that a plugin which only the point enables runs after the rest.
func putLast(name string, sets ...*schedconfig.PluginSet) {
	for _, set := range sets {
		set.Enabled = append(set.Enabled, schedconfig.Plugin{Name: name})
		set.Disabled = append(set.Disabled, schedconfig.Plugin{Name: name})
	}
}
