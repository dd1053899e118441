package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// QuotaChanged is the ElasticQuota that applies to a namespace. Spec is nil once it has none.
type QuotaChanged struct {
	Namespace string
	Spec      *elasticquota.Spec
}

func (e QuotaChanged) apply(s *State, now time.Time) {
	if len(s.config.QuotaProfiles) > 0 && s.quotas.SetQuota(e.Namespace, e.Spec) {
		s.quotasChanged(now)
	}
}

// OtherPodChanged is a version of a pod that names none of our profiles.
type OtherPodChanged struct{ Pod *v1.Pod }

func (e OtherPodChanged) apply(s *State, _ time.Time) {
	if e.Pod.Spec.NodeName != "" || s.quotas.Knows(e.Pod.UID) {
		s.quotas.SetPod(e.Pod)
	}
}

// ResourceClaimChanged is the devices that a claim asks for. They are nil once it is gone.
type ResourceClaimChanged struct {
	Key     types.NamespacedName
	Devices capacity.Resources
}

func (e ResourceClaimChanged) apply(s *State, _ time.Time) { s.quotas.SetClaim(e.Key, e.Devices) }

// DeviceClassChanged is the extended resource that a class stands for. It is empty if there is none, or the class is gone.
type DeviceClassChanged struct {
	Name     string
	Extended v1.ResourceName
}

func (e DeviceClassChanged) apply(s *State, now time.Time) {
	if s.quotas.SetClass(e.Name, e.Extended) {
		s.quotasChanged(now)
	}
}

// AllocatableChanged is what a node offers. It is nil once the node is gone.
type AllocatableChanged struct {
	Node        string
	Allocatable capacity.Resources
}

func (e AllocatableChanged) apply(s *State, _ time.Time) { s.quotas.SetNode(e.Node, e.Allocatable) }
