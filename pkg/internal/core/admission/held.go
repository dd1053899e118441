package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/third_party/forked/golang/btree"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/claim"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// turnLasts is how long a line waits for the cycle of the pod that it has let go.
const turnLasts = time.Second

// lines keep out of the queue the single pods that max holds, and any pod whose Share got worse while it was in the
// queue. Each namespace lets its pods go one at a time: the first that takes a node changes the Share of all the rest.
type lines struct {
	byNamespace map[string]*line
	held        map[types.UID]*heldPod
	// entered holds the Share with which each pod is in the queue, if that is not the zero one.
	entered map[types.UID]plan.Share
	// due holds the namespaces that may let a pod go, and turnEnds rings for those that have.
	due      sets.Set[string]
	turnEnds alarm.Set[string]
}

type line struct {
	pods *btree.BTree[*heldPod]
	// turn is the pod that was let go, until its cycle ends.
	turn *heldPod
	// unfit holds the single pods whose cycle found no node, and which wait in kube-scheduler's queue.
	unfit map[types.UID]unfitPod
}

type heldPod struct {
	pod *v1.Pod
	// order has no Share.
	order plan.Order
	// why is empty for a pod that waits only for its turn. demand is set otherwise.
	why    reason.Wait
	demand quota.Demand
	// began is true once it has the cycle that it was let go for. It can be let go during the one that held it.
	began bool
}

type unfitPod struct {
	pod       *v1.Pod
	demand    quota.Demand
	withinMin bool
}

func (a *heldPod) before(b *heldPod) bool {
	return cmp.Or(a.order.Compare(b.order), podstate.Compare(a.pod, b.pod)) < 0
}

func (a *heldPod) outranks(b *heldPod) bool {
	return cmp.Or(cmp.Compare(a.order.Priority, b.order.Priority), cmp.Compare(a.order.Promotion, b.order.Promotion)) > 0
}

func newLines() lines {
	return lines{byNamespace: map[string]*line{}, held: map[types.UID]*heldPod{}, entered: map[types.UID]plan.Share{}, due: sets.New[string]()}
}

func (l *lines) size() int { return len(l.byNamespace) + len(l.held) + len(l.entered) }

func (l *lines) of(namespace string) *line {
	if l.byNamespace[namespace] == nil {
		const degree = 16
		l.byNamespace[namespace] = &line{pods: btree.New(degree, (*heldPod).before), unfit: map[types.UID]unfitPod{}}
	}
	return l.byNamespace[namespace]
}

// leave takes a pod out of its line, and ends its turn.
func (l *lines) leave(pod *v1.Pod) {
	own := l.byNamespace[pod.Namespace]
	if own == nil {
		return
	}
	if h := l.held[pod.UID]; h != nil {
		own.pods.Delete(h)
		delete(l.held, pod.UID)
	}
	delete(own.unfit, pod.UID)
	if l.turnOf(pod) != nil {
		l.nextTurn(pod.Namespace)
	}
	if own.pods.Len()+len(own.unfit) == 0 {
		l.due.Insert(pod.Namespace)
	}
}

// turnOf is nil unless the pod has its line's turn.
func (l *lines) turnOf(pod *v1.Pod) *heldPod {
	if own := l.byNamespace[pod.Namespace]; own != nil && own.turn != nil && own.turn.pod.UID == pod.UID {
		return own.turn
	}
	return nil
}

func (l *lines) cycleBegan(pod *v1.Pod) {
	if turn := l.turnOf(pod); turn != nil {
		turn.began = true
	}
}

func (l *lines) cycleEnded(pod *v1.Pod) {
	if turn := l.turnOf(pod); turn != nil && turn.began {
		l.nextTurn(pod.Namespace)
	}
}

func (l *lines) nextTurn(namespace string) {
	l.byNamespace[namespace].turn = nil
	l.turnEnds.Set(namespace, time.Time{})
	l.due.Insert(namespace)
}

// hold puts a pod in its namespace's line.
func (s *State) hold(h *heldPod) {
	if key, member := s.gangOf(h.pod); member {
		h.order = s.gangs.Get(key).Order
	} else {
		h.order = s.ownOrder(h.pod)
	}
	s.lines.leave(h.pod)
	s.lines.of(h.pod.Namespace).pods.ReplaceOrInsert(h)
	if s.lines.held[h.pod.UID] = h; h.why.Reason == "" {
		s.lines.due.Insert(h.pod.Namespace)
	} else {
		s.effects.Explain = append(s.effects.Explain, h.pod)
	}
}

