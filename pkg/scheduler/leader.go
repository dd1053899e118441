package scheduler

import (
	"context"

	v1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/client"
	"github.com/muster-scheduler/muster/pkg/internal/controller/explain"
	"github.com/muster-scheduler/muster/pkg/internal/controller/groupstatus"
	"github.com/muster-scheduler/muster/pkg/internal/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/desk"
	"github.com/muster-scheduler/muster/pkg/internal/feed"
	"github.com/muster-scheduler/muster/pkg/internal/hooks"
	"github.com/muster-scheduler/muster/pkg/internal/podstate"
)

// leader is what runs only in the process that holds the lease. A standby has no state to go stale: it builds it
// from the stored records when it takes over.
type leader struct {
	settings *settings
	desk     *desk.Desk
	client   *client.Client
	hooks    *hooks.Hooks
	pods     cache.SharedIndexInformer
	recorder events.EventRecorder

	records *records.Writer
	groups  *groupstatus.Writer
	explain *explain.Writer
}

func (l *leader) mustStart(ctx context.Context) {
	if err := l.start(ctx); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Taking over failed")
		klog.FlushAndExit(klog.ExitFlushTimeout, 1)
	}
}

func (l *leader) start(ctx context.Context) error {
	podGroups := l.client.NewDynamicInformer(client.PodGroups)
	l.records = records.NewWriter(l.client, l.desk)
	l.groups = groupstatus.NewWriter(l.client, l.desk, podGroups)
	l.explain = explain.NewWriter(l.client.Kube, corelisters.NewPodLister(l.pods.GetIndexer()), l.recorder, l.desk)

	if err := l.records.Load(ctx); err != nil {
		return err
	}
	f := &feed.Feed{
		Desk: l.desk, Client: l.client, Records: l.records, Pods: l.pods, PodGroups: podGroups,
		GangProfiles: l.settings.gangProfiles,
	}
	if err := f.Start(ctx); err != nil {
		return err
	}
	l.desk.Open(ctx, desk.Outlet{Wake: l.hooks.Wake, Reject: l.hooks.Reject, Changed: l.changed})
	l.hooks.Wake(l.waitingPods())

	l.records.Start(ctx)
	l.explain.Start(ctx)
	klog.FromContext(ctx).Info("Muster is scheduling")
	return l.groups.Start(ctx)
}

func (l *leader) waitingPods() []*v1.Pod {
	var pods []*v1.Pod
	for _, obj := range l.pods.GetStore().List() {
		if pod := obj.(*v1.Pod); l.settings.profiles.Has(pod.Spec.SchedulerName) && podstate.Waiting(pod) {
			pods = append(pods, pod)
		}
	}
	return pods
}

func (l *leader) changed(changes desk.Changes) {
	for _, gang := range changes.Gangs {
		l.explain.GangChanged(gang.Key)
		if gang.Subject.UID != "" {
			l.records.Changed(records.Ref{Namespace: gang.Key.Namespace, Subject: gang.Subject}, gang.Durable)
			l.groups.Changed(gang.Key)
		}
	}
}
