package scheduler

import (
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
)

// Apply hands each effect to the hook or the writer that carries it out.
func (l *leader) Apply(e admission.Effects) {
	for _, attempt := range e.Claims {
		l.claims.Begin(attempt)
	}
	if len(e.Reject) > 0 {
		l.Reject(e.Reject)
	}
	if len(e.Activate) > 0 {
		l.Activate(e.Activate)
	}
	for _, pod := range e.Nominate {
		l.explain.Nominate(pod)
	}
	for _, eviction := range e.Evict {
		l.evict(eviction)
	}
	for _, transition := range e.Transitions {
		if transition.Notice.Reason != "" {
			l.recorder.Notify("Scheduling", transition.Notice)
		}
	}
	l.recorder.Notify("Checking", e.Notices...)
	for _, run := range e.Cancel {
		l.canceller.Cancel(run)
	}
	for _, change := range e.Records {
		l.records.Changed(change.ID, change.Durable)
	}
	for _, key := range e.Gangs {
		l.explain.GangChanged(key)
		l.groups.Changed(key)
		l.claims.GangChanged(key)
	}
	for _, key := range e.Limits {
		l.limits.Changed(key)
	}
	for _, namespace := range e.Quotas {
		l.quotas.Changed(namespace)
	}
	for _, pod := range e.Explain {
		l.explain.PodChanged(pod)
	}
	for _, warning := range e.Warnings {
		l.handlers.Warn(warning)
	}
	for _, pod := range e.Verify {
		l.handlers.Verify(pod)
	}
	for _, kind := range e.Lookup {
		l.handlers.Lookup(kind)
	}
}

func (l *leader) evict(eviction podgroup.Eviction) {
	l.evictor.Evict(eviction)
	for _, pod := range eviction.Pods {
		l.recorder.Warn(pod, "Evicting", eviction.Cause)
	}
	if eviction.First {
		l.recorder.Notify("Evicting", eviction.Notices()...)
	}
}
