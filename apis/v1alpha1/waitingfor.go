package v1alpha1

import v1 "k8s.io/api/core/v1"

// WaitingFor is what keeps a gang or run waiting.
type WaitingFor struct {
	// limit is the one that has no slot for it.
	// +optional
	Limit *LimitReference `json:"limit,omitempty"`
	// oversized is true for a gang that needs more slots than that limit has in all.
	// +optional
	Oversized bool `json:"oversized,omitempty"`
	// resources are those that the nodes lack, the one that most lack first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Resources []v1.ResourceName `json:"resources,omitempty"`
	// reservedFor names, as namespace/name, the gangs for which room is held on nodes that it could use.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	ReservedFor []string `json:"reservedFor,omitempty"`
}

// LimitReference names a limit, and a group within it.
type LimitReference struct {
	// kind is ConcurrencyLimit, ClusterConcurrencyLimit, max-parallel-tasks or max-concurrent-runs.
	Kind string `json:"kind"`
	// name is the object's. For an annotation it says what is counted: a run, a pipeline or a key.
	Name string `json:"name"`
	// key is the group within the limit.
	// +optional
	Key string `json:"key,omitempty"`
}

// The kinds of limit.
const (
	KindConcurrencyLimit        = "ConcurrencyLimit"
	KindClusterConcurrencyLimit = "ClusterConcurrencyLimit"
	KindMaxParallelTasks        = "max-parallel-tasks"
	KindMaxConcurrentRuns       = "max-concurrent-runs"
)
