package handlers

import (
	"cmp"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// object is anything that an Event can be about.
type object interface {
	metav1.Object
	runtime.Object
}

// sourceOf is what an object's keys come from: its controller, if it has one.
func sourceOf(o metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		return string(owner.UID)
	}
	return string(o.GetUID())
}

// warnOnce reports a mistake in a template once, and not for each pod.
func (h *Handlers) warnOnce(source string, regarding runtime.Object, warning reason.Wait) {
	key := source + warning.Message
	if _, done := h.warned.Get(key); !done {
		h.warned.Add(key, nil)
		h.recorder.Warn(regarding, "Checking", warning)
	}
}

// warnOfKeys puts all that is wrong with an object's keys in one Event.
func (h *Handlers) warnOfKeys(o object, problems []string) {
	if len(problems) > 0 {
		h.warnOnce(sourceOf(o), o, reason.Waitf(v1alpha1.ReasonUnknownKey, "%s", strings.Join(problems, "; ")))
	}
}

// Warn announces a warning of the core.
func (h *Handlers) Warn(w pipeline.Warning) {
	switch {
	case w.Pod == nil:
		h.recorder.Warn(h.reference(w.Run), "Checking", w.Wait)
	case w.Reason == v1alpha1.ReasonTimeoutNear, w.Reason == v1alpha1.ReasonOverrun:
		h.recorder.Warn(w.Pod, "Scheduling", w.Wait)
	default:
		h.warnOnce(sourceOf(w.Pod), w.Pod, w.Wait)
	}
}

func (h *Handlers) reference(run subject.ID) *v1.ObjectReference {
	return client.Reference(h.runWatches[run.Subject.Kind].Resource(), run)
}

// warnOfOtherScheduler is for a pod that does not name us, though it or its run asks for a limit.
func (h *Handlers) warnOfOtherScheduler(pod *v1.Pod) {
	task, kind := pipeline.Identify(h.Runs.Engines, pod)
	if podstate.Finished(pod) || task.Role == engine.Outsider {
		return
	}
	key, source, regarding := annotation.FirstLimit(pod.Annotations), sourceOf(pod), object(pod)
	if run := h.runWatches[kind].get(pod.Namespace, task.Run.Name); run != nil {
		key, source, regarding = cmp.Or(annotation.FirstLimit(run.Annotations), key), string(run.UID), &run.PartialObjectMetadata
	}
	if key != "" {
		h.warnOnce(source, regarding, reason.Waitf(v1alpha1.ReasonIneffectiveLimit,
			"annotation %s does not limit pods whose schedulerName is %s; set it to %s", key, pod.Spec.SchedulerName, cmp.Or(sets.List(h.LimitProfiles)...)))
	}
}

func (h *Handlers) isOurMember(pod *v1.Pod) bool {
	_, member := subject.GangOf(pod)
	return member && h.GangProfiles.Has(pod.Spec.SchedulerName)
}

// warnOfFailurePolicy is for a Job or a JobSet. The text may be empty.
func (h *Handlers) warnOfFailurePolicy(o object, text string) {
	if text != "" {
		h.warnOnce(string(o.GetUID()), o, reason.Wait{Reason: v1alpha1.ReasonNoPodFailurePolicy, Message: text})
	}
}

// warnOfMemory is for a driver whose PodGroup asks for less memory than the driver alone, and so keeps none for its
// later pods. The Spark operator writes such amounts.
func (h *Handlers) warnOfMemory(pod *v1.Pod) {
	key, member := subject.GangOf(pod)
	if !member || pod.Status.Phase != v1.PodPending {
		return
	}
	stored, _, _ := h.PodGroups.GetStore().GetByKey(key.String()) // an informer's store has no errors
	group, found := stored.(*unstructured.Unstructured)
	if !found {
		return
	}
	var spec podgroup.Spec
	if minMember, _, _ := unstructured.NestedInt64(group.Object, "spec", "minMember"); minMember != 1 || readSpec(group, &spec) != nil {
		return
	}
	total, listed := spec.MinResources[v1.ResourceMemory]
	if own := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[v1.ResourceMemory]; listed && total.Cmp(own) < 0 {
		h.warnOnce(string(group.GetUID()), group, reason.Waitf(v1alpha1.ReasonLowMinResources,
			"minResources has %s of memory, and one member alone asks for %s, so none is kept for the others; the suffix m means thousandths of a byte", &total, &own))
	}
}
