package pipeline

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/limit"
	"github.com/muster-scheduler/muster/pkg/internal/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/why"
)

// task is a pod, and what is known of it.
type task struct {
	engine.Task
	pod *v1.Pod
	// kind is that of its engine's runs.
	kind    string
	arrival limit.Arrival
	wishes  wishes
	profile Profile

	place place
	run   *run
	// busy and open are what the task adds to its run's counts.
	busy, open bool
	warned     bool
}

// Profile says which of Muster's plugins a pod's scheduler profile has.
type Profile struct {
	Gangs, Limits bool
}

func (t *task) gang() (podgroup.Key, bool) {
	if !t.profile.Gangs {
		return podgroup.Key{}, false
	}
	return podgroup.KeyOf(t.pod)
}

// SetPod adds or updates a pod.
func (r *Registry) SetPod(pod *v1.Pod, profile Profile, now time.Time) {
	t := r.pods[pod.UID]
	isNew := t == nil
	if isNew {
		version, _ := strconv.ParseInt(pod.ResourceVersion, 10, 64)
		t = &task{arrival: limit.Arrival{Second: pod.CreationTimestamp.Unix(), Version: version}, profile: profile}
		r.pods[pod.UID] = t
	}
	t.pod, t.wishes = pod, readWishes(pod.Annotations)
	t.Task, t.kind = r.identify(pod)
	r.sync(t, now)
	if _, member := t.gang(); isNew && !member && podstate.Waiting(pod) && r.Slots.HasSlots(pod.UID) {
		r.effects.Wake = append(r.effects.Wake, pod)
	}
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

func (r *Registry) identify(pod *v1.Pod) (engine.Task, string) {
	for _, adapter := range r.config.Engines {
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

// sync brings a task's run and its entry in the ledger up to date.
func (r *Registry) sync(t *task, now time.Time) {
	shared := r.sharedClaims(t)
	r.move(t, r.placeOf(t, shared), now)
	if t.run != nil {
		r.track(t, now)
		r.settle(t.run, now)
	}
	r.request(t, shared)
}

// placeOf gives a pod that is in no run a transient one if a limit needs that: its gang, or the pod alone.
func (r *Registry) placeOf(t *task, shared []limit.Claim) place {
	if t.Run.Name != "" {
		return r.locate(t)
	}
	if !t.wishes.any() && !slices.ContainsFunc(shared, func(c limit.Claim) bool { return c.Limit.PerRun }) {
		return place{settled: true}
	}
	subject := v1alpha1.Subject{Kind: kindPod, Name: t.pod.Name, UID: t.pod.UID}
	if gang, member := t.gang(); member {
		subject = v1alpha1.Subject{Kind: kindGang, Name: gang.Name}
	}
	return place{id: ID{t.pod.Namespace, subject}, settled: true}
}

func (r *Registry) move(t *task, to place, now time.Time) {
	from, old := t.place, t.run
	for _, key := range to.via {
		r.object(key).tasks.Insert(t)
	}
	for _, key := range from.via {
		if !slices.Contains(to.via, key) {
			r.object(key).tasks.Delete(t)
			r.dropIfUnused(key)
		}
	}
	if old != nil && (from.id != to.id || from.task != to.task) {
		r.changed(old, false)
		old.count(t, false, false)
		old.tasks.Delete(t)
		t.run = nil
	}
	if t.place = to; t.run == nil && to.id != (ID{}) {
		t.run = r.run(to.id)
		t.run.tasks.Insert(t)
	}
	if old != nil && old != t.run {
		r.settle(old, now)
	}
}

// request tells the ledger what the pod needs.
func (r *Registry) request(t *task, shared []limit.Claim) {
	request := r.requestOf(t, shared)
	waits := podstate.Waiting(t.pod)
	if len(request.Claims) == 0 && request.Held.Reason == "" || t.ended() || !waits && t.pod.Spec.NodeName == "" {
		r.taskAlarms.Set(t, time.Time{})
		if r.Slots.Remove(t.pod) && waits {
			r.effects.Wake = append(r.effects.Wake, t.pod)
		}
		return
	}
	r.Slots.Set(t.pod, request)
	r.taskAlarms.Set(t, t.warnAt())
}

func (r *Registry) requestOf(t *task, shared []limit.Claim) limit.Request {
	// A native group is placed as a whole by kube-scheduler, which no limit can hold one member of.
	if !t.profile.Limits || t.Role == engine.Outsider || t.pod.Spec.SchedulingGroup != nil {
		return limit.Request{}
	}
	request := limit.Request{Claims: shared, Order: limit.Order{Priority: corehelpers.PodPriority(t.pod), Since: t.arrival, Arrival: t.arrival}}
	request.Gang, _ = t.gang()
	if run := t.run; run != nil {
		request.Run, request.Order.Since, request.Order.Remaining = &run.Run, run.since, run.plan.Graph.Remaining(t.place.task)
		if !t.wishes.exempt.V {
			request.Claims = append(request.Claims, run.claims()...)
		}
	}
	if t.role() == engine.Helper {
		request.Claims = slices.DeleteFunc(request.Claims, func(c limit.Claim) bool { return !c.Limit.PerRun })
	}
	perRun := func(c limit.Claim) bool { return c.Limit.PerRun }
	if slices.ContainsFunc(request.Claims, perRun) {
		request.Order.Priority = 0 // runs go first come, first served
		if t.run.ended != nil {
			request.Claims = slices.DeleteFunc(request.Claims, perRun)
			request.Held = why.Waitf(v1alpha1.ReasonConcurrencyLimited, "%s has ended, and gets no run slot", t.run.title())
		}
	}
	if request.Held = cmp.Or(r.obstacle(t), request.Held); t.pod.Spec.NodeName != "" {
		request.Held = why.Wait{}
	}
	return request
}

// obstacle is what keeps a pod's limits from being known.
func (r *Registry) obstacle(t *task) why.Wait {
	switch {
	case !t.place.settled:
		return why.Waitf(v1alpha1.ReasonConcurrencyLimited, "waiting to read the limits of %s %s", t.place.id.Subject.Kind, t.place.id.Subject.Name)
	case r.needsNamespace(t.pod.Namespace):
		return why.Waitf(v1alpha1.ReasonConcurrencyLimited, "waiting to read the labels of namespace %s", t.pod.Namespace)
	case t.run == nil:
		return why.Wait{}
	case t.run.inactive:
		return t.run.whyParked()
	}
	if err := t.run.problemFor(t); err != nil {
		return why.Waitf(v1alpha1.ReasonConcurrencyLimited, "%v", err)
	}
	return why.Wait{}
}