// single reports whether a pod is charged on its own, as a plain pod and a further member are.
func (s *State) single(pod *v1.Pod) bool {
	key, member := s.gangOf(pod)
	return !member || s.gangs.Get(key).State == podgroup.Admitted
}

// stops reports whether an assessment keeps a single pod from having a cycle, in which it could preempt.
func (s *State) stops(pod *v1.Pod, a quota.Assessment) bool {
	return a.Held() && (!a.MayPreempt || s.hopeful[pod.UID] != nil)
}

// AskForQuota reports whether a pod's quota lets it into the queue. If not, it is activated when that changes. A gang
// that has not started is let in, to be decided as a whole. asked is true if that may have had effects.
func (s *State) AskForQuota(now time.Time, pod *v1.Pod) (within, asked bool) {
	h := s.lines.held[pod.UID]
	switch key, _ := s.gangOf(pod); {
	case !s.underQuota(pod) || !podstate.Waiting(pod):
		return true, false
	case !s.open || !s.quotas.Knows(pod.UID):
		return false, false
	case !s.single(pod):
		return h == nil || !s.gangs.Get(key).State.AwaitsPlan(), false
	case h == nil:
		demand := s.demand(holderOf(pod), pod)
		a := s.quotas.Assess(demand)
		if !s.stops(pod, a) {
			return true, false
		}
		h = &heldPod{pod: pod, why: a.Why, demand: demand}
		s.hold(h)
	}
	if h.why.Reason != "" {
		s.giveSlotsBack(now, pod)
	}
	return false, true
}

// giveSlotsBack is for a pod that max holds. One that waits for its victims keeps them.
func (s *State) giveSlotsBack(now time.Time, pod *v1.Pod) {
	outcome := limit.Erred
	if s.reservations.Get(holderOf(pod)).ID != 0 {
		outcome = limit.Preempting
	}
	s.runs.Slots.NoNode(pod.UID, outcome, now)
}

// enter notes the Share with which a pod enters the queue.
func (s *State) enter(pod *v1.Pod) plan.Share {
	share := s.shareOf(pod)
	if delete(s.lines.entered, pod.UID); share != (plan.Share{}) && s.quotas.Knows(pod.UID) && podstate.Waiting(pod) {
		s.lines.entered[pod.UID] = share
	}
	return share
}

// checkQuota begins a pod's cycle. It reports false, with the verdict, if the quota has ended that.
func (s *State) checkQuota(now time.Time, pod *v1.Pod) (_ Verdict, within bool) {
	key, _ := s.gangOf(pod)
	if s.cycle.quotaChecked || !s.underQuota(pod) || !s.single(pod) && !s.gangs.Get(key).State.AwaitsPlan() {
		return Verdict{}, true
	}
	s.cycle.quotaChecked = true
	if own := s.lines.byNamespace[pod.Namespace]; own != nil {
		delete(own.unfit, pod.UID)
	}
	if within, _ := s.AskForQuota(now, pod); !within {
		return s.gate(pod), false
	}
	if (plan.Order{Share: s.shareOf(pod)}).Compare(plan.Order{Share: s.lines.entered[pod.UID]}) > 0 {
		s.hold(&heldPod{pod: pod})
		return s.gate(pod), false
	}
	if s.single(pod) && s.quotas.Assess(s.demand(holderOf(pod), pod)).Held() {
		return s.placeAlone(now, pod, s.gangs.Get(key), false), false
	}
	return Verdict{}, true
}

// noteUnfit has a single pod that found no node woken when it comes to stand otherwise with its quota.
func (s *State) noteUnfit(pod *v1.Pod) {
	if s.underQuota(pod) && s.single(pod) && s.quotas.Knows(pod.UID) && s.lines.held[pod.UID] == nil {
		demand := s.demand(holderOf(pod), pod)
		s.lines.of(pod.Namespace).unfit[pod.UID] = unfitPod{pod, demand, s.cycle.withinMin}
		s.reviewUnfit(pod.Namespace, pod.UID)
	}
}

func (s *State) reviewUnfit(namespace string, uid types.UID) {
	own := s.lines.byNamespace[namespace]
	if u := own.unfit[uid]; s.outdatedUnfit(u) {
		s.effects.Activate = append(s.effects.Activate, u.pod)
		s.lines.leave(u.pod)
	}
}

func (s *State) outdatedUnfit(u unfitPod) bool {
	a := s.quotas.Assess(u.demand)
	return a.Held() || a.WithinMin && !u.withinMin
}

