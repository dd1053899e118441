package harness

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// ElasticQuota is named "quota", and has a min and a max of one resource.
func ElasticQuota(namespace string, name v1.ResourceName, least, most int) *pgv1alpha1.ElasticQuota {
	amount := func(n int) v1.ResourceList {
		return v1.ResourceList{name: *resource.NewQuantity(int64(n), resource.DecimalSI)}
	}
	return &pgv1alpha1.ElasticQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "quota"},
		Spec:       pgv1alpha1.ElasticQuotaSpec{Min: amount(least), Max: amount(most)},
	}
}
