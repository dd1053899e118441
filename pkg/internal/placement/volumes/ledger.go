package volumes

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"
	fwk "k8s.io/kube-scheduler/framework"
	corehelpers "k8s.io/kubernetes/pkg/apis/core/v1/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"

	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
)

// Ledger is where the unbound claims go in one trial. The zero value is empty.
type Ledger struct {
	taken map[string]*v1.PersistentVolume
	// placed holds each pod's bindings, in the order of its unbound claims, and shared those of the claims that pods share.
	placed map[types.UID][]*binding
	shared map[types.UID]*binding
}

// binding is the volume of a claim, which is nil if it is to be provisioned for the node.
type binding struct {
	claim  types.UID
	volume *v1.PersistentVolume
	node   string
	users  int
}

func refusal(text string) *fwk.Status {
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, text).WithPlugin(names.VolumeBinding)
}

// Fit refuses a node on which one more pod would not get its volumes.
func (l *Ledger) Fit(d *Demand, node *v1.Node) *fwk.Status {
	if d == nil {
		return nil
	}
	bindings, status := l.bind(d, node)
	l.release(bindings)
	return status
}

// Place gives a pod of the trial its volumes on a node, if it fits there.
func (l *Ledger) Place(pod types.UID, d *Demand, node *v1.Node) {
	if d == nil {
		return
	}
	if bindings, status := l.bind(d, node); status == nil {
		l.placed[pod] = bindings
	} else {
		l.release(bindings)
	}
}

// Remove undoes Place.
func (l *Ledger) Remove(pod types.UID) {
	l.release(l.placed[pod])
	delete(l.placed, pod)
}

// bind returns what it has taken, also with a refusal.
func (l *Ledger) bind(d *Demand, node *v1.Node) (bindings []*binding, _ *fwk.Status) {
	if l.taken == nil {
		l.taken, l.placed, l.shared = map[string]*v1.PersistentVolume{}, map[types.UID][]*binding{}, map[types.UID]*binding{}
	}
	for _, c := range d.unbound {
		b := l.shared[c.UID]
		switch {
		case b == nil:
			b = &binding{claim: c.UID, volume: c.match(node, l.taken), node: node.Name}
			if b.volume == nil && !c.provisionsOn(node) {
				return bindings, refusal(string(volumebinding.ErrReasonBindConflict))
			}
		case c.oneNode() && b.node != node.Name:
			return bindings, refusal("node(s) were not the one node that may mount PersistentVolumeClaim " + c.Name)
		case b.volume != nil && volume.CheckNodeAffinity(b.volume, node.Labels) != nil:
			return bindings, refusal("node(s) could not reach the volume of PersistentVolumeClaim " + c.Name)
		}
		if b.users++; b.volume != nil {
			l.taken[b.volume.Name] = b.volume
		}
		if bindings = append(bindings, b); c.shared {
			l.shared[c.UID] = b
		}
	}
	return bindings, nil
}

func (l *Ledger) release(bindings []*binding) {
	for _, b := range bindings {
		if b.users--; b.users > 0 {
			continue
		}
		if delete(l.shared, b.claim); b.volume != nil {
			delete(l.taken, b.volume.Name)
		}
	}
}

func (c unbound) match(node *v1.Node, taken map[string]*v1.PersistentVolume) *v1.PersistentVolume {
	found, _ := volume.FindMatchingVolume(c.PersistentVolumeClaim, c.candidates, node, taken, true, true) // VolumeBinding reports an error
	return found
}

func (c unbound) provisionsOn(node *v1.Node) bool {
	return c.class.Provisioner != volume.NotSupportedProvisioner && corehelpers.MatchTopologySelectorTerms(c.class.AllowedTopologies, node.Labels)
}

// Reach is equal for the nodes that could use the same volumes for a demand's shared claims.
func (d *Demand) Reach(node *v1.Node) (reach string) {
	for _, c := range d.unbound {
		switch v := c.match(node, nil); {
		case !c.shared:
		case c.oneNode():
			reach += node.Name + " "
		case v != nil:
			reach += v.Name + " "
		}
	}
	return reach
}

// Writes adds the claims of a pod to those to write, as the trial bound those of the like pod that it placed. Without
// own it adds only those that are shared.
func (l *Ledger) Writes(writes []claim.Write, placed types.UID, d *Demand, own bool) []claim.Write {
	for i, b := range l.placed[placed] {
		c := d.unbound[i]
		if own && !c.shared || c.shared && !slices.ContainsFunc(writes, func(w claim.Write) bool { return w.UID() == c.UID }) {
			writes = append(writes, claim.Write{Storage: c.PersistentVolumeClaim, Volume: b.volume, Node: b.node})
		}
	}
	return writes
}