// reviewLine follows a change of a namespace's use or quota.
func (s *State) reviewLine(namespace string) {
	own := s.lines.byNamespace[namespace]
	if own == nil {
		return
	}
	s.lines.due.Insert(namespace)
	outdated := map[types.UID]*v1.Pod{}
	for uid, u := range own.unfit {
		if s.outdatedUnfit(u) {
			outdated[uid] = u.pod
			delete(own.unfit, uid)
		}
	}
	s.activate(outdated)
}

// releaseLines reports whether it let any pod go.
func (s *State) releaseLines(now time.Time) (released bool) {
	if len(s.lines.due) == 0 {
		return false
	}
	for _, namespace := range slices.Sorted(maps.Keys(s.lines.due)) {
		own := s.lines.of(namespace)
		for s.releaseFirst(now, own) {
			released = true
		}
		if own.pods.Len()+len(own.unfit) == 0 && own.turn == nil {
			delete(s.lines.byNamespace, namespace)
		}
	}
	s.lines.due = sets.New[string]()
	return released
}

// releaseFirst lets the first pod go that may, if no other has the turn or it outranks that one. A pod that something
// else gates takes no turn.
func (s *State) releaseFirst(now time.Time, own *line) bool {
	var first *heldPod
	own.pods.Ascend(func(h *heldPod) bool {
		if own.turn != nil && !h.outranks(own.turn) {
			return false
		}
		if h.why.Reason == "" || !s.stillHeld(h) {
			first = h
		}
		return first == nil
	})
	if first == nil {
		return false
	}
	pod := first.pod
	s.lines.leave(pod)
	s.effects.Activate = append(s.effects.Activate, pod)
	if key, member := s.gangOf(pod); member && !s.gangs.MayRun(key, pod.UID) || claim.Ungenerated(pod) {
		return true
	}
	if has, _ := s.AskForSlots(now, pod); has {
		own.turn = first
		s.lines.turnEnds.Set(pod.Namespace, now.Add(turnLasts))
	}
	return true
}

// stillHeld also brings the pod's message up to date.
func (s *State) stillHeld(h *heldPod) bool {
	a := s.quotas.Assess(h.demand)
	if !s.stops(h.pod, a) || !s.single(h.pod) {
		return false
	}
	if a.Why != h.why {
		h.why, s.effects.Explain = a.Why, append(s.effects.Explain, h.pod)
	}
	return true
}

// TakeQuota is the last word on the quota of a pod that has a node. It ends the cycle if that refuses.
func (s *State) TakeQuota(now time.Time, pod *v1.Pod) bool {
	if s.underQuota(pod) && !s.quotas.Knows(pod.UID) {
		return !s.gate(pod).Gated
	}
	if s.underQuota(pod) {
		if why := s.quotas.Refuses(pod); why.Reason != "" {
			key, _ := s.gangOf(pod)
			s.gangs.MemberFailed(key, pod.UID, why, false, now)
			return !s.gate(pod).Gated
		}
		s.reservations.End(holderOf(pod), "its pod has a node")
	}
	s.quotas.Assume(pod.UID)
	s.lines.leave(pod)
	return true
}

// Sending is called just before the binding of a pod that has passed TakeQuota.
func (s *State) Sending(uid types.UID) { s.quotas.Sending(uid) }

// chargeQuota takes a version of a pod of ours. kube-scheduler may have had it first, and been told to wait.
func (s *State) chargeQuota(pod *v1.Pod) {
	known := s.quotas.Knows(pod.UID)
	s.quotas.SetPod(pod)
	if h := s.lines.held[pod.UID]; h != nil {
		if h.pod = pod; h.why.Reason != "" {
			h.demand = s.demand(holderOf(pod), pod)
		}
	}
	if !known && s.quotas.Revision() > 0 && podstate.Waiting(pod) && s.single(pod) {
		s.effects.Activate = append(s.effects.Activate, pod)
	}
}

// whyQuota says what a single pod waits for, if its quota holds it or it has preempted under one.
func (s *State) whyQuota(uid types.UID) (why reason.Wait) {
	if h := s.lines.held[uid]; h != nil {
		why = h.why
	}
	if pod := s.awaitingVictims[uid]; pod != nil && s.claimedNode(pod) != "" {
		why = cmp.Or(why, reason.Waitf(v1alpha1.ReasonUnschedulable, "no node has room for it yet"))
		why.Message += awaitsVictims
	}
	return why
}
