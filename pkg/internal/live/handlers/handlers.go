// Package handlers turns the API server's objects into events for the Admitter.
package handlers

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/announce"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// Sources are what the Handlers read.
type Sources struct {
	Client  *client.Client
	Records *records.Store
	// RecordReader has loaded the unfinished records, and reads the others.
	RecordReader *records.Writer
	admission.Config
	// All but Quotas, whose CRD may be missing, are running. Pods sees finished pods too.
	Pods, Namespaces, Nodes                  cache.SharedIndexInformer
	PodGroups, Limits, ClusterLimits, Quotas cache.SharedIndexInformer
	// ResourceClaims and DeviceClasses are running too, or nil without DRA.
	ResourceClaims, DeviceClasses cache.SharedIndexInformer
	// QuotaChanged hears of every version of a namespace's quotas.
	QuotaChanged func(namespace string)
}

// Handlers keep the Admitter in step with the cluster.
type Handlers struct {
	Sources

	admitter   *admitter.Admitter
	recorder   announce.Recorder
	runWatches map[string]*runWatch
	workloads  *workloads
	lookups    *loop.Loop[string]
	bindings   *loop.Loop[podRef]
	// warned holds the latest warnings, so that a typo in a template is reported once and not for each pod.
	warned *lru.Cache
}

// New returns Handlers that have read nothing yet.
func New(a *admitter.Admitter, sources Sources, recorder announce.Recorder) *Handlers {
	h := &Handlers{Sources: sources, admitter: a, recorder: recorder, runWatches: map[string]*runWatch{}, warned: lru.New(4096)}
	h.workloads = newWorkloads(h)
	h.lookups, h.bindings = loop.New("run lookups", h.lookup), loop.New("binding checks", h.verify)
	for _, adapter := range sources.Runs.Engines {
		if reader, ok := adapter.(engine.RunReader); ok {
			h.runWatches[reader.Kind()] = &runWatch{RunReader: reader}
		}
	}
	return h
}

// Start rebuilds the state, each kind before those that refer to it, and keeps it current until ctx ends.
func (h *Handlers) Start(ctx context.Context) error {
	if err := errors.Join(client.Follow(ctx, h.PodGroups, h.setPodGroup, h.deletePodGroup), h.followLimits(ctx), h.followDevices(ctx), h.followQuotas(ctx)); err != nil {
		return err
	}
	for _, w := range h.runWatches {
		if _, err := h.watchRuns(ctx, w); err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Watching runs failed; it is tried again when a pod needs one", "kind", w.Kind())
		}
	}
	h.workloads.start(ctx)
	if err := h.restoreRecords(ctx); err != nil {
		return err
	}
	h.lookups.Start(ctx, len(h.runWatches))
	h.bindings.Start(ctx, 2)
	if err := client.Follow(ctx, h.Pods, h.setPod, h.deletePod); err != nil {
		return err
	}
	if err := h.RecordReader.ReadUnread(ctx); err != nil {
		return err
	}
	h.readKnownRuns(ctx)
	return h.followNodes(ctx)
}

// restoreRecords reports those in memory. It first reads those from which a gang may take its UID.
func (h *Handlers) restoreRecords(ctx context.Context) error {
	names := sets.New[subject.ID]()
	for _, obj := range h.Pods.GetStore().List() {
		pod := obj.(*v1.Pod)
		if ref, implied := workload.Of(pod); implied && workload.TakesUIDFromRecords(ref.Kind) {
			names.Insert(subject.ID{Namespace: pod.Namespace, Subject: v1alpha1.Subject{Kind: ref.Kind, Name: ref.Name}})
		}
	}
	if err := h.RecordReader.ReadNamesakes(ctx, names); err != nil {
		return err
	}
	if !h.Records.Complete() {
		h.admitter.Step(admission.RecordsExpected{})
	}
	for _, record := range h.Records.Held() {
		h.workloads.restore(record)
		h.admitter.Step(admission.RecordFound{Record: record})
	}
	return nil
}

// listable reports whether an optional resource can be watched. An informer of one that cannot would wait for ever.
func (h *Handlers) listable(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	_, err := h.Client.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsForbidden(err) {
		utilruntime.HandleErrorWithContext(ctx, err, "Going on as if the resource were not installed", "resource", resource.GroupResource())
		return false, nil
	}
	return err == nil, client.IgnoreNotFound(err)
}

func (h *Handlers) setPod(pod *v1.Pod) {
	gangs := h.GangProfiles.Has(pod.Spec.SchedulerName)
	if !gangs && !h.LimitProfiles.Has(pod.Spec.SchedulerName) {
		h.warnOfOtherScheduler(pod)
		if pod.Spec.NodeName != "" || podstate.Finished(pod) {
			h.admitter.Step(admission.OtherPodChanged{Pod: pod})
		}
		return
	}
	if podstate.Waiting(pod) {
		h.warnOfKeys(pod, annotation.Unknown(pod, subject.PlaceOf(pod)))
	}
	h.warnOfMemory(pod)
	h.workloads.track(pod, !gangs)
	h.admitter.Step(admission.PodChanged{Pod: pod})
}

func (h *Handlers) deletePod(pod *v1.Pod) {
	h.admitter.Step(admission.PodDeleted{Pod: pod})
	h.workloads.track(pod, true)
}
