package coscheduling

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
)

// keepRoomAfterCrash holds room for the gangs that were left short, before the first pod can take it.
func (p *Plugin) keepRoomAfterCrash(ctx context.Context) {
	if p.recovered {
		return
	}
	p.recovered = true
	var short map[podgroup.Key][]*v1.Pod
	var drivers map[podgroup.Key]podgroup.Driver
	var keys []podgroup.Key
	p.desk.Read(func(s *admitter.State, now time.Time) {
		short, drivers = s.Gangs.LeftShort(), s.Gangs.Drivers(now)
		keys = slices.SortedFunc(maps.Keys(short), func(a, b podgroup.Key) int { return s.Gangs.OrderOf(a).Compare(s.Gangs.OrderOf(b)) })
	})
	for _, key := range slices.SortedFunc(maps.Keys(drivers), func(a, b podgroup.Key) int { return cmp.Compare(a.String(), b.String()) }) {
		driver := drivers[key]
		if problem, _, err := p.prepare(driver.Pod, podgroup.Demand{Pods: []*v1.Pod{driver.Pod}, Need: 1}); err == nil {
			spare := problem.KeepHeadroom(ctx, driver.Want)
			p.desk.Do(func(s *admitter.State, now time.Time) {
				s.Gangs.KeepHeadroom(key, spare, corehelpers.PodPriority(driver.Pod), now)
			})
		}
	}
	for _, key := range keys {
		pods := short[key]
		result, _ := p.solve(ctx, podgroup.Demand{Pods: pods, Need: 1, Retry: true})
		p.desk.Do(func(s *admitter.State, now time.Time) {
			s.Gangs.KeepRoom(key, result.Assignments, corehelpers.PodPriority(pods[0]), now)
		})
	}
}
