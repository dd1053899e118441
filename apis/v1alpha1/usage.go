package v1alpha1

import v1 "k8s.io/api/core/v1"

// UsageBasis is what every display of usage says of it.
const UsageBasis = "requested, not measured"

// OtherTasks is the task name under which a run's tasks beyond the first 100 are summed.
const OtherTasks = "(other)"

// Accounts are the two figures for a set of pods that have ended.
type Accounts struct {
	// resourcesDuration is Argo Workflows' figure: for each resource, the sum over containers of seconds run x
	// request / base. The base is 100Mi for memory, 10Gi for storage and 1 for the rest.
	// +optional
	ResourcesDuration map[v1.ResourceName]int64 `json:"resourcesDuration,omitempty"`
	// usage is what the pods kept from others: each one's effective request x the time from its binding to its end.
	// It is requested, not measured.
	// +optional
	Usage *Usage `json:"usage,omitempty"`
}

// Usage is resources over time. It is requested, not measured.
type Usage struct {
	// basis is always "requested, not measured".
	Basis string `json:"basis"`
	// pods is the number of pods counted.
	Pods int64 `json:"pods"`
	// resources has an entry for each resource that a pod requested.
	// +optional
	Resources map[v1.ResourceName]ResourceUsage `json:"resources,omitempty"`
	// cost is the sum of the resources' costs.
	// +optional
	Cost float64 `json:"cost,omitempty"`
}

// ResourceUsage is one resource over time.
type ResourceUsage struct {
	// amount is in the unit.
	Amount float64 `json:"amount"`
	// unit is core-hours, GiB-hours, GPU-hours or unit-hours.
	Unit string `json:"unit"`
	// cost is the amount x the price that was set when each pod ended.
	// +optional
	Cost float64 `json:"cost,omitempty"`
}

// TaskAccounts are the figures of one pipeline task, over all its pods.
type TaskAccounts struct {
	// name is the task's name in its pipeline.
	Name string `json:"name"`

	Accounts `json:",inline"`
}
