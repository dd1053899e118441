package pipeline

import (
	"slices"
	"time"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// maxNesting bounds the walk up a chain of nested runs, which bad data can make a loop.
const maxNesting = 16

// place is where a pod stands in its outermost run.
type place struct {
	id   subject.ID
	task string
	// nested is true for a pod of an inner run, and settled when every object on the way is known or known absent.
	nested, settled bool
	// cleanup is true if an inner run on the way is a clean-up task of its parent.
	cleanup bool
	// via lists the objects that the answer depends on.
	via []ObjectKey
}

// locate follows a pod's run up to its root.
func (r *Registry) locate(t *task) place {
	p := place{task: t.Name, settled: true}
	ref := t.Run
	for range maxNesting {
		p.id = subject.ID{Namespace: t.pod.Namespace, Subject: v1alpha1.Subject{Kind: t.kind, Name: ref.Name, UID: ref.UID}}
		if !r.hasObjects(t.kind) {
			break
		}
		p.via = append(p.via, objectKeyOf(p.id))
		var live *Object
		live, p.settled = r.find(objectKeyOf(p.id), ref.UID, !podstate.Finished(t.pod))
		if live == nil {
			break
		}
		p.id.Subject.UID = live.UID
		if live.Parent.Name == "" {
			return p
		}
		ref, p.task, p.nested, p.cleanup = live.Parent, live.ParentTask, true, p.cleanup || live.Cleanup
	}
	// A pod stays with the run that it was found in, when the objects that led there are gone.
	if t.run != nil && t.place.settled && t.run.tracked && len(t.place.via) > 0 && len(p.via) > 0 && t.place.via[0] == p.via[0] {
		p.id, p.task, p.nested, p.cleanup = t.place.id, t.place.task, t.place.nested, t.place.cleanup
	}
	return p
}

// placeOf gives a pod that is in no run a transient one if a limit needs that: its gang, or the pod alone.
func (r *Registry) placeOf(t *task, shared []limit.BucketKey) place {
	if t.Run.Name != "" {
		return r.locate(t)
	}
	if !t.annotations.any() && !slices.ContainsFunc(shared, func(c limit.BucketKey) bool { return c.Limit.PerRun }) {
		return place{settled: true}
	}
	owner := v1alpha1.Subject{Kind: kindPod, Name: t.pod.Name, UID: t.pod.UID}
	if gang, member := t.gang(); member {
		owner = v1alpha1.Subject{Kind: kindGang, Name: gang.Name}
	}
	return place{id: subject.ID{Namespace: t.pod.Namespace, Subject: owner}, settled: true}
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
		old.count(t, counts{})
		old.tasks.Delete(t)
		t.run = nil
	}
	t.place = to
	if t.run == nil && to.id != (subject.ID{}) {
		t.run = r.run(to.id)
		t.run.tasks.Insert(t)
	}
	if old != nil && old != t.run {
		r.settle(old, now)
	}
}
