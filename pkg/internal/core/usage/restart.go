package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// longestDelay is how long a record that cannot be written keeps the others from saying that a scheduler runs.
const longestDelay = 5 * time.Minute

// earlier is what the records of earlier processes say of the pods that may still exist. Pods and running last until
// the vanished pods are charged.
type earlier struct {
	// lastSeen is the latest time at which one of those processes is known to have run.
	lastSeen time.Time
	// replacedAt is when this process took over.
	replacedAt time.Time
	pods       map[podDigest]*storedSet
	running    []*storedSet
	// unstored are the payers whose records have yet to get the charges of Open, and delayed those that wait for that.
	unstored, delayed sets.Set[subject.ID]
	// restored holds the payers whose records need no Restore any more. It is nil unless some are yet to be read.
	restored sets.Set[subject.ID]
}

func (e *earlier) open() bool { return !e.replacedAt.IsZero() }

type podDigest struct{ namespace, digest string }

func digestOf(pod *v1.Pod) podDigest { return podDigest{pod.Namespace, tally.Digest(pod.UID)} }

// storedSet is some pods of a record. Running is nil for those that it has charged.
type storedSet struct {
	record *v1alpha1.RunRecord
	v1alpha1.UsagePodSet
	// found are the running pods that this process has seen.
	found []*runningPod
}

// ExpectRecords says that some finished records are yet to be read. None of those has running pods, but any may have
// counted a pod that has finished by now, so such a pod waits for a record that does, or for RecordsRead. It must come before Restore and the pods.
func (b *Book) ExpectRecords() { b.earlier.restored = sets.New[subject.ID]() }

// Needs reports whether a record that is read after Open must be restored.
func (b *Book) Needs(record *v1alpha1.RunRecord) bool {
	return b.config.Enabled && b.earlier.restored != nil && len(b.pending.mayBeIn(record)) > 0
}

// RecordsRead ends ExpectRecords, once the records that the Book Needs are restored.
func (b *Book) RecordsRead(now time.Time) {
	b.earlier.restored = nil
	b.tryAll(slices.Collect(maps.Values(b.pending.early)), now)
}

// Restore takes a record of an earlier process. It must come before the pods, unless it was expected.
func (b *Book) Restore(record *v1alpha1.RunRecord, now time.Time) {
	e := &b.earlier
	if e.restored.Has(subject.Of(record)) || e.restored == nil && e.open() {
		return
	}
	if e.restored != nil {
		e.restored.Insert(subject.Of(record))
	}
	b.index(record)
	b.tryAll(b.pending.mayBeIn(record), now)
	if e.open() {
		e.pods, e.running = nil, nil
	}
}

// Read takes a payer's record, or nil if it has none, before each Describe. It enters the pods that waited for that.
func (b *Book) Read(payer subject.ID, record *v1alpha1.RunRecord, now time.Time) {
	if record != nil {
		b.Restore(record, now)
	} else if b.earlier.restored != nil {
		b.earlier.restored.Insert(payer)
	}
	b.tryAll(b.pending.takeAwaiting(payer), now)
}

func (b *Book) index(record *v1alpha1.RunRecord) {
	e, stored := &b.earlier, record.Status.Breakdown
	if stored != nil && stored.ObservedAt.After(e.lastSeen) {
		e.lastSeen = stored.ObservedAt.Time
	}
	if !b.config.Enabled {
		return
	}
	if e.pods == nil {
		e.pods = map[podDigest]*storedSet{}
	}
	index := func(digests string, set *storedSet) {
		for digest := range tally.Split(digests) {
			e.pods[podDigest{record.Namespace, digest}] = set
		}
	}
	index(record.Status.Counted.Recent, &storedSet{record: record})
	if !HasRunning(stored) {
		return
	}
	for _, set := range podSetsOf(record, time.Time{}) {
		if set.Running != nil && set.Running.Digests != "" {
			e.running = append(e.running, &storedSet{record: record, UsagePodSet: set})
			index(set.Running.Digests, e.running[len(e.running)-1])
		}
	}
}

// listing returns the set in which a record lists a pod, or nil. Its labels or its gang may say otherwise by now.
func (e *earlier) listing(pod *v1.Pod) *storedSet {
	if len(e.pods) == 0 {
		return nil
	}
	return e.pods[digestOf(pod)]
}

// claim returns the entry of a pod that the set lists.
func (s *storedSet) claim(pod *v1.Pod, prices Prices) *entry {
	if s.Running != nil {
		s.found = append(s.found, newRunningPod(pod, prices))
	}
	return &entry{Charge: Charge{Payer: subject.Of(s.record), Task: s.Task}, storedAsRunning: s.Running != nil}
}

