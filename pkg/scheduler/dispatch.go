package scheduler

import (
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

func (l *leader) changed(changes admitter.Changes) {
	for _, gang := range changes.Gangs {
		l.explain.GangChanged(gang.Key)
		if gang.Subject.UID != "" {
			l.records.Changed(gang.ID, gang.Durable)
			l.groups.Changed(gang.Key)
		}
	}
	for _, change := range changes.Usage {
		l.records.Changed(change.ID, change.Durable)
	}
	for _, eviction := range changes.Evictions {
		l.evict(eviction)
	}
	for _, runs := range changes.Runs {
		l.runsChanged(runs)
	}
}

func (l *leader) runsChanged(runs pipeline.Effects) {
	for _, run := range runs.Records {
		l.records.Changed(run.ID, run.Durable)
	}
	for _, warning := range runs.Warnings {
		l.recorder.Warn(warning.Pod, "Scheduling", warning.Wait)
	}
	for _, pod := range runs.Explain {
		l.explain.PodChanged(pod)
	}
	for _, pod := range runs.Verify {
		l.feed.Verify(pod)
	}
	for _, kind := range runs.Lookup {
		l.feed.Lookup(kind)
	}
	for _, key := range runs.Limits {
		l.limits.Changed(key)
	}
}

func (l *leader) evict(eviction podgroup.Eviction) {
	l.evictor.Evict(eviction.Pods, eviction.Cause)
	for _, pod := range eviction.Pods {
		l.recorder.Warn(pod, "Evicting", eviction.Cause)
	}
	if subject := eviction.Subject; eviction.First && subject.Kind == v1alpha1.KindPodGroup {
		group := &v1.ObjectReference{APIVersion: client.PodGroups.GroupVersion().String(), Kind: subject.Kind, Namespace: eviction.Namespace, Name: subject.Name, UID: subject.UID}
		l.recorder.Warn(group, "Evicting", eviction.Cause)
	}
}
