// Package volumes tries pods on PersistentVolumes, for what kube-scheduler's own Filters cannot see in a plan: which
// volumes the pods before have taken, and where they have put a claim that they share.
package volumes

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	storagelisters "k8s.io/client-go/listers/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// Source is what all plans share.
type Source struct {
	claims   corelisters.PersistentVolumeClaimLister
	volumes  corelisters.PersistentVolumeLister
	classes  storagelisters.StorageClassLister
	snapshot fwk.SharedLister
}

// NewSource is for a profile that has VolumeBinding, and so these informers.
func NewSource(handle fwk.Handle) *Source {
	informers := handle.SharedInformerFactory()
	return &Source{
		claims: informers.Core().V1().PersistentVolumeClaims().Lister(), volumes: informers.Core().V1().PersistentVolumes().Lister(),
		classes: informers.Storage().V1().StorageClasses().Lister(), snapshot: handle.SnapshotSharedLister(),
	}
}

// Demand is a pod's PersistentVolumeClaims. Its exported fields are equal for pods that every Filter treats alike.
type Demand struct {
	// Problem is set if the pod can have no node as its claims and classes stand.
	Problem claim.Problem `json:",omitzero"`
	Claims  []traits

	// unbound lists the claims that wait for their first consumer, the smallest first as kube-scheduler matches them.
	unbound []unbound
	// own and named list the claims that are described in Claims, and those that are named there.
	own, named []v1.Volume
	// described and refs are what Described and Refs return.
	described, refs []claim.Ref
	affinities      []*v1.NodeSelector
}

// NodeAffinities lists those of the bound volumes, but for any that the Filters translate first.
func (d *Demand) NodeAffinities() []*v1.NodeSelector {
	if d == nil {
		return nil
	}
	return d.affinities
}

// traits is a claim's name if that matters, and else all that a Filter sees of it.
type traits struct {
	Name   string                        `json:",omitempty"`
	Spec   *v1.PersistentVolumeClaimSpec `json:",omitempty"`
	Class  string                        `json:",omitempty"`
	Driver string                        `json:",omitempty"`
	// InTree is the plugin of a volume that is translated for a CSI driver.
	InTree  string                 `json:",omitempty"`
	Nodes   *v1.VolumeNodeAffinity `json:",omitempty"`
	Domains []string               `json:",omitempty"`
}

type unbound struct {
	*v1.PersistentVolumeClaim
	class  *storagev1.StorageClass
	shared bool
	// candidates lists the volumes that it may be bound to, on some node.
	candidates []*v1.PersistentVolume
}

// ClaimName is that of the claim behind a pod's volume, or empty if it has none.
func ClaimName(pod *v1.Pod, v *v1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	default:
		return ""
	}
}

