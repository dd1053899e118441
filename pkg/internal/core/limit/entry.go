package limit

import (
	"cmp"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

const (
	// grantTimeout is how long slots wait for a pod that does not come for them, as when another plugin gates it.
	grantTimeout = 5 * time.Second
	// preemptionTimeout is the same for a pod that waits for its victims to exit.
	preemptionTimeout = 5 * time.Minute
)

// stage is where a pod stands.
type stage int

const (
	// resting is in no queue: the pod found no node, or its gang does not ask.
	resting stage = iota
	waiting
	// granted has its slots and no node, and assumed has passed Permit.
	granted
	assumed
	// bindingUnknown had a binding fail, which may have happened all the same.
	bindingUnknown
	bound
)

func (s stage) holdsSlots() bool { return s == granted || s.passedPermit() }

func (s stage) passedPermit() bool { return s == assumed || s == bindingUnknown || s == bound }

// Order is a waiter's place in every queue.
type Order struct {
	Priority  int32
	Promotion int64
	// Since is the arrival of the run's first pod, so that older runs go first.
	Since Arrival
	// Remaining is the task's longest remaining path.
	Remaining int
	Arrival   Arrival
}

// Arrival orders pods by creation. Version, the resource version at first sight, breaks ties within the second.
type Arrival struct {
	Second, Version int64
}

// Compare is negative when a arrived first.
func (a Arrival) Compare(b Arrival) int {
	return cmp.Or(cmp.Compare(a.Second, b.Second), cmp.Compare(a.Version, b.Version))
}

func (a Order) compare(b Order) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(b.Promotion, a.Promotion),
		a.Since.Compare(b.Since), cmp.Compare(b.Remaining, a.Remaining), a.Arrival.Compare(b.Arrival))
}

// Request is what a pod needs before it may bind.
type Request struct {
	Run *Run
	// Gang is empty for a pod that is in none.
	Gang    types.NamespacedName
	Buckets []BucketKey
	Order   Order
	// Blocked, if set, keeps the pod from binding whatever is free.
	Blocked reason.Wait
}

func (a Request) equal(b Request) bool {
	return a.Run == b.Run && a.Gang == b.Gang && a.Order == b.Order && a.Blocked == b.Blocked && slices.Equal(a.Buckets, b.Buckets)
}

type entry struct {
	Request
	pod   *v1.Pod
	stage stage
	gang  *gang
	// waiter is set while the pod waits on its own, and not as part of a gang's quorum.
	waiter *waiter
	// sent is true once a binding may be on its way, and bindings counts how many were.
	sent     bool
	bindings int
	// permanent is true for a pod that is not expected to end.
	permanent bool
	// refused is true for a bindingUnknown pod whose slots a lowered limit no longer has.
	refused bool
	// preempting is true for a granted pod that waits for its victims.
	preempting bool
	// unfit is set from when the pod found no node until it has one, and withheldBy while it may not say so.
	unfit      *unfit
	withheldBy BucketKey
	// inVain is true once it has asked for a node for long.
	inVain bool
}

// firm reports whether the pod holds slots that the outcome of a scheduling cycle will not take from it.
func (e *entry) firm() bool { return e.stage.passedPermit() || e.preempting }

// Set adds or updates an unfinished pod that has buckets or is blocked.
func (l *Ledger) Set(pod *v1.Pod, request Request) {
	e := l.entries[pod.UID]
	if e == nil {
		e = &entry{permanent: podstate.Permanent(pod)}
		l.entries[pod.UID] = e
	}
	next := e.stage
	if pod.Spec.NodeName != "" {
		next = bound
	}
	unchanged := e.pod != nil && e.equal(request)
	e.pod = pod
	if unchanged {
		if next != e.stage {
			l.setStage(e, next)
		}
		return
	}
	// The old run slots are given back only afterwards, so that an edit loses none that it still needs.
	oldRun, wasUnfit := e.Run, e.unfit != nil && e.gang == nil
	l.forgetUnfit(e)
	l.count(e, -1)
	l.leaveGang(e, e.stage)
	l.dequeue(e)
	e.leaveLimits()
	e.Request, e.stage, e.preempting = request, resting, false
	e.joinLimits()
	l.joinGang(e, next)
	if next.passedPermit() {
		l.setStage(e, next)
	} else {
		l.setStage(e, resting)
		l.enqueue(e)
	}
	l.releaseIfUnused(oldRun)
	if wasUnfit && e.unfit == nil {
		l.addUnfit(e)
	}
	if e.Blocked.Reason != "" && next != bound {
		l.effects.Explain = append(l.effects.Explain, pod)
	}
}

