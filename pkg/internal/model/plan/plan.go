// Package plan is what the admission decision asks of a planner, and what it gets back.
package plan

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/role"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// Planner tries pods on a snapshot of the nodes, and changes neither.
type Planner interface {
	Prepare(Request) (Problem, error)
}

// Problem is a request, set against a snapshot.
type Problem interface {
	// Class is equal for two problems that fit or do not fit alike in any scenario.
	Class() string
	Shapes() Shapes
	Fit(context.Context, Scenario) (Result, error)
	// UnusedClaims lists the pods' ResourceClaims that are allocated though none of them has a node.
	UnusedClaims() []*resourceapi.ResourceClaim
	// Claims lists the pods' claims and volumes that Class describes and does not name.
	Claims() []claim.Ref
	// MayPreempt reports whether the pods' profiles preempt, and Occupants lists the pods on nodes that pass a test.
	MayPreempt() bool
	Occupants(test func(*v1.Pod) bool) []*v1.Pod
	// Preempt chooses victims with which the request fits. It takes none that the plan can do without.
	Preempt(context.Context, Scenario, Victims) (Result, error)
}

// Request is pods to place together. A plain pod or a replacement is a request of one.
type Request struct {
	PodSets []PodSet
	// MinMember is how many pods must be placed in all, if that is more than the sets' minimums add up to.
	MinMember int
	// Topology, if set, keeps the pods that it covers together.
	Topology *topology.Request
	// MinResources must be free in the cluster as a whole.
	MinResources v1.ResourceList
	// Reserved is the capacity that is reserved against the pods.
	Reserved capacity.Reservations
	// Backfill holds the pods, if only some do, that end in time to use a part of that. Only Unlent is reserved against them.
	Backfill sets.Set[types.UID]
	Unlent   capacity.Reservations
	// TakenVolumes names the PersistentVolumes that other attempts are about to bind.
	TakenVolumes sets.Set[string]
	// Earlier is the plan for which the pods have preempted or reserved, if they have.
	Earlier capacity.Assignments
	// Insist asks for assignments even if they override preferred affinity or spread.
	Insist bool
	// Rollbacks counts the pods' attempts that have failed in a row.
	Rollbacks int
}

// PodSet is pods of which at least Min must be placed. If the request has no minimum, the pods have their nodes already, and
// only headroom is looked for.
type PodSet struct {
	Pods []*v1.Pod
	Min  int
}

// ByRole asks for a quorum of pods. It has a set for each role, and a last one for the pods that have none.
func ByRole(pods []*v1.Pod, quorum int, minimums role.Minimums) Request {
	r := Request{PodSets: make([]PodSet, len(minimums)+1), MinMember: quorum}
	for i, minimum := range minimums {
		r.PodSets[i].Min = minimum.Min
	}
	for _, pod := range pods {
		set := &r.PodSets[len(minimums)]
		if i := minimums.Of(pod); i >= 0 {
			set = &r.PodSets[i]
		}
		set.Pods = append(set.Pods, pod)
	}
	return r
}

// Pods lists the pods of all sets.
func (r Request) Pods() (pods []*v1.Pod) {
	for _, set := range r.PodSets {
		pods = append(pods, set.Pods...)
	}
	return pods
}

// Min is how many pods must be placed in all.
func (r Request) Min() (total int) {
	for _, set := range r.PodSets {
		total += set.Min
	}
	return max(total, r.MinMember)
}

// Scenario is the snapshot, less some nodes and some pods.
type Scenario struct {
	Avoid sets.Set[string]
	// Without, if set, picks the pods that are taken to have ended. Fit then uses the fewest nodes, and of those the
	// ones that are likely to be free first. It disregards reservations: who goes first is for the caller to say.
	Without func(*v1.Pod) bool
	// Ends holds those of the pods' ends that are known.
	Ends map[types.UID]time.Time
	// ListsUsable has Fit, with Without, find what is Usable. Held lists nodes that go to others first: if any of them is, Fit finds no more.
	ListsUsable bool
	Held        []string
	// AsBefore has Fit, with Without, take the Earlier placement if that holds.
	AsBefore bool
}

// Outcome is what a plan found.
type Outcome int

// The outcomes.
const (
	// Unknown means that the search ended with neither a placement nor a proof that there is none.
	Unknown Outcome = iota
	Fits
	NoFit
)

// Result is a plan.
type Result struct {
	Outcome Outcome
	// Sequence, if set, is the order in which the pods must take their nodes, since some depend on others.
	Sequence []types.UID
	// Assignments is set for Fits, unless ordinary cycles would choose better. Headroom is for what MinResources asks beyond the pods.
	Assignments capacity.Assignments
	Headroom    capacity.ByNode
	// Claims must be written, and their volumes be there, before the pods have their cycles.
	Claims []claim.Write
	// Shortfall is set when Fit finds no placement with no pods taken away.
	Shortfall capacity.Shortfall
	// Usable is set with ListsUsable, and holds every node that one of the pods could then use, or perhaps at one of the Ends.
	Usable sets.Set[string]
	// Preemption is set when Preempt finds Fits.
	Preemption Preemption
}

// Preemption is whom to evict.
type Preemption struct {
	// Pods go one by one, and Gangs go whole. Both are empty when enough pods are leaving already.
	Pods  []*v1.Pod
	Gangs []types.NamespacedName
	// Reclaimed holds the namespaces whose victims are taken back for a quota's min.
	Reclaimed sets.Set[string]
	// Leaving counts the pods that must go, earlier victims included, and Grace is the longest that any has to exit.
	Leaving int
	Grace   time.Duration
}

// Victims holds the pods that may be preempted.
type Victims map[types.UID]Standing

// Standing is what a possible victim is to its gang. The zero value is a plain pod.
type Standing struct {
	// Leaving is true when its eviction is decided.
	Leaving bool
	// Gang has Size members placed, of which Surplus may go without the rest.
	Gang          types.NamespacedName
	Size, Surplus int
	// Role is empty if it has none. No more than RoleSurplus of that role may go without the rest.
	Role        string
	RoleSurplus int
	// Allowance is set if its namespace has a quota, and Holds is then what it counts for in that.
	Allowance *Allowance
	Holds     Amounts
	// Outranked is true if the preemptor has a higher priority, and Reclaimable if it may take the pod back at any.
	Outranked, Reclaimable bool
	// Task is true for a pod that fails its pipeline when it is deleted.
	Task bool
}
