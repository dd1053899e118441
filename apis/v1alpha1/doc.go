// Package v1alpha1 holds the kinds, labels and annotations of muster.dev.
//
// +kubebuilder:object:generate=true
// +groupName=muster.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of Muster's kinds.
var GroupVersion = schema.GroupVersion{Group: "muster.dev", Version: "v1alpha1"}

// AddToScheme registers Muster's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&RunRecord{}, &RunRecordList{},
		&ConcurrencyLimit{}, &ConcurrencyLimitList{},
		&ClusterConcurrencyLimit{}, &ClusterConcurrencyLimitList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
