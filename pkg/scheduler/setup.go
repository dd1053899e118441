package scheduler

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/profile"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/announce"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/claims"
	"github.com/muster-scheduler/muster/pkg/internal/live/hooks"
	"github.com/muster-scheduler/muster/pkg/internal/live/metrics"
	"github.com/muster-scheduler/muster/pkg/internal/live/plugins/capacityscheduling"
	"github.com/muster-scheduler/muster/pkg/internal/live/plugins/concurrencylimit"
	"github.com/muster-scheduler/muster/pkg/internal/live/plugins/coscheduling"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
	"github.com/muster-scheduler/muster/pkg/internal/placement/packing"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

// setup builds the scheduler. It does the work of kube-scheduler's own Setup, which leaves no room to complete the
// profiles or to choose the pod informer.
func setup(ctx context.Context, opts *options.Options, engines []engine.Adapter) (*appconfig.CompletedConfig, *scheduler.Scheduler, error) {
	logger := klog.FromContext(ctx)
	s, err := settings.Load(logger, opts.ConfigFile)
	if err != nil {
		return nil, nil, err
	}
	opts.ComponentConfig, opts.ConfigFile = s.KubeSchedulerConfiguration, ""
	if err := utilerrors.NewAggregate(opts.Validate()); err != nil {
		return nil, nil, err
	}
	incomplete, err := opts.Config(ctx)
	if err != nil {
		return nil, nil, err
	}
	cc := incomplete.Complete()
	fenced, err := fence(ctx, &cc)
	if err != nil {
		return nil, nil, err
	}
	writers, err := client.New(rest.AddUserAgent(rest.CopyConfig(fenced), "writer"))
	if err != nil {
		return nil, nil, err
	}
	paced := rest.AddUserAgent(rest.CopyConfig(fenced), "scheduler")
	paced.Wrap(writers.Bindings.Transport)
	kube, err := kubernetes.NewForConfig(paced)
	if err != nil {
		return nil, nil, err
	}
	cc.Client = client.VerifyingClaims(kube)

	l := &leader{settings: s, config: s.Admission(engines), client: writers, events: announce.NewWriter(writers)}
	l.recorder = l.events.Recorder(s.Profiles[0].SchedulerName)
	l.admitter = admitter.New(logger, clock.RealClock{}, l.config, &l.stored)
	metrics.Register(l.admitter, l.stored.Len)
	cc.InformerFactory, l.pods = hooks.NewInformerFactory(cc.Client, s.Names)
	l.namespaces = cc.InformerFactory.Core().V1().Namespaces().Informer()
	l.nodes = cc.InformerFactory.Core().V1().Nodes().Informer()
	gangs, limits := coscheduling.New(l.admitter), concurrencylimit.New(l.admitter)
	recorder := func(name string) events.EventRecorderLogger {
		return announce.Scheduled{Stock: cc.EventBroadcaster.NewRecorder(name), Once: l.events.Recorder(name)}
	}
	sched, profiles, err := newScheduler(ctx, &cc, recorder, gangs, limits, capacityscheduling.New(l.admitter))
	if err != nil {
		return nil, nil, err
	}
	if err := options.LogOrWriteConfig(logger, opts.WriteConfigTo, &cc.ComponentConfig, profiles); err != nil {
		return nil, nil, err
	}
	if err := requireCRDs(ctx, writers); err != nil {
		return nil, nil, err
	}
	writers.Warm(ctx)
	l.Planner = placement.NewPlanner(sched.Profiles, ptr.Deref(s.PercentageOfNodesToScore, 0))
	l.Hooks = hooks.Attach(ctx, sched, hooks.Options{Admitter: l.admitter, Pace: writers.Bindings, Dequeued: gangs.Dequeued, Lead: func() { l.mustStart(ctx) }})
	if sched.Profiles[s.Profiles[0].SchedulerName].SharedDRAManager() != nil {
		l.resourceClaims = cc.InformerFactory.Resource().V1().ResourceClaims().Informer()
		l.deviceClasses = cc.InformerFactory.Resource().V1().DeviceClasses().Informer()
	}
	l.claims = claims.NewWriter(client.VerifyingClaims(writers.Kube), l.admitter, sched.Profiles[s.Profiles[0].SchedulerName], l.Deallocated)
	return &cc, sched, gangs.Connect(sched.Profiles, l.Planner)
}

// fence returns the config for clients that write only while the lease is held, and moves kube-scheduler's Events to one.
func fence(ctx context.Context, cc *appconfig.CompletedConfig) (*rest.Config, error) {
	fenced, election := rest.CopyConfig(cc.KubeConfig), cc.LeaderElection
	if election == nil {
		return fenced, nil
	}
	lock := election.Lock
	lease := client.NewLease(lock, clock.RealClock{}, election.RenewDeadline)
	election.Lock = lease
	fenced.Wrap(lease.Transport)
	kube, err := kubernetes.NewForConfig(fenced)
	if err != nil {
		return nil, err
	}
	cc.EventBroadcaster.Shutdown()
	cc.EventBroadcaster = events.NewEventBroadcasterAdapterWithContext(ctx, kube)
	// Validation allows no other kind of lock.
	lock.(*resourcelock.LeaseLock).LockConfig.EventRecorder = cc.EventBroadcaster.DeprecatedNewLegacyRecorder(cc.ComponentConfig.Profiles[0].SchedulerName)
	return fenced, nil
}

// newScheduler also returns the profiles as the framework completed them.
func newScheduler(ctx context.Context, cc *appconfig.CompletedConfig, recorder profile.RecorderFactory, plugins ...fwk.Plugin) (*scheduler.Scheduler, []schedconfig.KubeSchedulerProfile, error) {
	registry := frameworkruntime.Registry{packing.Name: packing.New}
	for _, plugin := range plugins {
		registry[plugin.Name()] = func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return plugin, nil }
	}
	var profiles []schedconfig.KubeSchedulerProfile
	cfg := &cc.ComponentConfig
	sched, err := scheduler.New(ctx, cc.Client, cc.InformerFactory, cc.DynInformerFactory, recorder,
		scheduler.WithFrameworkOutOfTreeRegistry(registry),
		scheduler.WithBuildFrameworkCapturer(func(p schedconfig.KubeSchedulerProfile) { profiles = append(profiles, p) }),
		scheduler.WithKubeConfig(cc.KubeConfig),
		scheduler.WithComponentConfigVersion(cfg.APIVersion),
		scheduler.WithProfiles(cfg.Profiles...),
		scheduler.WithExtenders(cfg.Extenders...),
		scheduler.WithParallelism(cfg.Parallelism),
		scheduler.WithPercentageOfNodesToScore(cfg.PercentageOfNodesToScore),
		scheduler.WithPodInitialBackoffSeconds(cfg.PodInitialBackoffSeconds),
		scheduler.WithPodMaxBackoffSeconds(cfg.PodMaxBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(cc.PodMaxInUnschedulablePodsDuration),
	)
	return sched, profiles, err
}

// requireCRDs fails where a cache would wait for ever.
func requireCRDs(ctx context.Context, c *client.Client) error {
	missing, err := c.MissingCRDs(ctx)
	if err == nil && len(missing) > 0 {
		return fmt.Errorf("the cluster lacks the CRD %s; install it with: kubectl apply -f manifests/crds", strings.Join(missing, " and "))
	}
	return err
}
