package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// quotaRequestFor is that of a pod alone, or of its gang's quorum if that has not started.
func (s *target) quotaRequestFor(pod *v1.Pod) quotaRequest {
	quorum, _ := requestOf(pod, s.members(gangOf(pod)), s.record).SmallestQuorum()
	return s.teams.quotaRequestOf(quorum)
}

// explain gives the numbers, and what follows from them. It is empty without a quota.
func (d quotaRequest) explain() string {
	switch {
	case d.team == nil || len(d.team.Named()) == 0:
		return ""
	case d.unknown:
		return "Its namespace " + d.team.summary(d.team.Named()) + "."
	case d.standing == "":
		return fmt.Sprintf("It asks for nothing that ElasticQuota %s names, and so ranks as a borrower.", d.team.Name)
	}
	need := maps.Clone(d.need)
	maps.DeleteFunc(need, func(_ v1.ResourceName, amount int64) bool { return amount == 0 })
	verdict := map[standing]string{withinMin: ", and is within its min", borrowing: ", and so borrows: it takes only idle room"}[d.standing]
	return fmt.Sprintf("Its namespace %s. It needs %s%s.", d.team.summary(d.needed()), amounts(need), verdict)
}

// raise is the remedy of raising those of the bounds that are below what is wanted.
func (d quotaRequest) raise(field string, bounds, wanted capacity.Resources) string {
	var parts []string
	for _, name := range d.needed() {
		if bound, named := bounds[name]; named && wanted[name] > bound {
			parts = append(parts, capacity.Format(name, wanted[name])+" "+string(name))
		}
	}
	remedy := fmt.Sprintf("Have an administrator raise the %s of ElasticQuota %s", field, d.team.Name)
	if len(parts) > 0 {
		remedy += " to " + strings.Join(parts, " and ")
	}
	return remedy
}

// explainQuota is for a pod or a gang that its quota holds.
func explainQuota(x *explanation, s *target, pod *v1.Pod, wait reason.Wait) {
	d := s.quotaRequestFor(pod)
	if d.team == nil || len(wait.Resources()) == 0 {
		x.offer("Have an administrator change the ElasticQuota that the detail names.")
		return
	}
	lacked := wait.Resources()[0]
	if d.team.Invalid[lacked] != "" {
		x.offer(fmt.Sprintf("Have an administrator correct it: kubectl edit elasticquota -n %s %s", pod.Namespace, d.team.Name))
		return
	}
	if x.Quota = d.explain(); wait.Oversized {
		x.Never = "It can never start under this quota, whose max is less than it needs."
		x.offer(d.raise("max", d.team.Max, d.need) + ", or more to start beside other work.")
		x.offer("Ask for less, and create it again.")
		return
	}
	var ending float64
	x.HeldBy, ending = s.teams.holdersOf(pod.Namespace, lacked)
	switch over := d.after()[lacked] - d.team.Max[lacked]; {
	case d.unknown || over <= 0:
		// The scheduler also counts what it has promised to pods that have no node yet.
		x.offer("Wait for work of its namespace that runs, or is about to start, to end.")
	case ending >= float64(over):
		x.offer(fmt.Sprintf("Wait for work of its namespace to end, or cancel some: %s %s must come free.", capacity.Format(lacked, over), lacked))
	default:
		x.offer(fmt.Sprintf("Scale down work of its namespace, which does not end by itself: %s %s must come free.", capacity.Format(lacked, over), lacked))
	}
	x.offer(d.raise("max", d.team.Max, d.after()) + ".")
}

// holdersOf lists who has a namespace's use of a resource, the largest first. ending is the part that ends by itself.
func (t teams) holdersOf(namespace string, resource v1.ResourceName) (holders []string, ending float64) {
	parts := map[string]float64{}
	for _, pod := range t.bound {
		if amount := t.ledger.Holds(pod.UID)[resource]; pod.Namespace == namespace && amount > 0 {
			if parts[namesOf(pod)[0].String()] += amount; !podstate.Permanent(pod) || pod.DeletionTimestamp != nil {
				ending += amount
			}
		}
	}
	taken := map[string]int64{}
	for holder, amount := range parts {
		taken[holder] = int64(math.Round(amount))
	}
	return largestFirst(taken, resource), math.Round(ending)
}

// victims lists the bound pods of each other team, by gang, in the order in which they would go.
func (t teams) victims(claimant string) map[string][][]*v1.Pod {
	units := map[namespaced][]*v1.Pod{}
	for _, pod := range t.bound {
		if own := t.byNamespace[pod.Namespace]; own != nil && own.enforced && pod.Namespace != claimant && pod.DeletionTimestamp == nil {
			key := namespaced{pod.Namespace, cmp.Or(gangOf(pod), name{kindPod, pod.Name})}
			units[key] = append(units[key], pod)
		}
	}
	byTeam := map[string][][]*v1.Pod{}
	for _, unit := range slices.SortedFunc(maps.Values(units), func(a, b []*v1.Pod) int {
		return cmp.Or(cmp.Compare(corehelpers.PodPriority(a[0]), corehelpers.PodPriority(b[0])), podstate.BoundAt(b[0]).Compare(podstate.BoundAt(a[0])), podstate.Compare(a[0], b[0]))
	}) {
		byTeam[unit[0].Namespace] = append(byTeam[unit[0].Namespace], unit)
	}
	return byTeam
}

