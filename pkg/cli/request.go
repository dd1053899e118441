package cli

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
)

// requestFor is a pod alone, or its gang's quorum if that has not started.
func (e *env) requestFor(s *target, pod *v1.Pod) plan.Request {
	gang := gangOf(pod)
	members := s.members(gang)
	request := requestOf(pod, members, s.record)
	if gang.Name == "" || s.record == nil || s.record.Status.Gang == nil {
		return request
	}
	status := s.record.Status.Gang
	request.Topology = topologyOf(status.Topology, members)
	if s.record.Status.Phase != v1alpha1.PhaseWaiting || gang.Kind != v1alpha1.KindPodGroup || quorumOf(status, members) < int(status.MinMember) {
		return request
	}
	// A PodGroup that cannot be read, or that the user may not read, adds nothing.
	if object, _ := e.Get(e.ctx, client.PodGroups, s.namespace, gang.Name); object != nil {
		var group pgv1alpha1.PodGroup
		if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &group) == nil {
			request.MinResources = group.Spec.MinResources
		}
	}
	return request
}

// requestOf has only the pods of requestFor. record may be nil.
func requestOf(pod *v1.Pod, members []*v1.Pod, record *v1alpha1.RunRecord) plan.Request {
	if gangOf(pod).Name == "" || record == nil || record.Status.Gang == nil || record.Status.Phase != v1alpha1.PhaseWaiting {
		return plan.ByRole([]*v1.Pod{pod}, 1, nil)
	}
	status := record.Status.Gang
	waiting, quorum := matching(members, podstate.Waiting), quorumOf(status, members)
	return plan.ByRole(waiting, max(1, min(quorum, len(waiting))), rolesOf(status, members, quorum < int(status.MinMember)))
}

// quorumOf is how many more members must find a node together.
func quorumOf(status *v1alpha1.GangStatus, members []*v1.Pod) int {
	waiting, quorum := matching(members, podstate.Waiting), int(status.MinMember)-len(matching(members, takesRoom))
	for _, owner := range status.Succeeded {
		if slices.ContainsFunc(waiting, func(member *v1.Pod) bool { return podstate.Owner(member) == owner.Owner }) && owner.Count < status.MinMember {
			quorum -= int(owner.Count)
		}
	}
	return quorum
}

// rolesOf is how many of each role must find a node, of those that wait. Members that succeeded count for work that continues.
func rolesOf(status *v1alpha1.GangStatus, members []*v1.Pod, continues bool) (minimums role.Minimums) {
	for _, r := range status.Roles {
		if continues {
			r.Min -= r.Succeeded
		}
		minimums = append(minimums, role.Minimum{Name: r.Name, Min: int(r.Min)})
	}
	for i := range minimums {
		own := matching(members, func(pod *v1.Pod) bool { return minimums.Of(pod) == i })
		minimums[i].Min = max(0, min(minimums[i].Min-len(matching(own, takesRoom)), len(matching(own, podstate.Waiting))))
	}
	return minimums
}
