package v1alpha1

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KindPods is the subject kind of a record that holds the usage of a namespace's pods that are in no gang or run, and
// were created within one hour.
const KindPods = "Pods"

const (
	// OwnerKey is the key under which a breakdown has, among the labels of a pod that is in no gang or run, its
	// controller or the pod itself, as KIND/NAME.
	OwnerKey = "(owner)"
	// AnyKey, among the dropped labels, stands for keys that there was no room to name.
	AnyKey = "*"
)

// UsageBreakdown says when a record's pods ran and which labels they had.
//
// +structType=atomic
type UsageBreakdown struct {
	// observedAt is a time at which the scheduler knew this to be true.
	ObservedAt metav1.Time `json:"observedAt"`
	// running is true if a pod set has running pods. It is a field selector.
	// +optional
	Running bool `json:"running,omitempty"`
	// suspendedAt is set while no scheduler accounts for the running pods. They accrue nothing after it.
	// +optional
	SuspendedAt *metav1.Time `json:"suspendedAt,omitempty"`
	// retentionSeconds is the scheduler's recordRetentionSeconds at observedAt.
	// +optional
	RetentionSeconds int64 `json:"retentionSeconds,omitempty"`
	// labels are those that all the pod sets have.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// droppedLabels are the keys that were left out to keep the record small, those with the most values first. "*"
	// stands for further ones.
	// +optional
	// +listType=atomic
	DroppedLabels []string `json:"droppedLabels,omitempty"`
	// podSets have the pods of one task and the same labels each.
	// +optional
	// +listType=atomic
	PodSets []UsagePodSet `json:"podSets,omitempty"`
}

// UsagePodSet is the usage of pods that no report tells apart.
type UsagePodSet struct {
	// task is their task's name in a run.
	// +optional
	Task string `json:"task,omitempty"`
	// labels are their further labels. For pods in no gang or run, "(owner)" is their controller, or the pod itself.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// origin is Totals for usage that an older release stored without times or labels, and Vanished for pods that were
	// deleted while no scheduler ran, which count until one last did.
	// +optional
	Origin UsageOrigin `json:"origin,omitempty"`
	// ended is the usage of the pods that have ended. Over all pod sets, it adds up to the record's usage.
	// +optional
	// +listType=atomic
	Ended []UsageInterval `json:"ended,omitempty"`
	// running is set while some are bound and have not ended.
	// +optional
	Running *RunningPods `json:"running,omitempty"`
}

// UsageOrigin says why less is known of some usage. It is empty for pods that were seen to their end.
type UsageOrigin string

// The origins of usage.
const (
	OriginTotals   UsageOrigin = "Totals"
	OriginVanished UsageOrigin = "Vanished"
)

// UsageInterval is usage that is spread over a time.
type UsageInterval struct {
	// start is when it began.
	Start metav1.Time `json:"start"`
	// end is when it ended.
	End metav1.Time `json:"end"`
	// uneven is true if it sums up pods that did not all run from start to end.
	// +optional
	Uneven bool `json:"uneven,omitempty"`

	UsageFigures `json:",inline"`
}

// UsageFigures are what pods used in an interval.
type UsageFigures struct {
	// pods counts those that were bound in the interval.
	// +optional
	Pods int64 `json:"pods,omitempty"`
	// continued counts those that were running at its start, and are among the pods of an earlier one.
	// +optional
	Continued int64 `json:"continued,omitempty"`
	// amounts are in core-hours, GiB-hours, GPU-hours or unit-hours.
	// +optional
	Amounts map[v1.ResourceName]float64 `json:"amounts,omitempty"`
	// costs are the amounts x their prices.
	// +optional
	Costs map[v1.ResourceName]float64 `json:"costs,omitempty"`
	// resourcesDuration is Argo Workflows' figure, for pods that have ended.
	// +optional
	ResourcesDuration map[v1.ResourceName]int64 `json:"resourcesDuration,omitempty"`
}

// RunningPods lets a reader work out the usage of running pods at any time, so that it need not be written as it grows.
type RunningPods struct {
	// since is when the last of them was bound.
	Since metav1.Time `json:"since"`
	// before is their usage until then.
	// +optional
	// +listType=atomic
	Before []UsageInterval `json:"before,omitempty"`
	// perHour is their usage in each hour from then on.
	PerHour UsageFigures `json:"perHour"`
	// digests holds an 8-character digest for each pod, unless that would take the record past 8,192 of them.
	// +optional
	// +kubebuilder:validation:MaxLength=65536
	Digests string `json:"digests,omitempty"`
}