// eachVictim offers the gangs and plain pods of the other teams in turn. gone is what those hold that were taken before.
func (t teams) eachVictim(d quota.Request, take func(a *plan.Allowance, unit []*v1.Pod, holds, gone plan.Amounts) bool) {
	for namespace, units := range t.victims(d.Holder.Namespace) {
		gone := plan.Amounts{}
		a := t.ledger.Allowance(namespace, d, true, func(pod *v1.Pod) quota.Stage {
			return map[bool]quota.Stage{true: quota.Staying, false: quota.Leaving}[pod.DeletionTimestamp == nil]
		})
		for _, unit := range units {
			holds := plan.Amounts{}
			for _, pod := range unit {
				holds.Add(t.ledger.Holds(pod.UID), 1)
			}
			if take(a, unit, holds, gone) {
				gone.Add(holds, 1)
			}
		}
	}
}

func uidsOf(pods []*v1.Pod) (uids []types.UID) {
	for _, pod := range pods {
		uids = append(uids, pod.UID)
	}
	return uids
}

// protectedFrom holds pods that must stay for no priority in a namespace to take another team below its min.
func (t teams) protectedFrom(namespace string) sets.Set[types.UID] {
	protected := sets.New[types.UID]()
	t.eachVictim(quota.Request{Holder: types.NamespacedName{Namespace: namespace}}, func(a *plan.Allowance, unit []*v1.Pod, holds, gone plan.Amounts) bool {
		lets := a.LetsPreempt(holds, gone)
		if !lets {
			protected.Insert(uidsOf(unit)...)
		}
		return lets
	})
	return protected
}

// reclaimable has one choice of pods that a request within its min may take back together, and all that it may choose from.
// It does not know the gangs' spares, and so reports whether those matter.
func (t teams) reclaimable(d quotaRequest) (together, possible sets.Set[types.UID], leavesQuorums bool) {
	together, possible = sets.New[types.UID](), sets.New[types.UID]()
	lacks := func(v1.ResourceName) bool { return true }
	t.eachVictim(d.Request, func(a *plan.Allowance, unit []*v1.Pod, holds, gone plan.Amounts) bool {
		if t.holding(unit[0]) == nil || corehelpers.PodPriority(unit[0]) >= scheduling.SystemCriticalPriority || !a.LetsReclaim(holds, nil, nil, lacks) {
			return false
		}
		possible.Insert(uidsOf(unit)...)
		leavesQuorums = leavesQuorums || a.LeavesQuorums && len(unit) > 1
		lets := a.LetsReclaim(holds, nil, gone, lacks)
		if lets {
			together.Insert(uidsOf(unit)...)
		}
		return lets
	})
	return together, possible, leavesQuorums
}

// outranked reports whether another team has room held that no priority or promotion passes: for work within its min
// while the pod borrows, or for work that has preempted.
func (s *target) outranked(pod *v1.Pod, facts reason.Facts) bool {
	within := s.quotaRequestFor(pod).WithinMin
	return slices.ContainsFunc(s.queue, func(holder queueEntry) bool {
		if holder.Quota == "" || holder.Namespace == pod.Namespace || within && !holder.share.WithinMin {
			return false
		}
		return (!holder.overdue || holder.share.WithinMin && !within) && slices.ContainsFunc(facts.ReservedFor(), func(gang string) bool {
			namespace, rest, _ := strings.Cut(gang, "/")
			return holder.key() == namespaced{namespace, gangNamed(rest)}
		})
	})
}

// explainReclaim is for pods that would fit once other work has ended. It tries whether taking room back would do.
func explainReclaim(x *explanation, s *target, pod *v1.Pod, q *dryRun) {
	d := s.quotaRequestFor(pod)
	if d.standing != withinMin && d.standing != borrowing {
		return
	}
	together, possible, leavesQuorums := s.teams.reclaimable(d)
	fitsWithout := func(uids sets.Set[types.UID]) bool {
		return q.without(func(other *v1.Pod) bool { return uids.Has(other.UID) || other.DeletionTimestamp != nil }).Outcome == plan.Fits
	}
	_, member := subject.GangOf(pod)
	mayPreempt := ptr.Deref(pod.Spec.PreemptionPolicy, v1.PreemptLowerPriority) != v1.PreemptNever
	switch {
	case d.standing == borrowing:
		if mayPreempt && len(together) > 0 && fitsWithout(together) {
			x.offer(d.raise("min", d.team.Min, d.after()) + ", so that it takes back what others have borrowed.")
		}
	case !fitsWithout(possible):
		x.Quota += " Taking back what others have borrowed would not make room for it: what is in its way is within a min, has no quota, is another scheduler's, or holds nothing that its min names."
	case member && s.hasBegun(pod):
		x.Quota += " Its gang has started, so it takes room back only in the place of a member that the gang lacks. A spare waits for idle room."
	case !mayPreempt:
		x.Quota += " It takes nothing back, since its preemptionPolicy is Never."
		if fitsWithout(together) {
			x.offer("Create it again with a PriorityClass that may preempt.")
		}
	case leavesQuorums:
		x.Quota += " It borrows a resource that another team's min names, so of that team's gangs whose quorums are within min it takes back only the spares."
	case fitsWithout(together):
		x.Quota += " It gets borrowed room back once the borrowers have run for quota.minRuntimeSeconds, and have exited."
	default:
		x.Quota += " The room that it needs may take more victims than the others have borrowed, since each pod holds only a part of a node."
	}
}
