package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// ConcurrencyLimit bounds how many of the selected pods, or their runs, go at once in its namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=climit,categories=muster
// +kubebuilder:printcolumn:name="Unit",type=string,JSONPath=`.spec.unit`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.max`
// +kubebuilder:printcolumn:name="In use",type=integer,JSONPath=`.status.inUse`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name="Group by",type=string,JSONPath=`.spec.groupBy`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ConcurrencyLimit struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the limit.
	Spec LimitSpec `json:"spec"`
	// status is its use.
	// +optional
	Status LimitStatus `json:"status,omitzero"`
}

// ClusterConcurrencyLimit is a ConcurrencyLimit with one count over many namespaces.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=cclimit,categories=muster
// +kubebuilder:printcolumn:name="Unit",type=string,JSONPath=`.spec.unit`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.max`
// +kubebuilder:printcolumn:name="In use",type=integer,JSONPath=`.status.inUse`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name="Group by",type=string,JSONPath=`.spec.groupBy`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterConcurrencyLimit struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the limit.
	Spec ClusterLimitSpec `json:"spec"`
	// status is its use.
	// +optional
	Status LimitStatus `json:"status,omitzero"`
}

// Unit is what a limit counts.
//
// +kubebuilder:validation:Enum=Pods;Runs
type Unit string

// The units.
const (
	UnitPods Unit = "Pods"
	UnitRuns Unit = "Runs"
)

// LimitSpec is a limit over pods.
type LimitSpec struct {
	// selector picks the pods by their labels. Absent or empty, it picks all.
	// +optional
	Selector *Selector `json:"selector,omitempty"`
	// groupBy lists label keys. Each combination of their values has its own count; a missing label counts as empty.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	GroupBy []LabelKey `json:"groupBy,omitempty"`
	// unit is Pods, or Runs: a run takes one slot with its first selected pod, and keeps it until it ends.
	// Default Pods.
	// +optional
	// +kubebuilder:default=Pods
	Unit Unit `json:"unit,omitempty"`
	// max is the most that may go at once in each group. 0 pauses all.
	// +kubebuilder:validation:XValidation:rule="self >= 0",message="max must not be negative"
	Max int32 `json:"max"`
}

// ClusterLimitSpec is a limit over the pods of many namespaces.
type ClusterLimitSpec struct {
	LimitSpec `json:",inline"`

	// namespaceSelector picks the namespaces by their labels. Absent or empty, it picks all.
	// +optional
	NamespaceSelector *Selector `json:"namespaceSelector,omitempty"`
}

// LabelKey is the key of a label.
//
// +kubebuilder:validation:MaxLength=317
// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue()",message="must be a label key, such as tekton.dev/pipeline"
type LabelKey string

// LabelValue is the value of a label.
//
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:XValidation:rule="!format.labelValue().validate(self).hasValue()",message="must be a label value"
type LabelValue string

// Selector is Kubernetes' label selector, with the bounds that let the API server check it.
type Selector struct {
	// matchLabels are labels that must all be there.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	// +kubebuilder:validation:XValidation:rule="self.all(k, !format.qualifiedName().validate(k).hasValue())",message="keys must be label keys"
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`
	// matchExpressions are requirements that must all hold.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement is one test of a label.
//
// +kubebuilder:validation:XValidation:rule="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",message="In and NotIn need values; Exists and DoesNotExist take none"
type Requirement struct {
	// key is the label's key.
	Key LabelKey `json:"key"`
	// operator is In, NotIn, Exists or DoesNotExist.
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`
	// values are for In and NotIn.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=128
	Values []LabelValue `json:"values,omitempty"`
}

// AsSelector makes the selector usable. A nil one picks everything.
func (s *Selector) AsSelector() (labels.Selector, error) {
	plain := &metav1.LabelSelector{}
	if s != nil {
		for key, value := range s.MatchLabels {
			metav1.AddLabelToSelector(plain, key, string(value))
		}
		for _, r := range s.MatchExpressions {
			requirement := metav1.LabelSelectorRequirement{Key: string(r.Key), Operator: r.Operator}
			for _, value := range r.Values {
				requirement.Values = append(requirement.Values, string(value))
			}
			plain.MatchExpressions = append(plain.MatchExpressions, requirement)
		}
	}
	return metav1.LabelSelectorAsSelector(plain)
}

// LimitStatus is the use of a limit, in its unit.
type LimitStatus struct {
	// observedGeneration is the generation of the spec that is in force.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// inUse is the number of slots taken, over all groups.
	// +optional
	InUse int32 `json:"inUse"`
	// waiting is the number of selected pods or runs that wait for a slot, of this limit or another.
	// +optional
	Waiting int32 `json:"waiting"`
	// busiest lists the groups with the most in use and waiting.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Busiest []KeyUse `json:"busiest,omitempty"`
}

// KeyUse is the use of one group of a limit.
type KeyUse struct {
	// key is the group's labels, as key=value separated by commas; empty without groupBy.
	Key string `json:"key"`
	// inUse is the number of slots taken.
	InUse int32 `json:"inUse"`
	// waiting is the number of pods or runs that wait.
	Waiting int32 `json:"waiting"`
}

// ConcurrencyLimitList is a list of ConcurrencyLimits.
//
// +kubebuilder:object:root=true
type ConcurrencyLimitList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ConcurrencyLimit `json:"items"`
}

// ClusterConcurrencyLimitList is a list of ClusterConcurrencyLimits.
//
// +kubebuilder:object:root=true
type ClusterConcurrencyLimitList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterConcurrencyLimit `json:"items"`
}
