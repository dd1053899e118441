package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// runningPod is a pod that is bound and has not ended.
type runningPod struct {
	digest  string
	bound   time.Time
	perHour v1alpha1.UsageFigures
	task    string
	labels  map[string]string
	key     setKey
}

func newRunningPod(pod *v1.Pod, prices Prices) *runningPod {
	return &runningPod{
		digest: tally.Digest(pod.UID), bound: second(podstate.BoundAt(pod)).Time,
		perHour: figuresOf(v1alpha1.Accounts{Usage: requestedFor(pod, 1, prices)}),
	}
}

func (p *runningPod) setLabels(labels map[string]string) {
	p.labels, p.key = labels, keyOf(v1alpha1.UsagePodSet{Task: p.task, Labels: labels})
}

// setRunning reports whether the pod is new, or has changed in a way that a record shows.
func (a *account) setRunning(pod *v1.Pod, task string, prices Prices) bool {
	p, old := newRunningPod(pod, prices), a.running[pod.UID]
	p.task = task
	p.setLabels(a.labelsOf(pod))
	a.running[pod.UID] = p
	return old == nil || old.key != p.key || !old.bound.Equal(p.bound) || !maps.Equal(old.perHour.Amounts, p.perHour.Amounts)
}

func (a *account) runningByKey() map[setKey][]*runningPod {
	byKey := map[setKey][]*runningPod{}
	for _, pod := range a.running {
		byKey[pod.key] = append(byKey[pod.key], pod)
	}
	return byKey
}

// summarize sums up some pods. The result does not depend on their order.
func summarize(pods []*runningPod) *v1alpha1.RunningPods {
	slices.SortFunc(pods, func(a, b *runningPod) int { return cmp.Or(a.bound.Compare(b.bound), cmp.Compare(a.digest, b.digest)) })
	r := &v1alpha1.RunningPods{Since: second(pods[0].bound)}
	rate := v1alpha1.UsageFigures{Amounts: map[v1.ResourceName]float64{}, Costs: map[v1.ResourceName]float64{}}
	var digests strings.Builder
	for _, pod := range pods {
		// From one binding to the next, the rate is even.
		if pod.bound.After(r.Since.Time) {
			r.Before, r.Since = append(r.Before, accrue(rate, r.Since.Time, pod.bound)), second(pod.bound)
			rate.Pods, rate.Continued = 0, rate.Continued+rate.Pods
		}
		rate.Pods++
		addTo(rate.Amounts, pod.perHour.Amounts)
		addTo(rate.Costs, pod.perHour.Costs)
		digests.WriteString(pod.digest)
	}
	rate.Amounts, rate.Costs = tidied(rate.Amounts), tidied(rate.Costs)
	r.PerHour, r.Digests = rate, digests.String()
	return r
}

// CountOf is how many pods there are.
func CountOf(r *v1alpha1.RunningPods) int64 { return r.PerHour.Pods + r.PerHour.Continued }

func accrue(perHour v1alpha1.UsageFigures, start, end time.Time) interval {
	if end.Before(start) {
		end = start
	}
	hours := hoursBetween(start, end)
	perHour.Amounts, perHour.Costs = scaled(perHour.Amounts, hours), scaled(perHour.Costs, hours)
	return interval{Start: second(start), End: second(end), UsageFigures: perHour}
}

// accrued is the usage of running pods until a time.
func accrued(r *v1alpha1.RunningPods, until time.Time) []interval {
	return append(slices.Clone(r.Before), accrue(r.PerHour, r.Since.Time, until))
}

// accruesUntil is the time up to which a breakdown's running pods count.
func accruesUntil(breakdown *v1alpha1.UsageBreakdown, now time.Time) time.Time {
	if breakdown != nil && breakdown.SuspendedAt != nil && breakdown.SuspendedAt.Time.Before(now) {
		return breakdown.SuspendedAt.Time
	}
	return now
}

// HasRunning reports whether a breakdown, which may be nil, has pods that have not ended.
func HasRunning(breakdown *v1alpha1.UsageBreakdown) bool {
	return breakdown != nil && slices.ContainsFunc(breakdown.PodSets, func(set v1alpha1.UsagePodSet) bool { return set.Running != nil })
}
