package pipeline

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// task is a pod, and what is known of it.
type task struct {
	engine.Task
	pod *v1.Pod
	// kind is that of its engine's runs.
	kind        string
	arrival     limit.Arrival
	annotations limitAnnotations
	profile     Profile

	place place
	run   *run
	// counts is what the task adds to its run's.
	counts counts
	// warned is true once its timeout was said to be near, and awaited while a later version of its pod is gated.
	warned, awaited bool
}

// Profile says which of Muster's plugins a pod's scheduler profile has.
type Profile struct {
	Gangs, Limits bool
}

func (t *task) gang() (types.NamespacedName, bool) {
	if !t.profile.Gangs {
		return types.NamespacedName{}, false
	}
	return subject.GangOf(t.pod)
}

// SetPod adds or updates a pod.
func (r *Registry) SetPod(pod *v1.Pod, profile Profile, now time.Time) {
	t := r.pods[pod.UID]
	// kube-scheduler may have asked about a later version before any was known, so the first that waits is always activated.
	waited := t != nil && podstate.Waiting(t.pod)
	if t == nil {
		t = &task{arrival: limit.Arrival{Second: pod.CreationTimestamp.Unix(), Version: versionOf(pod)}, profile: profile}
		r.pods[pod.UID] = t
	}
	t.pod, t.annotations = pod, readAnnotations(pod.Annotations)
	t.Task, t.kind = Identify(r.config.Engines, pod)
	r.sync(t, now)
	if _, member := t.gang(); podstate.Waiting(pod) && (t.awaited || !waited && !member && r.Slots.HasSlots(pod.UID)) {
		r.effects.Activate = append(r.effects.Activate, pod)
	}
	t.awaited = false
}

// Follows reports whether all is known that a version of a pod says of its limits. kube-scheduler has a watch handler
// of its own, which can be ahead. If not, the pod is activated with the next version that is set.
func (r *Registry) Follows(pod *v1.Pod) bool {
	t := r.pods[pod.UID]
	if t == nil {
		return false
	}
	known := t.pod
	behind := versionOf(known) < versionOf(pod) &&
		(podstate.Waiting(known) != podstate.Waiting(pod) || !maps.Equal(known.Labels, pod.Labels) || !maps.Equal(known.Annotations, pod.Annotations))
	t.awaited = t.awaited || behind
	return !behind
}

func versionOf(pod *v1.Pod) int64 {
	version, _ := strconv.ParseInt(pod.ResourceVersion, 10, 64)
	return version
}

// DeletePod removes a pod.
func (r *Registry) DeletePod(pod *v1.Pod, now time.Time) {
	t := r.pods[pod.UID]
	if t == nil {
		return
	}
	delete(r.pods, pod.UID)
	r.taskAlarms.Set(t, time.Time{})
	r.Slots.Remove(pod)
	r.move(t, place{}, now)
}

// Identify asks the engines in order what a pod is, and returns the kind of that engine's runs too.
func Identify(engines []engine.Adapter, pod *v1.Pod) (engine.Task, string) {
	for _, adapter := range engines {
		if found, ok := adapter.Task(pod); ok {
			return found, adapter.Kind()
		}
	}
	return engine.Task{}, ""
}

// ended reports whether the task needs no slot any more. A bound pod keeps its own while it terminates.
func (t *task) ended() bool {
	return t.Done || podstate.Finished(t.pod) || t.pod.Spec.NodeName == "" && t.pod.DeletionTimestamp != nil
}

func (t *task) role() engine.Role {
	if t.Role == engine.Worker && t.run != nil && !t.place.nested && t.run.plan.IsHelper != nil && t.run.plan.IsHelper(t.Name) {
		return engine.Helper
	}
	return t.Role
}

// cleanup reports whether the task is part of its run's clean-up. Once the run is stopping, its helpers serve only that.
func (t *task) cleanup() bool {
	return t.Cleanup || t.place.cleanup || t.Role == engine.Helper && t.run != nil && t.run.live != nil && t.run.live.Stopping
}

// sync brings a task's run and its entry in the ledger up to date.
func (r *Registry) sync(t *task, now time.Time) {
	shared := r.sharedBuckets(t)
	r.move(t, r.placeOf(t, shared), now)
	if t.run != nil {
		r.track(t, now)
		r.settle(t.run, now)
	}
	if t.PipelineLabel != "" {
		shared = r.sharedBuckets(t)
	}
	r.request(t, shared)
}

func (t *task) compare(other *task) int {
	return cmp.Or(t.arrival.Compare(other.arrival), podstate.Compare(t.pod, other.pod))
}

// byArrival sorts tasks, so that no effect follows the order of a map.
func byArrival(tasks iter.Seq[*task]) []*task { return slices.SortedFunc(tasks, (*task).compare) }
