package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// levels are the scheduler's. Its lease has them, and so do the records of gangs with a topology, for one that runs without.
func (e *env) levels(records []*v1alpha1.RunRecord) topology.Levels {
	leases, _ := e.leases() // a user who may not see it has the records
	for _, lease := range leases {
		if text := lease.Annotations[v1alpha1.AnnotationTopologyLevels]; text != "" {
			return topology.NewLevels(strings.Split(text, ","))
		}
	}
	for _, record := range records {
		if stored := ptr.Deref(record.Status.Gang, v1alpha1.GangStatus{}).Topology; stored != nil {
			return topology.NewLevels(stored.Levels)
		}
	}
	return topology.NewLevels(nil)
}

// topologyOf is what a gang asks of it, as the scheduler reads that, or nil.
func topologyOf(stored *v1alpha1.TopologyStatus, members []*v1.Pod) *topology.Request {
	if stored == nil {
		return nil
	}
	request, carried := &topology.Request{Levels: topology.NewLevels(stored.Levels), Annotations: stored.Annotations}, annotation.Members{}
	for _, pod := range members {
		if pod.DeletionTimestamp == nil && !podstate.Finished(pod) {
			if carried.Add(pod.Annotations, +1); pod.Spec.NodeName != "" {
				request.Placed = append(request.Placed, topology.Member{Pod: pod, Node: pod.Spec.NodeName})
			}
		}
	}
	// What cannot be read asks for nothing, and the scheduler is about to say so.
	annotations, _ := carried.Under(stored.Annotations)
	request.Constraint, _ = request.Levels.Read(annotations)
	return request
}

// bestDomain has the numbers of the domain that takes most of the pods now. It is empty if they fit, or need none.
func (q *dryRun) bestDomain() string {
	if !slices.ContainsFunc(q.request.Pods(), func(pod *v1.Pod) bool { return q.request.Topology.Covers(pod).Any() }) {
		return ""
	}
	result, err := q.problem.Fit(q.ctx, plan.Scenario{})
	if q.err = cmp.Or(q.err, err); err != nil || result.Outcome == plan.Fits {
		return ""
	}
	return result.Shortfall.Why().Message
}

// fitsAnywhere reports whether the pods would fit now if they asked nothing of the topology.
func (q *dryRun) fitsAnywhere() bool {
	anywhere := *q
	anywhere.request.Topology = nil
	anywhere.problem = anywhere.prepare(q.nodes, q.bound)
	fits := anywhere.err == nil && anywhere.without(nobody).Outcome == plan.Fits
	q.err = anywhere.err
	return fits
}

// fitsAfresh reports whether a running gang that lacks members would fit another domain, if all its pods were new.
func (q *dryRun) fitsAfresh(members []*v1.Pod, minMember int) bool {
	placed := q.request.Topology.Placed
	if len(placed) == 0 || len(matching(members, takesRoom)) >= minMember {
		return false
	}
	asked, pods := *q.request.Topology, q.request.Pods()
	asked.Placed = nil
	for _, pod := range matching(members, func(pod *v1.Pod) bool { return pod.UID != pods[0].UID && (takesRoom(pod) || podstate.Waiting(pod)) }) {
		pod = pod.DeepCopy()
		pod.Spec.NodeName, pod.Spec.SchedulerName = "", pods[0].Spec.SchedulerName
		pods = append(pods, pod)
	}
	afresh := *q
	afresh.request = plan.ByRole(pods, len(pods), nil)
	afresh.request.Topology = &asked
	afresh.problem = afresh.prepare(q.nodes, matching(q.bound, func(pod *v1.Pod) bool {
		return !slices.ContainsFunc(placed, func(member topology.Member) bool { return member.Pod.UID == pod.UID })
	}))
	fits := afresh.err == nil && afresh.without(nobody).Outcome == plan.Fits
	q.err = afresh.err
	return fits
}

// offerAnywhere is for a gang that only its topology keeps from starting.
func offerAnywhere(x *explanation, q *dryRun) {
	asked := q.request.Topology
	if !slices.ContainsFunc(q.nodes, func(node *v1.Node) bool {
		return asked.Levels.Missing(node, asked.Required) == "" && asked.Levels.Missing(node, asked.Slice.Depth) == ""
	}) {
		x.offer("Give the nodes the labels of the topology levels. None has them.")
	}
	x.offer("It fits the cluster as a whole now, so run it without its required level or slices. Edit the annotations of its PodGroup or workload, " +
		"or create it again if they are on a pod template.")
}

// unlabelledNodes has a line for each level that some nodes lack.
func (d *doctor) unlabelledNodes() (found []string, _ error) {
	records, _ := d.unfinished(d.namespace) // the lease may do without
	levels := d.levels(records)
	if len(levels) == 1 {
		return nil, nil
	}
	nodes, err := d.nodes()
	for _, key := range levels[:len(levels)-1] {
		var lacking []string
		for _, node := range nodes {
			if _, labelled := node.Labels[key]; !labelled {
				lacking = append(lacking, node.Name)
			}
		}
		if len(lacking) > 0 {
			found = append(found, fmt.Sprintf("%s is missing on %d of %d nodes: %s", key, len(lacking), len(nodes), list(lacking, d.shown())))
		}
	}
	return found, err
}

// kueueKeys gives Muster's key for each of Kueue's.
var kueueKeys = map[string]string{
	"kueue.x-k8s.io/podset-required-topology":       v1alpha1.AnnotationTopologyRequired,
	"kueue.x-k8s.io/podset-preferred-topology":      v1alpha1.AnnotationTopologyPreferred,
	"kueue.x-k8s.io/podset-slice-required-topology": v1alpha1.AnnotationTopologySlice,
}

// unreadKueueKeys is for our pods that ask Kueue for a topology, and that Kueue does not manage.
func (d *doctor) unreadKueueKeys(pod *v1.Pod) (found []string) {
	if _, managed := pod.Annotations["kueue.x-k8s.io/workload"]; managed || !slices.Contains(d.profiles, pod.Spec.SchedulerName) {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(kueueKeys)) {
		if _, present := pod.Annotations[key]; present {
			found = append(found, fmt.Sprintf("annotation %s has no effect without Kueue; Muster's is %s", key, kueueKeys[key]))
		}
	}
	return found
}

func (d *doctor) unreadTopologies() ([]string, error) {
	return slices.Sorted(maps.Keys(d.eachOwner(d.unreadKueueKeys))), d.podsErr
}
