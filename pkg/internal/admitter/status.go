package admitter

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Describe is the status that a subject's record should have now. wanted says whether to create a record that is nil.
func (a *Admitter) Describe(id subject.ID, record *v1alpha1.RunRecord) (status *v1alpha1.RunRecordStatus, wanted bool) {
	now := a.lock()
	defer a.unlock(now)
	return a.state.Describe(now, id, record)
}

// Stored says that a status from Describe is what the record holds now. It returns the usage that is new in it.
func (a *Admitter) Stored(id subject.ID, status *v1alpha1.RunRecordStatus) map[v1.ResourceName]v1alpha1.ResourceUsage {
	now := a.lock()
	defer a.unlock(now)
	return a.state.Stored(now, id, status)
}

// Unread lists the subjects whose records should be read before Open.
func (a *Admitter) Unread() []subject.ID {
	defer a.read().Unlock()
	return a.state.Unread()
}

// Tracks reports whether Describe can have anything new to say of a subject whose record is at rest.
func (a *Admitter) Tracks(id subject.ID) bool {
	defer a.read().Unlock()
	return a.state.Tracks(id)
}

// Needs reports whether a record that is read after Open must be described.
func (a *Admitter) Needs(record *v1alpha1.RunRecord) bool {
	defer a.read().Unlock()
	return a.state.Needs(record)
}

// Why says what a gated pod waits for. It is empty for any other pod.
func (a *Admitter) Why(uid types.UID) reason.Wait {
	defer a.read().Unlock()
	return a.state.Why(uid)
}

// Gate says why the members of a gang may not run. It is empty if they may, or none waits.
func (a *Admitter) Gate(key podgroup.Key) podgroup.Gate {
	defer a.read().Unlock()
	return a.state.Gate(key)
}

// GatedMembers lists those members.
func (a *Admitter) GatedMembers(key podgroup.Key) []*v1.Pod {
	defer a.read().Unlock()
	return a.state.GatedMembers(key)
}

// Nomination is the node on which a member's gang has preempted for it, and whether its gang has yet to start.
func (a *Admitter) Nomination(pod *v1.Pod) (node string, forGang bool) {
	defer a.read().Unlock()
	return a.state.Nomination(pod)
}

// Protects reports whether kube-scheduler's preemption must leave a victim alone.
func (a *Admitter) Protects(victim, preemptor *v1.Pod) bool {
	defer a.read().Unlock()
	return a.state.Protects(victim, preemptor)
}

// QuotaUsed is the use of each resource that a namespace's quota names, or nil if it has none.
func (a *Admitter) QuotaUsed(namespace string) capacity.Resources {
	defer a.read().Unlock()
	return a.state.QuotaUsed(namespace)
}

// IsMember reports whether a pod is in a gang.
func (a *Admitter) IsMember(uid types.UID) bool {
	defer a.read().Unlock()
	return a.state.IsMember(uid)
}

// Summary sums a gang up for its PodGroup's status, if that is ours to write.
func (a *Admitter) Summary(id subject.ID) (podgroup.Summary, bool) {
	defer a.read().Unlock()
	return a.state.Summary(id)
}

// LimitStatus is the status of a limit object, if it is known.
func (a *Admitter) LimitStatus(key types.NamespacedName) (v1alpha1.LimitStatus, bool) {
	defer a.read().Unlock()
	return a.state.LimitStatus(key)
}

// Questions lists what must be read live of the runs of a kind.
func (a *Admitter) Questions(kind string) []pipeline.Question {
	defer a.read().Unlock()
	return a.state.Questions(kind)
}

// Cancellation is the stored decision to cancel a run, or nil if none is left to carry out.
func (a *Admitter) Cancellation(id subject.ID) *v1alpha1.Cancellation {
	defer a.read().Unlock()
	return a.state.Cancellation(id)
}

// Claims says what is to become of a gang's claims.
func (a *Admitter) Claims(key podgroup.Key) podgroup.Claims {
	defer a.read().Unlock()
	return a.state.Claims(key)
}

// UnknownBinding identifies a pod's failed binding that may have happened all the same.
func (a *Admitter) UnknownBinding(uid types.UID) admission.UnknownBinding {
	defer a.read().Unlock()
	return a.state.UnknownBinding(uid)
}

// Stats counts. It reports false while the State is closed.
func (a *Admitter) Stats() (admission.Stats, bool) {
	defer a.read().Unlock()
	return a.state.Stats()
}
