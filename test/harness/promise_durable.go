package harness

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// durable checks P8: what a record has said is never lost or counted twice, and the bindings keep to it.
type durable struct {
	*world
	records map[types.UID]*storedRecord
	// bound counts the pods of each gang or run that had a node, and finished those of them that ended and still exist.
	bound, finished map[string]int
	// ourBound and ourFinished count the same of all Muster's pods, and of its plain ones, by namespace.
	ourBound, ourFinished map[string]int
	found                 []string
	lostPlaces            []lostPlace
}

// lostPlace is a gang that had not been seen to start, and the revision at which its record went back in the queue. The
// pods' stream may be behind, so only the revision of its first binding tells whether it had.
type lostPlace struct {
	*gang
	revision int64
}

type storedRecord struct {
	*v1alpha1.RunRecord
	// requeued is when its count last grew.
	requeued time.Time
}

func newDurable(w *world) *durable {
	return &durable{
		world: w, records: map[types.UID]*storedRecord{}, bound: map[string]int{}, finished: map[string]int{},
		ourBound: map[string]int{}, ourFinished: map[string]int{},
	}
}

func (d *durable) failf(format string, args ...any) {
	d.found = append(d.found, "P8: "+fmt.Sprintf(format, args...))
}

func requeues(record *v1alpha1.RunRecord) int {
	return int(ptr.Deref(record.Status.RequeueState, v1alpha1.RequeueState{}).Count)
}

func charged(record *v1alpha1.RunRecord) int {
	return int(ptr.Deref(record.Status.Usage, v1alpha1.Usage{}).Pods)
}

func failures(record *v1alpha1.RunRecord) int32 {
	return ptr.Deref(record.Status.Gang, v1alpha1.GangStatus{}).FailedAttempts
}

func (d *durable) record(record *v1alpha1.RunRecord, deleted bool, at time.Time) {
	name, stored := record.Spec.Subject.Name, d.records[record.UID]
	if stored == nil {
		stored = &storedRecord{RunRecord: &v1alpha1.RunRecord{}}
		d.records[record.UID] = stored
	}
	old := stored.RunRecord
	stored.RunRecord = record
	if deleted {
		return
	}
	if charged(record) < charged(old) {
		d.failf("the usage of %s fell from %d pods to %d", name, charged(old), charged(record))
	}
	if requeues(record) > requeues(old) {
		stored.requeued = at
	} else if requeues(record) < requeues(old) && record.Generation == 1 {
		d.failf("the requeue count of %s fell from %d to %d", name, requeues(old), requeues(record))
	}
	g, place := d.gang(record.Namespace, name), record.Status.QueueTimestamp
	if g.uid == "" || g.uid != record.Spec.Subject.UID || place == nil {
		return
	}
	if old.Status.QueueTimestamp.Before(place) && g.starts == 0 && failures(record) == failures(old) {
		d.lostPlaces = append(d.lostPlaces, lostPlace{g, revisionOf(record)})
	}
	g.timestamp = place.Time
}

func (d *durable) pod(e Event) {
	pod := e.Pod()
	run, finished := runOf(pod), 0
	if ended := func(pod *v1.Pod) bool { return pod != nil && pod.Spec.NodeName != "" && Finished(pod) }; ended(e.New) && !ended(e.Old) {
		finished = 1
	} else if ended(e.Old) && e.New == nil {
		finished = -1
	}
	if d.finished[run] += finished; isMusters(pod) && run == pod.Namespace+"/"+pod.Name {
		d.ourFinished[pod.Namespace] += finished
	}
	if e.IsBinding() && isMusters(pod) {
		d.ourBound[pod.Namespace]++
	}
	if e.IsBinding() {
		d.bound[run]++
		d.checkBackoff(e)
	}
}

// checkBackoff passes over a pod from before the requeue, whose binding may have been under way. A creation time has
// whole seconds, so for a pod of the last second the stream tells.
func (d *durable) checkBackoff(e Event) {
	g := d.gangOf(e.New)
	for _, stored := range d.records {
		state := stored.Status.RequeueState
		underWay := by(d.stays.byUID[e.New.UID].created.at, stored.requeued) && e.At.Sub(stored.requeued) < inFlight
		if g != nil && stored.Spec.Subject.UID == g.uid && state != nil && state.RequeueAt != nil && !underWay &&
			e.At.Before(state.RequeueAt.Time) && e.New.CreationTimestamp.After(stored.requeued.Add(-time.Second)) {
			d.failf("%s was bound %v before the end of its gang's backoff", e.New.Name, state.RequeueAt.Sub(e.At))
		}
	}
}

func (d *durable) violations(time.Time) []string {
	found := slices.Concat(d.found, d.miscounted(), d.miscountedPlain())
	for _, lost := range d.lostPlaces {
		if lost.starts == 0 || lost.firstBinding >= lost.revision {
			found = append(found, fmt.Sprintf("P8: gang %s lost its place in the queue without failing", lost.key.Name))
		}
	}
	return found
}

func (d *durable) miscounted() []string {
	var found []string
	pods := map[types.NamespacedName]int{}
	for _, record := range d.records {
		if record.Spec.Subject.Kind == v1alpha1.KindPods {
			continue
		}
		key := types.NamespacedName{Namespace: record.Namespace, Name: record.Spec.Subject.Name}
		pods[key] += charged(record.RunRecord)
		if requeues(record.RunRecord) > d.gang(key.Namespace, key.Name).starts {
			found = append(found, fmt.Sprintf("P8: gang %s has %d requeues, and fewer starts", key, requeues(record.RunRecord)))
		}
	}
	for key, n := range pods {
		if run := key.String(); n > d.bound[run] || n < d.finished[run] && !d.gang(key.Namespace, key.Name).recreated {
			found = append(found, fmt.Sprintf("P8: %s is charged for %d pods, of %d bound and at least %d finished", key, n, d.bound[run], d.finished[run]))
		}
	}
	return found
}

// miscountedPlain goes by namespace, since the records of plain pods also get the members of gangs that are gone.
func (d *durable) miscountedPlain() []string {
	var found []string
	all, plain := map[string]int{}, map[string]int{}
	for _, record := range d.records {
		if all[record.Namespace] += charged(record.RunRecord); record.Spec.Subject.Kind == v1alpha1.KindPods {
			plain[record.Namespace] += charged(record.RunRecord)
		}
	}
	for namespace, n := range plain {
		if all[namespace] > d.ourBound[namespace] || n < d.ourFinished[namespace] {
			found = append(found, fmt.Sprintf("P8: namespace %s is charged for %d plain pods of %d, with %d bound and at least %d plain ones finished",
				namespace, n, all[namespace], d.ourBound[namespace], d.ourFinished[namespace]))
		}
	}
	return found
}
