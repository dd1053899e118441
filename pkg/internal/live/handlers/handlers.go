// Package handlers turns the API server's objects into events for the desk.
package handlers

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/announce"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Sources are what a Handlers reads.
type Sources struct {
	Client  *client.Client
	Records *records.Store
	// Ready is the policy of a gang that overrides none of it.
	Ready   podgroup.ReadyPolicy
	Engines []engine.Adapter
	// Pods, which sees finished pods too, and Namespaces are running. The Handlers runs the others.
	Pods, Namespaces                 cache.SharedIndexInformer
	PodGroups, Limits, ClusterLimits cache.SharedIndexInformer
	// GangProfiles are the scheduler names that have Coscheduling, and LimitProfiles those that have ConcurrencyLimit.
	GangProfiles, LimitProfiles sets.Set[string]
}

// Handlers keeps the desk in step with the cluster.
type Handlers struct {
	Sources

	desk       *admitter.Admitter
	recorder   announce.Recorder
	runWatches map[string]*runWatch
	workloads  *workloads
	lookups    *loop.Loop[string]
	bindings   *loop.Loop[podRef]
	// warned holds the latest warnings, so that a typo in a template is reported once and not for each pod.
	warned *lru.Cache
}

// New returns a Handlers that has read nothing yet.
func New(d *admitter.Admitter, sources Sources, recorder announce.Recorder) *Handlers {
	f := &Handlers{Sources: sources, desk: d, recorder: recorder, runWatches: map[string]*runWatch{}, warned: lru.New(4096)}
	f.workloads = newWorkloads(f)
	f.lookups, f.bindings = loop.New("run lookups", f.lookup), loop.New("binding checks", f.verify)
	for _, adapter := range sources.Engines {
		if reader, ok := adapter.(engine.RunReader); ok {
			f.runWatches[reader.Kind()] = &runWatch{RunReader: reader}
		}
	}
	return f
}

// Start rebuilds the state, each kind before those that refer to it, and keeps it current until ctx ends.
func (f *Handlers) Start(ctx context.Context) error {
	if err := errors.Join(client.Run(ctx, f.PodGroups, f.setPodGroup, f.deletePodGroup), f.followLimits(ctx)); err != nil {
		return err
	}
	for _, w := range f.runWatches {
		if _, err := f.watchRuns(ctx, w); err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Watching runs failed; it is tried again when a pod needs one", "kind", w.Kind())
		}
	}
	f.workloads.start(ctx)
	for _, record := range f.Records.All() {
		f.desk.Do(func(s *admitter.State, now time.Time) { s.Runs.Restore(record, now) })
	}
	f.lookups.Start(ctx, len(f.runWatches))
	f.bindings.Start(ctx, 2)
	return client.Follow(ctx, f.Pods, f.setPod, f.deletePod)
}

// listable reports whether an optional resource can be watched. An informer of one that cannot would wait for ever.
func (f *Handlers) listable(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	_, err := f.Client.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsForbidden(err) {
		utilruntime.HandleErrorWithContext(ctx, err, "Going on as if the resource were not installed", "resource", resource.GroupResource())
		return false, nil
	}
	return err == nil, client.IgnoreNotFound(err)
}

func (f *Handlers) setPod(pod *v1.Pod) {
	profile := pipeline.Profile{Gangs: f.GangProfiles.Has(pod.Spec.SchedulerName), Limits: f.LimitProfiles.Has(pod.Spec.SchedulerName)}
	if !profile.Gangs && !profile.Limits {
		return
	}
	if podstate.Waiting(pod) {
		f.warnOfUnknownKeys(pod, pod)
	}
	f.workloads.track(pod, !profile.Gangs)
	f.desk.Do(func(s *admitter.State, now time.Time) { s.SetPod(pod, profile, now) })
}

// deletePod takes any scheduler's pods, since any can have been a victim.
func (f *Handlers) deletePod(pod *v1.Pod) {
	f.desk.Do(func(s *admitter.State, now time.Time) { s.DeletePod(pod, now) })
	f.workloads.track(pod, true)
}

func (f *Handlers) warnOfUnknownKeys(object metav1.Object, regarding runtime.Object) {
	for _, message := range annotation.Unknown(object) {
		source := object.GetUID()
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			source = owner.UID
		}
		key := string(source) + message
		if _, done := f.warned.Get(key); !done {
			f.warned.Add(key, nil)
			f.recorder.Warn(regarding, "Checking", reason.Wait{Reason: v1alpha1.ReasonUnknownKey, Message: message})
		}
	}
}
