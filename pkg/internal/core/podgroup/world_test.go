package podgroup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// world plays scheduler and cluster around a Manager. Its room is a number of slots, one per pod. It runs only the
// pods that the Manager wakes, so a lost wake-up leaves a gang stuck.
type world struct {
	*Manager
	fatalf func(string, ...any)
	now    time.Time
	slots  int
	specs  map[string]Spec
	pods   map[types.UID]*v1.Pod
	// queue holds woken pods, inPermit the reserved, released those to bind, and turnedAway those to unreserve.
	queue                          map[types.UID]plan.Order
	inPermit, released, turnedAway sets.Set[types.UID]
	// unfit holds the members of admitted gangs that kube-scheduler itself retries when a pod leaves.
	unfit []types.UID
	// blind makes no plans, as for pods with affinity.
	blind          bool
	ready          ReadyPolicy
	serial, cycles int
}

var testConfig = Config{AttemptTimeout: time.Minute, Backoff: backoff.Exponential{Base: time.Second, Max: 4 * time.Second}}

func newWorld(fatalf func(string, ...any), slots int) *world {
	return &world{
		Manager: NewManager(testConfig), fatalf: fatalf, now: time.Unix(1000, 0), slots: slots,
		specs: map[string]Spec{}, pods: map[types.UID]*v1.Pod{}, queue: map[types.UID]plan.Order{},
		inPermit: sets.New[types.UID](), released: sets.New[types.UID](), turnedAway: sets.New[types.UID](),
	}
}

func keyOf(pod *v1.Pod) Key {
	key, _ := subject.GangOf(pod)
	return key
}

func (w *world) group(name string, minMember int) {
	w.serial++
	spec, exists := w.specs[name]
	if !exists {
		spec = Spec{Subject: v1alpha1.Subject{Kind: "PodGroup", Name: name, UID: types.UID(fmt.Sprint("group-", w.serial))}, Created: w.now}
	}
	spec.MinMember, spec.Version, spec.Ready = minMember, fmt.Sprint(w.serial), w.ready
	w.specs[name] = spec
	w.SetSpec(Key{Name: name}, spec, nil, w.now)
	w.collect()
}

func (w *world) add(gang string, n int) {
	for range n {
		w.serial++
		name := fmt.Sprintf("%s-%03d", gang, w.serial)
		w.set(&v1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(w.now), Labels: map[string]string{pgv1alpha1.PodGroupLabel: gang},
		}})
	}
}

func (w *world) set(pod *v1.Pod) {
	w.pods[pod.UID] = pod
	w.SetPod(keyOf(pod), pod, w.now)
	w.collect()
}

func (w *world) remove(uid types.UID) {
	delete(w.pods, uid)
	delete(w.queue, uid)
	w.DeletePod(uid, w.now)
	w.roomChanged(capacity.PodLeft)
}

func (w *world) finish(uid types.UID, phase v1.PodPhase) {
	pod := w.pods[uid].DeepCopy()
	pod.Status.Phase = phase
	w.set(pod)
	w.roomChanged(capacity.PodLeft)
}

func (w *world) roomChanged(cause capacity.Cause) {
	w.RoomChanged(capacity.Change{Cause: cause, Node: "node", Free: capacity.Resources{v1.ResourcePods: int64(w.free())}}, w.now)
	for _, uid := range w.unfit {
		w.enqueue(uid)
	}
	w.unfit = nil
	w.collect()
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	w.Tick(w.now)
	w.collect()
}

// where lists, in order, the pods of a gang (or of all, for "") that pass a test.
func (w *world) where(gang string, test func(*v1.Pod) bool) []types.UID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.pods)), func(uid types.UID) bool {
		return gang != "" && keyOf(w.pods[uid]).Name != gang || !test(w.pods[uid])
	})
}

func isAlive(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && !podstate.Finished(pod) }

func (w *world) free() int {
	return w.slots - len(w.where("", isAlive)) - len(w.inPermit) - len(w.released) - len(w.turnedAway)
}

func (w *world) collect() {
	effects := w.Drain()
	for _, uid := range effects.Reject {
		if w.inPermit.Has(uid) {
			w.inPermit.Delete(uid)
			w.turnedAway.Insert(uid)
		}
	}
	for _, pod := range effects.Wake {
		w.enqueue(pod.UID)
	}
}

func (w *world) enqueue(uid types.UID) {
	if _, queued := w.queue[uid]; !queued && w.pods[uid] != nil && w.MayRun(keyOf(w.pods[uid]), uid) {
		w.queue[uid] = w.OrderOf(keyOf(w.pods[uid]))
	}
}

// shortOf is the shortfall of a gang that needs so many slots.
type shortOf int

func (shortOf) Concerns(string) bool { return true }

func (s shortOf) Message() string { return fmt.Sprint("needs ", int(s)) }

func (s shortOf) Observe(change capacity.Change) capacity.Hint {
	if change.Free[v1.ResourcePods] >= int64(s) {
		return capacity.Likely
	}
	return capacity.Unchanged
}

