package scheduler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/announce"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/cancel"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/claims"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/evict"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/explain"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/groupstatus"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/limitstatus"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/quotastatus"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/live/handlers"
	"github.com/muster-scheduler/muster/pkg/internal/live/hooks"
	"github.com/muster-scheduler/muster/pkg/internal/live/metrics"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/placement"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
	"github.com/muster-scheduler/muster/pkg/internal/version"
)

// leader is what runs only in the process that holds the lease. A standby has no state to go stale: it builds it
// from the stored records when it takes over.
type leader struct {
	*hooks.Hooks
	*placement.Planner
	settings                *settings.Settings
	admitter                *admitter.Admitter
	client                  *client.Client
	config                  admission.Config
	pods, namespaces, nodes cache.SharedIndexInformer
	// resourceClaims and deviceClasses are nil without DRA.
	resourceClaims, deviceClasses cache.SharedIndexInformer
	events                        *announce.Writer
	recorder                      announce.Recorder

	stored    records.Store
	records   *records.Writer
	evictor   *evict.Evictor
	canceller *cancel.Canceller
	claims    *claims.Writer
	groups    *groupstatus.Writer
	explain   *explain.Writer
	limits    *limitstatus.Writer
	quotas    *quotastatus.Writer
	handlers  *handlers.Handlers
}

func (l *leader) mustStart(ctx context.Context) {
	if err := l.start(ctx); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Taking over failed")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
}

func (l *leader) start(ctx context.Context) error {
	podGroups := l.client.NewDynamicInformer(client.PodGroups)
	l.records = records.NewWriter(l.client, l.admitter, &l.stored, l.settings.Coscheduling.RecordRetentionSeconds.Duration())
	l.evictor = evict.NewEvictor(l.client.Kube, l.admitter)
	l.canceller = cancel.NewCanceller(l.client, l.admitter, l.recorder, l.config.Runs.Engines)
	l.groups = groupstatus.NewWriter(l.client, l.admitter, podGroups)
	l.explain = explain.NewWriter(l.client, corelisters.NewPodLister(l.pods.GetIndexer()), l.recorder, l.admitter)
	limits := client.NewInformer(l.client.Limits(metav1.NamespaceAll), &v1alpha1.ConcurrencyLimit{})
	clusterLimits := client.NewInformer(l.client.ClusterLimits(), &v1alpha1.ClusterConcurrencyLimit{})
	l.limits = limitstatus.NewWriter(l.client, l.admitter, limits.GetStore(), clusterLimits.GetStore())
	quotas := l.client.NewQuotaInformer()
	l.quotas = quotastatus.NewWriter(l.client, l.admitter, quotas.GetIndexer())
	l.handlers = handlers.New(l.admitter, handlers.Sources{
		Client: l.client, Records: &l.stored, RecordReader: l.records, Config: l.config,
		Pods: l.pods, Namespaces: l.namespaces, Nodes: l.nodes, PodGroups: podGroups, Limits: limits, ClusterLimits: clusterLimits,
		Quotas: quotas, ResourceClaims: l.resourceClaims, DeviceClasses: l.deviceClasses, QuotaChanged: l.quotas.Changed,
	}, l.recorder)

	// A standby may have missed a restart of the API server, and what the last leader bound, allocated or charged.
	if l.settings.LeaderElection.LeaderElect {
		if err := l.catchUp(ctx); err != nil {
			return err
		}
		go l.publishLevels(ctx)
	}
	for _, informer := range []cache.SharedIndexInformer{podGroups, limits, clusterLimits} {
		go informer.RunWithContext(ctx)
	}
	if err := l.records.Load(ctx); err != nil {
		return err
	}
	if err := l.handlers.Start(ctx); err != nil {
		return err
	}
	l.admitter.Open(l)
	go l.admitter.Run(ctx)
	l.Activate(l.waitingPods())

	l.events.Start(ctx)
	l.startUsage(ctx)
	l.records.Start(ctx)
	l.explain.Start(ctx)
	l.limits.Start(ctx)
	l.quotas.Start(ctx)
	l.evictor.Start(ctx)
	l.canceller.Start(ctx)
	_, err := l.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: l.countBinding})
	klog.FromContext(ctx).Info("Muster is scheduling", "version", version.String())
	return errors.Join(err, l.groups.Start(ctx), l.claims.Start(ctx))
}

func (l *leader) catchUp(ctx context.Context) error {
	l.client.Warm(ctx)
	if err := l.client.CatchUp(ctx, v1.SchemeGroupVersion.WithResource("pods"), l.pods); err != nil || l.resourceClaims == nil {
		return err
	}
	return l.client.CatchUp(ctx, resourceapi.SchemeGroupVersion.WithResource("resourceclaims"), l.resourceClaims)
}

// publishLevels puts the topology levels where the kubectl plugin may read them.
func (l *leader) publishLevels(ctx context.Context) {
	election, levels := l.settings.LeaderElection, strings.Join(l.settings.Coscheduling.TopologyLevels, ",")
	leases := l.client.Kube.CoordinationV1().Leases(election.ResourceNamespace)
	if err := retry.OnError(retry.DefaultBackoff, func(error) bool { return ctx.Err() == nil }, func() error {
		lease, err := leases.Get(ctx, election.ResourceName, metav1.GetOptions{})
		if err == nil && lease.Annotations[v1alpha1.AnnotationTopologyLevels] != levels {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, v1alpha1.AnnotationTopologyLevels, levels)
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	}); err != nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Writing the topology levels to the lease failed, so the kubectl plugin may not know them")
	}
}

// ResourceClaimsOf implements admitter.Scheduler.
func (l *leader) ResourceClaimsOf(pod *v1.Pod) (found []*resourceapi.ResourceClaim) {
	if l.resourceClaims == nil {
		return nil
	}
	lister := resourcelisters.NewResourceClaimLister(l.resourceClaims.GetIndexer())
	for _, name := range claim.Names(pod) {
		if stored, err := lister.ResourceClaims(pod.Namespace).Get(name); err == nil {
			found = append(found, stored)
		}
	}
	return found
}

func (l *leader) waitingPods() []*v1.Pod {
	var pods []*v1.Pod
	for _, obj := range l.pods.GetStore().List() {
		if pod := obj.(*v1.Pod); l.settings.Names.Has(pod.Spec.SchedulerName) && podstate.Waiting(pod) {
			pods = append(pods, pod)
		}
	}
	// Plain pods of one second are queued in the order in which they are activated.
	slices.SortFunc(pods, func(a, b *v1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func (l *leader) countBinding(oldObj, newObj any) {
	old, pod := oldObj.(*v1.Pod), newObj.(*v1.Pod)
	if old.Spec.NodeName == "" && pod.Spec.NodeName != "" && l.settings.Names.Has(pod.Spec.SchedulerName) {
		metrics.PodBound(pod, time.Now())
	}
}