// Remove drops a pod that has ended, or that no limit applies to any more. It reports whether the Ledger had it.
func (l *Ledger) Remove(pod *v1.Pod) bool {
	e := l.entries[pod.UID]
	if e == nil {
		return false
	}
	if pod.Spec.NodeName != "" && e.stage != bound {
		l.setStage(e, bound)
	}
	from := e.stage
	l.setStage(e, resting)
	l.forgetUnfit(e)
	l.patience.Set(e, time.Time{})
	l.leaveGang(e, from)
	e.leaveLimits()
	delete(l.entries, pod.UID)
	return true
}

func (e *entry) leaveLimits() {
	for _, key := range e.Buckets {
		key.Limit.entries.Delete(e)
	}
}

func (e *entry) joinLimits() {
	for _, key := range e.Buckets {
		if key.Limit.entries == nil {
			key.Limit.entries = sets.New[*entry]()
		}
		key.Limit.entries.Insert(e)
	}
}

// setStage is the one place that changes a pod's stage, and so keeps every bucket's use right.
func (l *Ledger) setStage(e *entry, to stage) {
	l.dequeue(e)
	l.grants.Set(e, time.Time{})
	if e.stage.holdsSlots() != to.holdsSlots() || e.firm() != to.passedPermit() {
		l.count(e, -1)
		e.stage, e.preempting = to, false
		l.count(e, +1)
	}
	if e.stage, e.preempting = to, false; to.passedPermit() {
		l.forgetUnfit(e)
		l.patience.Set(e, time.Time{})
	}
	for _, key := range e.Buckets {
		l.effects.Limits.Insert(key.Limit)
	}
	if to == bound {
		e.Run.start()
	}
	l.releaseIfUnused(e.Run)
}

func (l *Ledger) count(e *entry, delta int) {
	if !e.stage.holdsSlots() {
		return
	}
	for _, key := range e.Buckets {
		l.countGrantee(l.bucket(key), e, delta)
		if !key.Limit.PerRun {
			l.use(key, delta)
			if e.permanent {
				l.usePermanently(l.bucket(key), delta)
			}
			continue
		}
		if e.Run.users += delta; e.firm() {
			e.Run.firmUsers += delta
		}
		if e.firm() && !e.Run.started {
			l.effects.Runs.Insert(e.Run)
		}
		if delta > 0 {
			l.acquire(e.Run, key)
		}
	}
}

// enqueue queues a resting pod, if it is to wait on its own.
func (l *Ledger) enqueue(e *entry) {
	if e.stage != resting || e.Blocked.Reason != "" || e.gang != nil && e.gang.need.Phase != Admitted {
		return
	}
	l.setStage(e, waiting)
	e.waiter = &waiter{pods: []*entry{e}, order: e.Order}
	l.addWaiter(e.waiter)
}

func (l *Ledger) dequeue(e *entry) {
	if e.waiter != nil {
		l.dropWaiter(e.waiter)
		e.waiter = nil
	}
}

// giveUp frees the slots of a pod that has no node, unless an earlier binding may have given it one.
func (l *Ledger) giveUp(e *entry) {
	if e.sent {
		l.setStage(e, bindingUnknown)
		l.effects.Verify = append(l.effects.Verify, e.pod)
		return
	}
	l.setStage(e, resting)
	if e.gang != nil {
		l.dirtyGangs.Insert(e.gang)
	}
	if e.Blocked.Reason != "" {
		l.effects.Explain = append(l.effects.Explain, e.pod)
	}
}
