package harness

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// What a PersistentVolumeClaim can ask of the stand-in provisioner.
const (
	// AnnotationProvisionIn is how long the volume takes, from when it is first asked for. It may be changed meanwhile.
	AnnotationProvisionIn = "simulate.muster.dev/provision-in"
	// AnnotationTopology is the key of a label. The volume reaches the nodes that share its value with the selected node.
	AnnotationTopology = "simulate.muster.dev/topology"
)

const provisionerName = "simulate.muster.dev/provisioner"

// provisioner stands in for a CSI driver's. As that does, it only creates volumes, and leaves it to Kubernetes to bind them.
type provisioner struct {
	kube   kubernetes.Interface
	claims cache.Store
	queue  workqueue.TypedRateLimitingInterface[string]
	// asked holds when each claim's volume was first asked for.
	asked map[types.UID]time.Time
}

// startProvisioner runs one until ctx ends.
func (c *Cluster) startProvisioner(ctx context.Context) error {
	informer := coreinformers.NewPersistentVolumeClaimInformer(c.Kube, metav1.NamespaceAll, 0, nil)
	p := &provisioner{
		kube: c.Kube, claims: informer.GetStore(), asked: map[types.UID]time.Time{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](5*time.Millisecond, time.Second)),
	}
	context.AfterFunc(ctx, p.queue.ShutDown)
	go func() {
		for key, done := p.queue.Get(); !done; key, done = p.queue.Get() {
			if p.sync(ctx, key) != nil {
				p.queue.AddRateLimited(key)
			}
			p.queue.Done(key)
		}
	}()
	return follow(ctx, informer, func(_, claim *v1.PersistentVolumeClaim) {
		if claim != nil {
			p.queue.Add(cache.MetaObjectToName(claim).String())
		}
	})
}

func (p *provisioner) sync(ctx context.Context, key string) error {
	stored, exists, err := p.claims.GetByKey(key)
	if !exists {
		return err
	}
	claim := stored.(*v1.PersistentVolumeClaim)
	selected := claim.Annotations[volume.AnnSelectedNode]
	if claim.Spec.VolumeName != "" || selected == "" || claim.Annotations[volume.AnnStorageProvisioner] != provisionerName {
		return nil
	}
	if p.asked[claim.UID].IsZero() {
		p.asked[claim.UID] = time.Now()
	}
	delay, _ := time.ParseDuration(claim.Annotations[AnnotationProvisionIn])
	if left := time.Until(p.asked[claim.UID].Add(delay)); left > 0 {
		p.queue.AddAfter(key, left)
		return nil
	}
	made := volumeFor(claim)
	if topology := claim.Annotations[AnnotationTopology]; topology != "" {
		node, err := p.kube.CoreV1().Nodes().Get(ctx, selected, metav1.GetOptions{})
		if err != nil {
			return err
		}
		made.Spec.NodeAffinity = reaching(topology, node.Labels[topology])
	}
	_, err = p.kube.CoreV1().PersistentVolumes().Create(ctx, made, metav1.CreateOptions{})
	return client.IgnoreAlreadyExists(err)
}

func volumeFor(claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	return &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volume.AnnDynamicallyProvisioned: provisionerName}},
		Spec: v1.PersistentVolumeSpec{
			StorageClassName: *claim.Spec.StorageClassName, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
			ClaimRef:               &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: v1.PersistentVolumeSource{CSI: &v1.CSIPersistentVolumeSource{Driver: "simulate.muster.dev", VolumeHandle: name}},
		},
	}
}
