package placement

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// permanent reports whether a pod is not expected ever to end.
func permanent(pod *v1.Pod) bool {
	if pod.DeletionTimestamp != nil {
		return false
	}
	if _, static := pod.Annotations[v1.MirrorPodAnnotationKey]; static {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "ReplicaSet" || owner.Kind == "Node")
}

// Departure is what a waiting gang needs to know of a pod that leaves.
func Departure(pod *v1.Pod) capacity.Departure {
	alive := *pod
	alive.DeletionTimestamp = nil
	return capacity.Departure{Priority: corehelpers.PodPriority(pod), Permanent: permanent(&alive)}
}

// Reserve finds the room to hold for a gang that would fit once running work up to a priority has ended. It
// returns no assignments for a gang that would not. Room held for others is not in its way: the caller settles that.
func (p *Problem) Reserve(ctx context.Context, priority int32) (capacity.Reservation, error) {
	unreserved := *p
	unreserved.Reserved = nil
	t := newExactTrial(ctx, &unreserved)
	t.outwaits = func(pod *v1.Pod) bool {
		return !permanent(pod) && (corehelpers.PodPriority(pod) <= priority || pod.DeletionTimestamp != nil)
	}
	work := p.residents(t.outwaits)
	reservation := capacity.Reservation{Usable: sets.New[string]()}
	drains := make([]drain, len(work))
	for node, residents := range work {
		t.setGone(true, residents...)
		drains[node] = drainOf(residents, t.shapes)
	}
	for node := range t.nodes {
		if slices.ContainsFunc(t.shapes, func(p *probe) bool { return t.fits(p, node) }) {
			reservation.Usable.Insert(t.name(node))
		}
	}
	if placed := t.pack(func(a, b int) int { return drains[a].compare(drains[b]) }); placed != nil {
		reservation.Assignments, reservation.Headroom = t.assignments(placed), t.headroom(placed)
	}
	return reservation, t.err
}

// drain says how soon a node is likely to be rid of the work that is in a gang's way.
type drain struct {
	// open counts the pods with no known end, and deadline is the last end that is known.
	open     int
	deadline int64
	// youngest is when the last of the pods was bound: what has run longest tends to end first.
	youngest int64
}

func drainOf(residents []*resident, shapes []*probe) drain {
	var d drain
	for _, r := range residents {
		pod := r.pod()
		if pod.DeletionTimestamp != nil || !competes(capacity.Requests(pod), shapes) {
			continue
		}
		bound := podstate.BoundAt(pod).Unix()
		d.youngest = max(d.youngest, bound)
		if pod.Spec.ActiveDeadlineSeconds == nil {
			d.open++
		} else {
			d.deadline = max(d.deadline, bound+*pod.Spec.ActiveDeadlineSeconds)
		}
	}
	return d
}

func competes(requests capacity.Resources, shapes []*probe) bool {
	for name := range requests {
		if name != v1.ResourcePods && slices.ContainsFunc(shapes, func(p *probe) bool { return p.requests[name] > 0 }) {
			return true
		}
	}
	return false
}

func (a drain) compare(b drain) int {
	return cmp.Or(cmp.Compare(a.open, b.open), cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.youngest, b.youngest))
}