// cycle schedules the first pod of the queue.
func (w *world) cycle() {
	w.NextCycle()
	uid := slices.MinFunc(slices.Collect(maps.Keys(w.queue)), func(a, b types.UID) int {
		return cmp.Or(w.queue[a].Compare(w.queue[b]), cmp.Compare(a, b))
	})
	delete(w.queue, uid)
	w.cycles++
	key := keyOf(w.pods[uid])
	if turn := w.Turn(key, uid, w.now); turn.Action == MakePlan {
		w.plan(key, turn.Demand)
	}
	held, holds := w.HeldFrom(w.pods[uid], false)
	switch {
	case !w.StateOf(key).takesNodes() || w.Turn(key, uid, w.now).Action != Place:
	case int64(w.free()) > held["node"].Resources[v1.ResourcePods]:
		w.permit(key, uid)
	case !w.MemberFailed(key, uid, reason.Wait{Reason: v1alpha1.ReasonUnschedulable}, false, w.now):
		w.Refuse(key, "", Refusal{Shortfall: shortOf(1), Holds: holds}, nil, w.now)
		w.HeldBack(w.pods[uid], holds)
		w.unfit = append(w.unfit, uid)
		w.collect()
		return
	}
	w.collect()
	w.enqueue(uid)
}

func (w *world) plan(key Key, demand Demand) {
	held, holds := w.HeldFrom(demand.Pods[0], false)
	free, class := w.free()-int(held["node"].Resources[v1.ResourcePods]), fmt.Sprint(demand.Need, holds)
	switch {
	case w.blind:
		w.Begin(key, Plan{}, w.now)
	case w.Follow(key, class, w.now):
	case free < demand.Need:
		reservation := capacity.Reservation{Usable: sets.New("node")}
		if demand.Reserve && demand.Need <= w.slots {
			reservation.Assignments = spotsOf(demand.Pods[:demand.Need])
		}
		holds = append(holds, w.Reserve(key, reservation, w.now)...)
		w.Refuse(key, class, Refusal{Shortfall: shortOf(demand.Need), Holds: holds, TriedReserving: demand.Reserve}, nil, w.now)
	default:
		slices.SortFunc(demand.Pods, func(a, b *v1.Pod) int { return cmp.Compare(a.Name, b.Name) })
		w.Begin(key, Plan{Assignments: spotsOf(demand.Pods[:min(free, len(demand.Pods))])}, w.now)
	}
}

func spotsOf(pods []*v1.Pod) capacity.Assignments {
	assignments := capacity.Assignments{}
	for _, pod := range pods {
		assignments[pod.UID] = capacity.Assignment{Node: "node", Requests: capacity.Requests(pod)}
	}
	return assignments
}

func (w *world) permit(key Key, uid types.UID) {
	started := len(w.where(key.Name, func(pod *v1.Pod) bool { return isAlive(pod) || w.released.Has(pod.UID) })) > 0
	permit := w.Permit(key, uid, "node", nil, w.now)
	if !permit.Granted {
		w.inPermit.Insert(uid)
		return
	}
	if credit := w.gangs[key].credit.total(); !started && 1+len(permit.Release)+credit < w.specs[key.Name].MinMember {
		w.fatalf("gang %s was released with %d members and %d succeeded", key, 1+len(permit.Release), credit)
	}
	w.inPermit.Delete(permit.Release...)
	w.released.Insert(uid).Insert(permit.Release...)
}

func (w *world) bind(uid types.UID) {
	if w.pods[uid] == nil {
		w.unreserve(uid)
		return
	}
	w.released.Delete(uid)
	pod := w.pods[uid].DeepCopy()
	pod.Spec.NodeName = "node"
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.now)}}
	w.set(pod)
}

func (w *world) unreserve(uid types.UID) {
	w.Unreserve(uid, w.now)
	w.released.Delete(uid)
	w.turnedAway.Delete(uid)
	w.roomChanged(capacity.RolledBack)
	w.enqueue(uid)
}

// run lets the scheduler work until it has nothing to do at this time.
func (w *world) run() {
	for range 10000 {
		switch {
		case len(w.turnedAway) > 0:
			w.unreserve(sets.List(w.turnedAway)[0])
		case len(w.released) > 0:
			w.bind(sets.List(w.released)[0])
		case len(w.queue) > 0:
			w.cycle()
		default:
			return
		}
	}
	w.fatalf("the scheduler never rests")
}

// rest runs until no alarm is left either.
func (w *world) rest() {
	for range 1000 {
		w.run()
		if w.NextAlarm().IsZero() {
			return
		}
		w.wait(w.NextAlarm().Sub(w.now))
	}
	w.fatalf("the alarms never end")
}

func (w *world) record(name string) *v1alpha1.RunRecord {
	record := &v1alpha1.RunRecord{}
	w.Describe(subject.ID{Subject: w.specs[name].Subject}, &record.Status, w.now)
	return record
}

// crash replaces the Manager with one that has only the records and the cluster to go by.
func (w *world) crash() {
	next := newWorld(w.fatalf, w.slots)
	next.config = w.config
	next.now, next.specs, next.pods, next.serial, next.blind = w.now, w.specs, w.pods, w.serial, w.blind
	for name, spec := range w.specs {
		next.SetSpec(Key{Name: name}, spec, w.record(name), w.now)
	}
	for _, uid := range slices.Sorted(maps.Keys(w.pods)) {
		next.SetPod(keyOf(w.pods[uid]), w.pods[uid], w.now)
	}
	*w = *next
	w.Drain()
	for uid := range w.pods {
		w.enqueue(uid)
	}
}
