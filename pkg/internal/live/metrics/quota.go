package metrics

import (
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

var (
	amountLabels = []string{"namespace", "resource"}

	namespaceUse   = Definition{"muster_namespace_resource_usage", "gauge", "What a namespace's pods of every scheduler request while they have a node, in cores, bytes or units.", amountLabels}
	namespaceGangs = Definition{"muster_namespace_waiting_gangs", "gauge", "A namespace's gangs that have pods and wait.", []string{"namespace"}}
	quotaMin       = Definition{"muster_quota_min", "gauge", "The min of a namespace's ElasticQuota, in cores, bytes or units.", amountLabels}
	quotaMax       = Definition{"muster_quota_max", "gauge", "The max of a namespace's ElasticQuota, in cores, bytes or units.", amountLabels}
)

func collectNamespaces(stats admission.Stats, emit func(Definition, float64, ...string)) {
	amounts := func(m Definition, namespace string, resources capacity.Resources) {
		for name, amount := range resources {
			value := float64(amount)
			if name == v1.ResourceCPU {
				value /= 1000
			}
			emit(m, value, namespace, string(name))
		}
	}
	for namespace, use := range stats.Namespaces {
		amounts(namespaceUse, namespace, use.Used)
		emit(namespaceGangs, float64(stats.ByNamespace[namespace]), namespace)
		if use.Spec != nil {
			amounts(quotaMin, namespace, use.Spec.Min)
			amounts(quotaMax, namespace, use.Spec.Max)
		}
	}
}
