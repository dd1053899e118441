// Package feed turns the API server's objects into events for the desk.
package feed

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/client"
	"github.com/muster-scheduler/muster/pkg/internal/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/desk"
	"github.com/muster-scheduler/muster/pkg/internal/podgroup"
)

// Feed keeps the desk in step with the cluster.
type Feed struct {
	Desk    *desk.Desk
	Client  *client.Client
	Records *records.Writer
	// Pods is running, and sees finished pods too. PodGroups is not yet running.
	Pods, PodGroups cache.SharedIndexInformer
	// GangProfiles are the scheduler names whose pods can be members.
	GangProfiles sets.Set[string]
}

// Start rebuilds the state, PodGroups before their pods, and keeps it current until ctx ends.
func (f *Feed) Start(ctx context.Context) error {
	if err := client.Run(ctx, f.PodGroups, f.setPodGroup, f.deletePodGroup); err != nil {
		return err
	}
	return client.Follow(ctx, f.Pods, f.setPod, f.deletePod)
}

func (f *Feed) setPod(pod *v1.Pod) {
	if !f.GangProfiles.Has(pod.Spec.SchedulerName) {
		return
	}
	f.Desk.Do(func(s *desk.State, now time.Time) {
		if key, member := podgroup.KeyOf(pod); member {
			s.Gangs.SetPod(key, pod, now)
		} else {
			s.Gangs.SetPlainPod(pod, now)
		}
	})
}

func (f *Feed) deletePod(pod *v1.Pod) {
	if f.GangProfiles.Has(pod.Spec.SchedulerName) {
		f.Desk.Do(func(s *desk.State, now time.Time) { s.Gangs.DeletePod(pod.UID, now) })
	}
}