func claimNames(pod *v1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		if name := ClaimName(pod, &pod.Spec.Volumes[i]); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// reader resolves the claims of one plan.
type reader struct {
	*Source
	users map[string]int
	taken sets.Set[string]
	// free holds the volumes that no claim has, by class, and promised those that name a claim.
	free     map[string][]*v1.PersistentVolume
	promised map[string][]*v1.PersistentVolume
}

// Demands has an entry for each of the pods, which are planned together, that has claims. A nil Source knows of none.
// taken names the volumes that are another plan's.
func (s *Source) Demands(pods []*v1.Pod, taken sets.Set[string]) map[types.UID]*Demand {
	if s == nil {
		return nil
	}
	r, demands := &reader{Source: s, users: map[string]int{}, taken: taken}, map[types.UID]*Demand{}
	for _, pod := range pods {
		for _, name := range claimNames(pod) {
			r.users[name]++
		}
	}
	for _, pod := range pods {
		for _, name := range claimNames(pod) {
			d := cmp.Or(demands[pod.UID], &Demand{})
			if demands[pod.UID] = d; d.Problem.Message == "" {
				d.Problem = r.add(d, pod.Namespace, name)
			}
		}
	}
	for _, d := range demands {
		slices.SortStableFunc(d.unbound, func(a, b unbound) int {
			return a.Spec.Resources.Requests.Storage().Cmp(*b.Spec.Resources.Requests.Storage())
		})
	}
	return demands
}

// Bound reports whether a claim has its volume, as kube-scheduler judges that.
func Bound(c *v1.PersistentVolumeClaim) bool {
	_, completed := c.Annotations[volume.AnnBindCompleted]
	return completed && c.Spec.VolumeName != ""
}

func (r *reader) add(d *Demand, namespace, name string) claim.Problem {
	key := claim.Key(namespace, name)
	problem := func(text string) claim.Problem {
		return claim.Problem{Message: "PersistentVolumeClaim " + name + " " + text, Claim: key}
	}
	d.refs = append(d.refs, claim.Ref{Kind: claim.VolumeClaim, Name: key})
	c, err := r.claims.PersistentVolumeClaims(namespace).Get(name)
	if err != nil {
		return problem("does not exist")
	}
	className := volume.GetPersistentVolumeClaimClass(c)
	class, err := r.classes.Get(className)
	if !Bound(c) {
		d.refs = append(d.refs, claim.Ref{Kind: claim.StorageClass, Name: className})
	}
	shared := r.users[name] > 1
	var described *traits
	switch {
	case c.DeletionTimestamp != nil:
		return problem("is being deleted")
	case c.Status.Phase == v1.ClaimLost:
		return problem("has lost its volume")
	case Bound(c):
		described = r.describeBound(c)
		d.refs = append(d.refs, boundRefs(c, described)...)
		if described != nil && described.InTree == "" && described.Nodes != nil && described.Nodes.Required != nil {
			d.affinities = append(d.affinities, described.Nodes.Required)
		}
	case className != "" && err != nil && c.Spec.VolumeName == "":
		return claim.Problem{Message: fmt.Sprintf("StorageClass %s of PersistentVolumeClaim %s does not exist", className, name), Claim: key, Class: claim.Key("", className)}
	case err != nil || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer || c.Spec.VolumeName != "":
		return problem("is not bound")
	case volume.IsDelayBindingProvisioning(c):
		return problem("still waits for its volume from " + class.Provisioner)
	default:
		r.listVolumes()
		d.refs = append(d.refs, provisionerRefs(class)...)
		d.unbound = append(d.unbound, unbound{c, class, shared, slices.Concat(r.promised[key], r.free[className])})
		if len(r.promised[key]) == 0 {
			described = &traits{Spec: &c.Spec, Class: className}
		}
	}
	source := v1.Volume{Name: name, VolumeSource: v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}
	if described == nil || shared || r.snapshot.StorageInfos().IsPVCUsedByPods(key) {
		d.Claims, d.named = append(d.Claims, traits{Name: name}), append(d.named, source)
	} else {
		d.Claims, d.own = append(d.Claims, *described), append(d.own, source)
		d.described = append(d.described, ownRefs(c)...)
	}
	return claim.Problem{}
}

// describeBound is all that the Filters see of a claim's volume, or nil if that does not exist.
func (r *reader) describeBound(c *v1.PersistentVolumeClaim) *traits {
	v, err := r.volumes.Get(c.Spec.VolumeName)
	if err != nil {
		return nil
	}
	described := &traits{Driver: ptr.Deref(v.Spec.CSI, v1.CSIPersistentVolumeSource{}).Driver, Nodes: v.Spec.NodeAffinity}
	described.InTree, _ = csitranslation.New().GetInTreePluginNameFromSpec(v, nil) // an error for one that no driver replaces
	for _, key := range []string{v1.LabelTopologyZone, v1.LabelTopologyRegion, v1.LabelFailureDomainBetaZone, v1.LabelFailureDomainBetaRegion} {
		described.Domains = append(described.Domains, v.Labels[key])
	}
	return described
}

func (r *reader) listVolumes() {
	if r.free != nil {
		return
	}
	r.free, r.promised = map[string][]*v1.PersistentVolume{}, map[string][]*v1.PersistentVolume{}
	all, _ := r.volumes.List(labels.Everything()) // a cache
	slices.SortFunc(all, func(a, b *v1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	for _, v := range all {
		if ref, class := v.Spec.ClaimRef, volume.GetPersistentVolumeClass(v); ref != nil {
			r.promised[claim.Key(ref.Namespace, ref.Name)] = append(r.promised[claim.Key(ref.Namespace, ref.Name)], v)
		} else if !r.taken.Has(v.Name) {
			r.free[class] = append(r.free[class], v)
		}
	}
}

// Volumes is what a pod that stands in for the demand's own has in the place of its claims. Without own it has only
// those that it names with others.
func (d *Demand) Volumes(pod *v1.Pod, own bool) []v1.Volume {
	list := slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v v1.Volume) bool { return ClaimName(pod, &v) != "" })
	if own {
		list = append(list, d.own...)
	}
	return append(list, d.named...)
}

// Shares reports whether the pod and a sibling name the same unbound claim, and that may confine them to some nodes.
func (d *Demand) Shares() bool {
	return d != nil && slices.ContainsFunc(d.unbound, func(c unbound) bool { return c.shared && (len(c.candidates) > 0 || c.oneNode()) })
}

// Competes reports whether the pod may take a volume that exists, which is then lost to others.
func (d *Demand) Competes() bool {
	return d != nil && slices.ContainsFunc(d.unbound, func(c unbound) bool { return len(c.candidates) > 0 })
}

func (c unbound) oneNode() bool {
	return !slices.Contains(c.Spec.AccessModes, v1.ReadWriteMany) && !slices.Contains(c.Spec.AccessModes, v1.ReadOnlyMany)
}
