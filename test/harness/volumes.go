package harness

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
)

// The StorageClasses that StartClaimControllers installs.
const (
	// ProvisionedClass gets its volumes from the stand-in provisioner.
	ProvisionedClass = "provisioned"
	// LocalClass has only the volumes that a test creates.
	LocalClass = "local"
)

// StorageClass binds a claim when it has a first consumer. Its volumes come from the stand-in provisioner.
func StorageClass(name string) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisionerName, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

func localStorageClass() *storagev1.StorageClass {
	class := StorageClass(LocalClass)
	class.Provisioner = volume.NotSupportedProvisioner
	return class
}

func gibibyte() v1.ResourceList {
	return v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}
}

// VolumeOption changes a PersistentVolumeClaim before it is created.
type VolumeOption func(*v1.PersistentVolumeClaim)

// VolumeClaim asks for a ReadWriteOnce volume, which the stand-in provisioner makes at once and for every node.
func VolumeClaim(namespace, name string, options ...VolumeOption) *v1.PersistentVolumeClaim {
	claim := &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1.PersistentVolumeClaimSpec{
			StorageClassName: new(ProvisionedClass), AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce},
			Resources: v1.VolumeResourceRequirements{Requests: gibibyte()},
		},
	}
	for _, option := range options {
		option(claim)
	}
	return claim
}

// ReadWriteMany asks for a volume that several nodes can mount.
func ReadWriteMany(claim *v1.PersistentVolumeClaim) {
	claim.Spec.AccessModes = []v1.PersistentVolumeAccessMode{v1.ReadWriteMany}
}

// OfClass names the claim's StorageClass.
func OfClass(class string) VolumeOption {
	return func(claim *v1.PersistentVolumeClaim) { claim.Spec.StorageClassName = &class }
}

// ProvisionedIn has the volume take a time to come.
func ProvisionedIn(d time.Duration) VolumeOption {
	return func(claim *v1.PersistentVolumeClaim) {
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, AnnotationProvisionIn, d.String())
	}
}

// Zonal has the volume reach only the zone of the claim's selected node.
func Zonal(claim *v1.PersistentVolumeClaim) {
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, AnnotationTopology, v1.LabelTopologyZone)
}

// LocalVolume is a node's disk, as a volume of LocalClass.
func LocalVolume(name, node string) *v1.PersistentVolume {
	return &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PersistentVolumeSpec{
		StorageClassName: LocalClass, AccessModes: []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}, Capacity: gibibyte(),
		PersistentVolumeSource: v1.PersistentVolumeSource{Local: &v1.LocalVolumeSource{Path: "/disks/" + name}},
		NodeAffinity:           reaching(v1.LabelHostname, node),
	}}
}

func reaching(key, value string) *v1.VolumeNodeAffinity {
	return &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{
		MatchExpressions: []v1.NodeSelectorRequirement{{Key: key, Operator: v1.NodeSelectorOpIn, Values: []string{value}}},
	}}}}
}

// Mounts has the pod use a PersistentVolumeClaim.
func Mounts(claim string) PodOption {
	return usesVolume(v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
}

// MountsEphemeral gives the pod a generic ephemeral volume, whose claim is a VolumeClaim with these options.
func MountsEphemeral(options ...VolumeOption) PodOption {
	claim := VolumeClaim("", "", options...)
	return usesVolume(v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{
		VolumeClaimTemplate: &v1.PersistentVolumeClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec},
	}})
}

func usesVolume(source v1.VolumeSource) PodOption {
	return func(pod *v1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: fmt.Sprint("volume-", len(pod.Spec.Volumes)), VolumeSource: *source.DeepCopy()})
	}
}
