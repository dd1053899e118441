package client

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
)

// VerifyingClaims returns a client that finds out what became of an allocation whose answer was lost. Its caller would
// otherwise take the devices for free, and give them to another claim before the watch shows the first.
func VerifyingClaims(kube kubernetes.Interface) kubernetes.Interface { return verifyingKube{kube} }

type verifyingKube struct{ kubernetes.Interface }

func (k verifyingKube) ResourceV1() resourceclient.ResourceV1Interface {
	return verifyingGroup{k.Interface.ResourceV1()}
}

type verifyingGroup struct {
	resourceclient.ResourceV1Interface
}

func (g verifyingGroup) ResourceClaims(namespace string) resourceclient.ResourceClaimInterface {
	return verifyingClaims{g.ResourceV1Interface.ResourceClaims(namespace)}
}

type verifyingClaims struct {
	resourceclient.ResourceClaimInterface
}

func (c verifyingClaims) UpdateStatus(ctx context.Context, sent *resourceapi.ResourceClaim, options metav1.UpdateOptions) (*resourceapi.ResourceClaim, error) {
	answer, err := c.ResourceClaimInterface.UpdateStatus(ctx, sent, options)
	// client-go repeats some requests, so a conflict can be with this very write.
	if sent.Status.Allocation == nil || answered(err) && !apierrors.IsConflict(err) {
		return answer, err
	}
	var stored *resourceapi.ResourceClaim
	var readErr error
	// It ends only with ctx, and then readErr is set.
	_ = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		stored, readErr = c.Get(ctx, sent.Name, metav1.GetOptions{})
		return answered(readErr), nil
	})
	if readErr == nil && stored != nil && includes(stored, sent) {
		return stored, nil
	}
	return answer, err
}

// answered reports whether a request is known to have succeeded or been refused.
func answered(err error) bool {
	status, known := errors.AsType[*apierrors.StatusError](err)
	return err == nil || known && status.ErrStatus.Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err)
}

func includes(stored, sent *resourceapi.ResourceClaim) bool {
	return stored.UID == sent.UID && stored.Status.Allocation != nil &&
		equality.Semantic.DeepEqual(stored.Status.Allocation.Devices.Results, sent.Status.Allocation.Devices.Results) &&
		!slices.ContainsFunc(sent.Status.ReservedFor, func(consumer resourceapi.ResourceClaimConsumerReference) bool {
			return !slices.Contains(stored.Status.ReservedFor, consumer)
		})
}
