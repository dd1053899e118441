// Package metrics defines what Muster adds to the scheduler's /metrics.
package metrics

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Definition describes a metric, for the scheduler and for its reference page.
type Definition struct {
	Name, Type, Help string
	Labels           []string
}

var (
	leader  = Definition{"muster_leader", "gauge", "1 in the replica that schedules, and 0 in a standby.", nil}
	entries = Definition{"muster_state_entries", "gauge", "Entries in the leader's memory. part is gangs, runs, quotas, usage, cycles or records. Each returns to 0 when the work is gone.", []string{"part"}}

	waitingGangs = Definition{"muster_waiting_gangs", "gauge", "Gangs that have pods and wait.", []string{"reason"}}
	waitingPods  = Definition{"muster_waiting_pods", "gauge", "Pods that Muster holds, for their gang, a limit or a quota.", []string{"reason"}}
	podWait      = Definition{"muster_pod_wait_seconds", "histogram", "Time from a pod's creation to its binding. kind is member or single.", []string{"kind"}}
	attempts     = Definition{"muster_gang_attempts_total", "counter", "Attempts that reserved a node. result is admitted or failed.", []string{"result"}}

	limitLabels  = []string{"kind", "namespace", "limit"}
	slotsInUse   = Definition{"muster_limit_slots_in_use", "gauge", "Slots taken, over all groups of a limit. Annotations are summed by namespace, under kind Annotation.", limitLabels}
	slotsWaiting = Definition{"muster_limit_waiting", "gauge", "Pods, or runs, that a limit selects and that wait for a slot.", limitLabels}
	cancelled    = Definition{"muster_runs_cancelled_total", "counter", "Runs that a concurrency policy cancelled. reason is Superseded or Skipped.", []string{"reason"}}

	evictions   = Definition{"muster_gang_evictions_total", "counter", "Gangs evicted whole. reason is PodsReadyTimeout or Preempted.", []string{"reason"}}
	preemptions = Definition{"muster_preempted_pods_total", "counter", "Pods preempted for a gang, or from among gangs. Others are in scheduler_preemption_victims.", nil}

	usageHours = Definition{"muster_usage_unit_hours_total", "counter", "Request x hours since binding, of all pods, as it accrues. Each leader starts at 0. Requested, not measured.", []string{"namespace", "resource", "unit"}}
	usageCost  = Definition{"muster_usage_cost_total", "counter", "Usage x the configured price. Requested, not measured.", []string{"namespace", "resource"}}

	lastDayHours = Definition{"muster_usage_last_day_unit_hours", "gauge", "Usage in the last 24 hours, as kubectl muster usage --since 1d has it. A new leader reports the same.", usageHours.Labels}
	lastDayCost  = Definition{"muster_usage_last_day_cost", "gauge", "The cost of that usage.", usageCost.Labels}
)

// All lists Muster's metrics.
var All = []Definition{leader, entries, waitingGangs, waitingPods, podWait, attempts, slotsInUse, slotsWaiting, namespaceUse, namespaceGangs, quotaMin, quotaMax, cancelled, evictions, preemptions, usageHours, usageCost, lastDayHours, lastDayCost}

var (
	cancelledCounter = metrics.NewCounterVec(&metrics.CounterOpts{Name: cancelled.Name, Help: cancelled.Help}, cancelled.Labels)
	podWaitHistogram = metrics.NewHistogramVec(&metrics.HistogramOpts{Name: podWait.Name, Help: podWait.Help, Buckets: metrics.ExponentialBuckets(1, 2, 18)}, podWait.Labels)
)

// Register adds the metrics to the scheduler's endpoint.
func Register(a *admitter.Admitter, heldRecords func() int) {
	legacyregistry.MustRegister(cancelledCounter, podWaitHistogram)
	for _, reason := range []string{v1alpha1.ReasonSuperseded, v1alpha1.ReasonSkipped} {
		cancelledCounter.WithLabelValues(reason)
	}
	legacyregistry.CustomMustRegister(newCollector(a, heldRecords), usageMetrics)
}

// RunCancelled counts a run whose object has been patched.
func RunCancelled(reason string) { cancelledCounter.WithLabelValues(reason).Inc() }

// PodBound counts how long a pod waited.
func PodBound(pod *v1.Pod, now time.Time) {
	kind := "single"
	if _, member := subject.GangOf(pod); member {
		kind = "member"
	}
	podWaitHistogram.WithLabelValues(kind).Observe(max(0, now.Sub(pod.CreationTimestamp.Time).Seconds()))
}
