package admitter

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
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

// Why says what a gated pod waits for. It is empty for any other pod.
func (a *Admitter) Why(uid types.UID) reason.Wait {
	defer a.read().Unlock()
	return a.state.Why(uid)
}

// GatedMembers lists the members that wait with a gang which may not run, and why.
func (a *Admitter) GatedMembers(key podgroup.Key) ([]*v1.Pod, reason.Wait) {
	defer a.read().Unlock()
	return a.state.GatedMembers(key)
}

// Nomination is the node on which a member's gang has preempted for it, and whether its gang has yet to start.
func (a *Admitter) Nomination(pod *v1.Pod) (node string, forGang bool) {
	defer a.read().Unlock()
	return a.state.Nomination(pod)
}

// IsMember reports whether a pod is in a gang, so that it may not be preempted on its own.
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

// KnownPlan is the graph of a run object's last version, if that is still right.
func (a *Admitter) KnownPlan(key pipeline.ObjectKey, next *pipeline.Object) *pipeline.Plan {
	defer a.read().Unlock()
	return a.state.KnownPlan(key, next)
}

// MissingRuns lists the run objects of a kind that pods name and no watch has shown.
func (a *Admitter) MissingRuns(kind string) map[pipeline.ObjectKey][]types.UID {
	defer a.read().Unlock()
	return a.state.MissingRuns(kind)
}

// UnknownBinding identifies a pod's failed binding that may have happened all the same. It is 0 if there is none.
func (a *Admitter) UnknownBinding(uid types.UID) int {
	defer a.read().Unlock()
	return a.state.UnknownBinding(uid)
}

// Stats counts. It reports false while the State is closed.
func (a *Admitter) Stats() (admission.Stats, bool) {
	defer a.read().Unlock()
	return a.state.Stats()
}
