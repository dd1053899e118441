// Package elasticquota reads scheduler-plugins' ElasticQuota, for the scheduler and the kubectl plugin alike.
package elasticquota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// Resource is the API's name for ElasticQuotas.
var Resource = pgv1alpha1.SchemeGroupVersion.WithResource("elasticquotas")

// Spec is what a quota says. An amount of 0 is one that it names.
type Spec struct {
	Name     string
	Min, Max capacity.Resources
	// Invalid says what is wrong with the resources whose amounts make no sense. Min and Max have the amounts that could be read.
	Invalid map[v1.ResourceName]string
}

// Read takes the quota unstructured, since an amount that the CRD lets pass may not parse.
func Read(quota *unstructured.Unstructured) *Spec {
	s := &Spec{Name: quota.GetName(), Invalid: map[v1.ResourceName]string{}}
	s.Min, s.Max = s.amounts(quota, "spec", "min"), s.amounts(quota, "spec", "max")
	for name, least := range s.Min {
		if most, capped := s.Max[name]; capped && least > most {
			s.Invalid[name] = fmt.Sprintf("the min of %s is %s, which is above its max of %s", name, capacity.Format(name, least), capacity.Format(name, most))
		}
	}
	return s
}

// Used is what a scheduler has written in the quota's status, as far as that can be read.
func Used(quota *unstructured.Unstructured) capacity.Resources {
	return (&Spec{Invalid: map[v1.ResourceName]string{}}).amounts(quota, "status", "used")
}

func (s *Spec) amounts(quota *unstructured.Unstructured, part, field string) capacity.Resources {
	written, _, _ := unstructured.NestedMap(quota.Object, part, field) // the CRD allows only a map
	amounts := capacity.Resources{}
	for key, value := range written {
		name := v1.ResourceName(key)
		if amount, err := capacity.ParseAmount(fmt.Sprint(value)); err != nil {
			s.Invalid[name] = fmt.Sprintf("the %s of %s %v", field, name, err)
		} else {
			amounts[name] = roundDown(name, amount)
		}
	}
	return amounts
}

// roundDown keeps a max of 1.5 GPUs from allowing two.
func roundDown(name v1.ResourceName, amount resource.Quantity) int64 {
	up := capacity.FromList(v1.ResourceList{name: amount})
	if amount.Cmp(up.List()[name]) < 0 {
		return up[name] - 1
	}
	return up[name]
}

// Named lists the resources that count for the quota, in order.
func (s *Spec) Named() []v1.ResourceName {
	return sets.List(sets.KeySet(s.Min).Union(sets.KeySet(s.Max)).Union(sets.KeySet(s.Invalid)))
}

// Lends reports whether use of a resource above Min is borrowed. One without a Min that can be read has a Min of 0.
func (s *Spec) Lends(name v1.ResourceName) bool {
	_, guaranteed := s.Min[name]
	_, capped := s.Max[name]
	return guaranteed || capped || s.Invalid[name] != ""
}

// Equal reports whether two quotas, of which either may be nil, say the same.
func (s *Spec) Equal(other *Spec) bool {
	if s == nil || other == nil {
		return s == other
	}
	return s.Name == other.Name && maps.Equal(s.Min, other.Min) && maps.Equal(s.Max, other.Max) && maps.Equal(s.Invalid, other.Invalid)
}

// Applying is the one that counts of a namespace's quotas, which is the oldest, or nil if there is none.
func Applying(quotas []*unstructured.Unstructured) *unstructured.Unstructured {
	if len(quotas) == 0 {
		return nil
	}
	return slices.MinFunc(quotas, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
	})
}
