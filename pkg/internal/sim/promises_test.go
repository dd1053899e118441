package sim

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

func (w *world) observe(old, pod *v1.Pod) {
	if pod != nil && pod.Status.Phase == v1.PodSucceeded && pod.DeletionTimestamp == nil && (old == nil || !podstate.Finished(old)) {
		w.succeeded[gangOf(pod)]++
	}
}

// placed lists the pods that are alive, or whose binding is on its way.
func (w *world) placed() []*v1.Pod {
	pods := w.where("", isAlive)
	for _, work := range w.pending(Bind) {
		if pod := w.Pod(work.Pod); pod != nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

func countGang(pods []*v1.Pod, gang string) int {
	return len(slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return gangOf(pod) != gang }))
}

// do checks what a scheduling cycle releases against P1 and P7, and what it preempts against P6 and P10.
func (w *world) do(work Work) {
	w.t.Helper()
	if work.Kind != Cycle {
		w.Do(work)
		return
	}
	before, evictions := w.placed(), len(w.pending(Evict))
	staying := w.staying()
	w.Do(work)
	preemptor := w.Pod(w.latest)
	w.checkShared(preemptor, staying)
	after := w.placed()
	for _, pod := range after {
		if slices.ContainsFunc(before, func(old *v1.Pod) bool { return old.UID == pod.UID }) {
			continue
		}
		w.checkWhole(pod, before, after)
		w.checkLimit(pod)
		w.checkMax(pod)
		w.checkTogether(pod, before, after)
	}
	for _, eviction := range w.pending(Evict)[evictions:] {
		if victim := w.Pod(eviction.Pod); victim != nil && !w.isTeamApart(victim, preemptor) && corehelpers.PodPriority(victim) >= corehelpers.PodPriority(preemptor) {
			w.t.Fatalf("P6: %s is preempted for %s", victim.Name, preemptor.Name)
		}
	}
}

func (w *world) checkWhole(pod *v1.Pod, before, after []*v1.Pod) {
	gang := gangOf(pod)
	if gang == "" {
		return
	}
	spec := w.gangs[w.key(gang)]
	if spec == nil || countGang(before, gang) == 0 && countGang(after, gang)+w.succeeded[gang] < min(spec.MinMember, w.mostAtOnce(gang)) {
		w.t.Fatalf("P1: gang %s is released with %d members, and %d succeeded, under %+v", gang, countGang(after, gang), w.succeeded[gang], spec)
	}
	for name, least := range minimumsOf(pod) {
		has := func(other *v1.Pod) bool { return gangOf(other) == gang && other.Labels[v1alpha1.LabelRole] == name }
		if countGang(before, gang)+w.succeeded[gang] == 0 && len(slices.DeleteFunc(slices.Clone(after), func(other *v1.Pod) bool { return !has(other) })) < least {
			w.t.Fatalf("P1: gang %s is released with fewer than %d of the role %s:\n%s", gang, least, name, w.describe())
		}
	}
}

// checkTogether fails if a pod is released outside a domain that the live members of its gang fix. If they are in
// several already, as with pods of an earlier PodGroup that a restart took for members, it must join some of them.
func (w *world) checkTogether(pod *v1.Pod, before, placed []*v1.Pod) {
	withNode := func(pod *v1.Pod) placedPod {
		return placedPod{pod, w.nodes[cmp.Or(w.assumed[pod.UID], pod).Spec.NodeName]}
	}
	fixes := func(other *v1.Pod) bool { return w.isMember(other) && !w.isVictim(other) }
	for _, other := range placed {
		level := strays(withNode(pod), withNode(other))
		joins := func(third *v1.Pod) bool {
			return strays(withNode(other), withNode(third)) == level && strays(withNode(pod), withNode(third)) == "" && fixes(third)
		}
		if level != "" && fixes(other) && !slices.ContainsFunc(before, joins) {
			w.t.Fatalf("%s on %s is in another %s than %s:\n%s", pod.Name, withNode(pod).node.Name, level, other.Name, w.describe())
		}
	}
}

// isVictim reports whether a member's gang is to be evicted, though that may not be stored yet.
func (w *world) isVictim(pod *v1.Pod) bool {
	key := w.key(gangOf(pod))
	status, _ := w.Admitter().Describe(subject.ID{Namespace: key.Namespace, Subject: w.gangs[key].Subject}, w.Record(key))
	return status != nil && status.Gang != nil && tally.Split(status.Gang.Victims).Has(tally.Digest(pod.UID))
}

// mostAtOnce is how many pods a gang's Jobs would ever make together, if it has any.
func (w *world) mostAtOnce(gang string) (n int) {
	for _, event := range w.jobs {
		if event.Gang.Name == gang && event.Job != nil {
			n += event.Job.Parallelism
		}
	}
	return cmp.Or(n, math.MaxInt32)
}

// slotsInUse counts the limited pods that have a node or are about to.
func (w *world) slotsInUse() int {
	holders := sets.New[types.UID]()
	for _, pod := range append(w.where("", occupies), w.placed()...) {
		if pod.Labels["limited"] != "" {
			holders.Insert(pod.UID)
		}
	}
	return len(holders)
}

// maximum is that of the limit, or a number that no test reaches.
func (w *world) maximum() int { return cmp.Or(w.slots, math.MaxInt32) }

func (w *world) checkLimit(pod *v1.Pod) {
	if pod.Labels["limited"] != "" && w.slotsInUse() > w.maximum() {
		w.t.Fatalf("P7: %s takes the limit to %d of %d", pod.Name, w.slotsInUse(), w.maximum())
	}
}

// checkEmpty deletes everything, and fails if the scheduler remembers any of it.
func (w *world) checkEmpty() {
	for _, pod := range w.Pods() {
		w.Remove(pod.UID)
	}
	for _, key := range slices.SortedFunc(maps.Keys(w.gangs), func(a, b podgroup.Key) int { return cmp.Compare(a.Name, b.Name) }) {
		w.DeleteGang(key)
	}
	w.wait(2 * time.Minute)
	stats, _ := w.Admitter().Stats()
	if slices.Max(slices.Collect(maps.Values(stats.Entries))) > 0 || !w.Admitter().NextAlarm().IsZero() {
		w.t.Fatalf("%v and an alarm at %v are left", stats.Entries, w.Admitter().NextAlarm())
	}
	if c := w.controllers; c != nil {
		if state, _ := w.ResourceClaims().GatherAllocatedState(); len(state.AllocatedDevices)+len(w.markedClaims()) > 0 {
			w.t.Fatalf("devices %v are left allocated, and %d claims marked:\n%s", state.AllocatedDevices, len(w.markedClaims()), w.describe())
		}
	}
}