// latest is a restored record as it is now, if that is in memory.
func (b *Book) latest(restored *v1alpha1.RunRecord) *v1alpha1.RunRecord {
	record, _ := b.records.Get(subject.Of(restored))
	return cmp.Or(record, restored)
}

// Open says that every pod has been set. It charges those that are stored as running, and are gone.
func (b *Book) Open(now time.Time) {
	e := &b.earlier
	e.replacedAt, e.unstored, e.delayed = now, sets.New[subject.ID](), sets.New[subject.ID]()
	for _, set := range e.running {
		if int64(len(set.found)) >= CountOf(set.Running) {
			continue
		}
		payer, until := subject.Of(set.record), e.lastSeen
		if suspendedAt := set.record.Status.Breakdown.SuspendedAt; suspendedAt != nil {
			until = suspendedAt.Time
		}
		a := b.account(payer, b.latest(set.record), now)
		a.add(v1alpha1.UsagePodSet{Task: set.Task, Labels: a.kept(set.Labels), Origin: v1alpha1.OriginVanished, Ended: set.usageOfDeleted(until)}, now)
		b.changes = append(b.changes, subject.Change{ID: payer, Durable: true})
		e.unstored.Insert(payer)
	}
	e.pods, e.running = nil, nil
}

// observedAt is the time to store for an account that was observed at some time. It stays at lastSeen until the other
// records have the charges of Open, or after a crash their deleted pods would count through the time that no scheduler ran.
func (e *earlier) observedAt(payer subject.ID, observed time.Time) time.Time {
	othersStored := len(e.unstored) == 0 || len(e.unstored) == 1 && e.unstored.Has(payer)
	if othersStored || !observed.After(e.lastSeen) || observed.Sub(e.replacedAt) > longestDelay {
		return observed
	}
	e.delayed.Insert(payer)
	return e.lastSeen
}

// stored notes that a payer's record was written, and returns the changes that waited for that.
func (e *earlier) stored(payer subject.ID) (changes []subject.Change) {
	if e.unstored.Delete(payer); len(e.unstored) > 0 {
		return nil
	}
	for _, id := range slices.SortedFunc(maps.Keys(e.delayed), comparePayers) {
		changes = append(changes, subject.Change{ID: id})
	}
	clear(e.delayed)
	return changes
}

func comparePayers(x, y subject.ID) int {
	return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Subject.UID, y.Subject.UID))
}

// usageOfDeleted is the usage of the set's pods until a time, less that of those that were found.
func (s *storedSet) usageOfDeleted(until time.Time) []interval {
	all := accrued(s.Running, until)
	if len(s.found) == 0 {
		return all
	}
	rest := mergeBy(all, func(interval) span { return span{} })[0]
	rest.Pods, rest.Continued = CountOf(s.Running)-int64(len(s.found)), 0
	amounts, costs := maps.Clone(rest.Amounts), maps.Clone(rest.Costs)
	for name, whole := range rest.Amounts {
		for _, pod := range s.found {
			amounts[name] -= pod.perHour.Amounts[name] * hoursBetween(pod.bound, rest.End.Time)
		}
		// What only the others asked for is left as a rounding error.
		if amounts[name] <= whole*1e-9 {
			delete(amounts, name)
			delete(costs, name)
		} else if cost, priced := costs[name]; priced {
			costs[name] = cost * amounts[name] / whole
		}
	}
	rest.Amounts, rest.Costs = tidied(amounts), tidied(costs)
	return []interval{rest}
}

// freezeTotals gives a breakdown to an older release's record that has not finished. Without one its totals are spread
// until the time of each report, and so would be on every month's bill.
func (b *Book) freezeTotals(payer subject.ID, status *v1alpha1.RunRecordStatus) {
	if status.Breakdown != nil || pods(status.Usage) == 0 || meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionFinished) != nil {
		return
	}
	a := b.accounts[payer]
	if a == nil {
		record, _ := b.records.Get(payer)
		a = newAccount(payer, record, b.config.Labels, b.earlier.replacedAt)
	}
	// No pod was observed, so this must not say that they were accounted for until now.
	if a.observed.IsZero() {
		a.observe(cmp.Or(b.earlier.lastSeen, b.earlier.replacedAt))
		status.Breakdown = a.breakdown(b.config.Retention)
	}
}

// suspend stops running pods from accruing in a record that this process has no account for: accounting is off, or
// none of the pods is left.
func (e *earlier) suspend(breakdown *v1alpha1.UsageBreakdown) {
	if Accrues(breakdown) {
		breakdown.SuspendedAt = new(second(slices.MaxFunc([]time.Time{e.lastSeen, breakdown.ObservedAt.Time}, time.Time.Compare)))
	}
}
