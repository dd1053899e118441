// Package metrics defines what Muster adds to the scheduler's /metrics.
package metrics

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

var (
	usageHours = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "muster_usage_unit_hours_total",
		Help: "Request x hours from binding to end of the pods of gangs and runs, in the unit named. Requested, not measured.",
	}, []string{"namespace", "resource", "unit"})
	usageCost = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "muster_usage_cost_total",
		Help: "Usage x the configured price. Requested, not measured.",
	}, []string{"namespace", "resource"})
)

// Register adds the metrics to the scheduler's endpoint.
func Register() { legacyregistry.MustRegister(usageHours, usageCost) }

// AddUsage counts usage that has been stored.
func AddUsage(namespace string, growth map[v1.ResourceName]v1alpha1.ResourceUsage) {
	for name, more := range growth {
		usageHours.WithLabelValues(namespace, string(name), more.Unit).Add(more.Amount)
		if more.Cost > 0 {
			usageCost.WithLabelValues(namespace, string(name)).Add(more.Cost)
		}
	}
}
