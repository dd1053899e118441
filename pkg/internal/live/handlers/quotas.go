package handlers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// crdPoll is how often a cluster without ElasticQuotas is asked whether it has come to have them.
const crdPoll = 15 * time.Second

// followQuotas bears a cluster that lacks their CRD, or gives no right to read them, and takes them up once it does.
func (h *Handlers) followQuotas(ctx context.Context) error {
	if len(h.QuotaProfiles) == 0 {
		return nil
	}
	follow := func(ctx context.Context) error { return client.Run(ctx, h.Quotas, h.setQuota, h.setQuota) }
	var listable bool
	if err := client.Persist(ctx, elasticquota.Resource.Resource, func() (err error) {
		listable, err = h.listable(ctx, elasticquota.Resource)
		return err
	}); err != nil {
		return err
	}
	if listable {
		return follow(ctx)
	}
	go func() {
		// It fails only when ctx ends.
		_ = wait.PollUntilContextCancel(ctx, crdPoll, false, func(ctx context.Context) (bool, error) {
			if _, err := h.Client.Dynamic.Resource(elasticquota.Resource).List(ctx, metav1.ListOptions{Limit: 1}); err == nil {
				return true, follow(ctx)
			}
			return false, nil
		})
	}()
	return nil
}

// setQuota takes any change of a quota, its deletion too, since that can make another the one that applies.
func (h *Handlers) setQuota(changed *unstructured.Unstructured) {
	event := admission.QuotaChanged{Namespace: changed.GetNamespace()}
	all := client.QuotasIn(h.Quotas.GetIndexer(), event.Namespace)
	applying := elasticquota.Applying(all)
	for _, quota := range all {
		if quota != applying {
			h.warnOnce(string(quota.GetUID()), quota, reason.Waitf(v1alpha1.ReasonQuotaIgnored, "a namespace has one ElasticQuota, and the older %s applies", applying.GetName()))
			continue
		}
		event.Spec = elasticquota.Read(quota)
		for _, name := range slices.Sorted(maps.Keys(event.Spec.Invalid)) {
			h.warnOnce(string(quota.GetUID()), quota, reason.Waitf(v1alpha1.ReasonInvalidQuota, "%s, so the pods that ask for it are held", event.Spec.Invalid[name]))
		}
	}
	h.admitter.Step(event)
	h.QuotaChanged(event.Namespace)
}

// followDevices reports what quotas count of DRA.
func (h *Handlers) followDevices(ctx context.Context) error {
	if h.ResourceClaims == nil {
		return nil
	}
	return errors.Join(
		client.Follow(ctx, h.DeviceClasses,
			func(c *resourceapi.DeviceClass) {
				h.admitter.Step(admission.DeviceClassChanged{Name: c.Name, Extended: elasticquota.ExtendedResource(c)})
			},
			func(c *resourceapi.DeviceClass) { h.admitter.Step(admission.DeviceClassChanged{Name: c.Name}) }),
		client.Follow(ctx, h.ResourceClaims,
			func(c *resourceapi.ResourceClaim) {
				h.admitter.Step(admission.ResourceClaimChanged{Key: keyOf(c), Devices: elasticquota.Devices(c)})
			},
			func(c *resourceapi.ResourceClaim) { h.admitter.Step(admission.ResourceClaimChanged{Key: keyOf(c)}) }),
	)
}
