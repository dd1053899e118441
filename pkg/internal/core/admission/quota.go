package admission

import (
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// Quota is how a request stands with the quotas.
type Quota struct {
	// InForce is true if any namespace has one. A decision is void once they have another Revision.
	InForce  bool
	Revision uint64
	// Applies is true if one does to the request. The Assessment is then that of its Request, which asks for Need.
	Applies bool
	quota.Assessment
	Request quota.Request
	Need    capacity.Resources
	// Partial is true if max has kept some of the gang's surplus out of the request.
	Partial bool
	// Reclaims is true if the pods may take room back. Reclaimers, if set, is those of them that may.
	Reclaims   bool
	Reclaimers *plan.Request
}

// underQuota reports whether a quota applies to a pod. kube-scheduler places a native group as a whole, so none holds those.
func (s *State) underQuota(pod *v1.Pod) bool {
	return s.quotas.Has(pod.Namespace) && pod.Spec.SchedulingGroup == nil && s.config.QuotaProfiles.Has(pod.Spec.SchedulerName)
}

func (s *State) quotaRequest(holder types.NamespacedName, pods ...*v1.Pod) quota.Request {
	return s.quotas.With(quota.Request{Holder: holder, Below: lowestPriority(pods)}, pods...)
}

// startingGang is the request of a gang that has not started, at one of its revisions.
type startingGang struct {
	revision uint64
	request  quota.Request
	// share is the one with which its attempt began.
	share plan.Share
}

// shareOf is where a pod stands with its quota: with its quorum until its gang has started, and then on its own.
func (s *State) shareOf(pod *v1.Pod) plan.Share {
	if !s.underQuota(pod) {
		return plan.Share{}
	}
	key, member := s.gangOf(pod)
	switch g, known := s.gangs.Get(key), s.starting[key]; {
	case !member || g.State == podgroup.Admitted:
		return s.quotas.Assess(s.quotaRequest(holderOf(pod), pod)).Share
	case g.State == podgroup.Placing:
		return known.share
	case !g.State.AwaitsPlan() && g.State != podgroup.Limited:
		return plan.Share{}
	case known.revision != g.Revision || known.request.Holder != key:
		quorum, _ := s.gangs.Quorum(key).SmallestQuorum()
		s.starting[key] = startingGang{revision: g.Revision, request: s.quotaRequest(key, quorum...)}
	}
	return s.quotas.Assess(s.starting[key].request).Share
}

// beyond adds surplus members to a request one by one, and lists those with which it would fail a test.
func (s *State) beyond(d quota.Request, surplus []*v1.Pod, test func(quota.Assessment) bool) (left []*v1.Pod) {
	for _, member := range surplus {
		if more := s.quotas.With(d, member); test(s.quotas.Assess(more)) {
			d = more
		} else {
			left = append(left, member)
		}
	}
	return left
}

// setQuota gives a request its Quota, and leaves out the surplus that max has no room for.
func (s *State) setQuota(r *Request) {
	q, first := &r.Quota, r.Pods()[0]
	q.InForce, q.Revision = s.quotas.Any(), s.quotas.Revision()
	if q.InForce {
		r.LowestMember = s.quotas.LowestPriority(r.LowestMember)
	}
	if q.Applies = r.Goal != Recover && r.Goal != Join && s.underQuota(first); !q.Applies {
		return
	}
	var quorum, surplus []*v1.Pod
	if r.Goal == Start || r.Goal == AwaitSlots {
		quorum, surplus = r.SmallestQuorum()
		q.Request = s.quotaRequest(r.Gang, quorum...)
	} else {
		// Further members are charged one by one, even where they look for nodes together.
		q.Request = s.quotaRequest(holderOf(r.Pod), r.Pod)
	}
	q.Assessment, q.Need = s.quotas.Assess(q.Request), s.quotas.Need(q.Request)
	r.Order.WithinMin = q.WithinMin
	if left := s.beyond(q.Request, surplus, func(a quota.Assessment) bool { return !a.Blocked() }); len(left) > 0 {
		r.Request, q.Partial = r.Without(left), true
	}
	if q.Reclaims = q.WithinMin && (r.Goal == Start || r.Goal == Replace || r.Goal == Place && r.Gang.Name == ""); !q.Reclaims {
		return
	}
	// Members that are alike make up the same quorum, whichever the plan takes.
	differs := func(pod *v1.Pod) bool { return !maps.Equal(capacity.Requests(pod), capacity.Requests(first)) }
	if left := s.beyond(q.Request, surplus, func(a quota.Assessment) bool { return a.WithinMin }); len(left) > 0 && slices.ContainsFunc(r.Pods(), differs) {
		q.Reclaimers = new(r.Without(left))
	}
}

// review says what a change of its namespace's use means for a gang that was refused. Coming to borrow helps it in nothing, and
// is urgent only if it is apart, since it may then have a reservation that ranks by that. It is contested if its decision had Claimants.
func (s *State) review(q Quota, apart, contested bool) capacity.Hint {
	switch now := s.quotas.Assess(q.Request); {
	case now.Why != q.Why || now.WithinMin != q.WithinMin && (now.WithinMin || apart) || now.MayPreempt != q.MayPreempt:
		return capacity.Likely
	case q.Partial || q.MayPreempt || contested:
		return capacity.Possible
	case now.WithinMin != q.WithinMin:
		return capacity.Closer
	default:
		return capacity.Unchanged
	}
}

// overMax is the shortfall of pods that their quota holds. No change of the nodes ends it.
type overMax reason.Wait

func (o overMax) Why() reason.Wait                     { return reason.Wait(o) }
func (overMax) Concerns(string) bool                   { return true }
func (overMax) Causes() capacity.Causes                { return 0 }
func (overMax) Recount(capacity.Present) capacity.Hint { return capacity.Unchanged }
func (overMax) Observe(capacity.Change) capacity.Hint  { return capacity.Unchanged }

// promise charges the pods that a decision has found nodes for.
func (s *State) promise(holder types.NamespacedName, d Decision, planned func(types.UID) bool) {
	s.quotas.Release(holder)
	if d.Quota.Applies {
		s.quotas.Promise(holder, slices.DeleteFunc(d.Pods(), func(pod *v1.Pod) bool { return !planned(pod.UID) }))
	}
}

// syncQuota ends a promise with the attempt or the reservation that it came with.
func (s *State) syncQuota(g podgroup.Gang) {
	key := g.Order.Gang
	if kind := s.reservations.Get(key).Kind; g.State != podgroup.Placing && kind != reservation.ForPreemption && kind != reservation.ForMembers {
		s.quotas.Release(key)
	}
	if g.State != podgroup.Placing && g.State != podgroup.Limited && !g.State.AwaitsPlan() {
		delete(s.starting, key)
	}
}

func (s *State) passQuotas(now time.Time) bool {
	e := s.quotas.Drain()
	s.effects.Verify, s.effects.Quotas = append(s.effects.Verify, e.Verify...), append(s.effects.Quotas, e.Changed...)
	for _, namespace := range e.Changed {
		s.waitlist.Review(namespace, now)
		s.teams.due.Insert(namespace)
	}
	if e.MoreVictims = s.dropClaimants() || e.MoreVictims; e.MoreVictims {
		s.moreVictims(now)
	}
	return s.releaseQueues(now) || len(e.Changed) > 0 || e.MoreVictims
}
