package harness

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// StartClaimControllers installs ProvisionedClass and LocalClass, and runs Kubernetes' controllers for ResourceClaims
// and volumes. The stand-in provisioner runs with them, until ctx ends. It returns when they are at work.
func (c *Cluster) StartClaimControllers(ctx context.Context) (*Process, error) {
	// The classes come first, because a claim whose class the controller does not know is bound without a consumer.
	probe := LocalVolume("probe", "no-node")
	probe.Spec.StorageClassName = probe.Name
	for _, object := range []client.Object{StorageClass(ProvisionedClass), localStorageClass(), probe} {
		if err := c.Client.Create(ctx, object); err != nil {
			return nil, err
		}
	}
	if err := c.startProvisioner(ctx); err != nil {
		return nil, err
	}
	process, err := c.StartControllers("resourceclaim-controller", "persistentvolume-binder-controller", "ephemeral-volume-controller",
		"persistentvolumeclaim-protection-controller")
	if err != nil {
		return nil, err
	}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		if process.Exited() {
			return false, errors.New("they ended")
		}
		err := c.Client.Get(ctx, client.ObjectKeyFromObject(probe), probe)
		return probe.Status.Phase == v1.VolumeAvailable, err
	})
	if err != nil {
		process.Kill()
		return nil, fmt.Errorf("waiting for the claim controllers: %w\n%s", err, process.Log())
	}
	return process, nil
}
