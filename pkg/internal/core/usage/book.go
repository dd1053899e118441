package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// Config holds the settings of the accounts.
type Config struct {
	Enabled bool
	Prices  Prices
	// Labels holds the keys that are dropped last.
	Labels sets.Set[string]
	// Retention is how long a finished record stays.
	Retention time.Duration
}

// Records holds what is stored. Its lock, if it has one, is a leaf.
type Records interface {
	// Get returns a subject's record, or nil. known is false if it may have a finished one that is not in memory. A
	// Change has that read.
	Get(subject.ID) (record *v1alpha1.RunRecord, known bool)
	// Namesakes lists the records in memory of the others that have had a subject's kind and name.
	Namesakes(subject.ID) []*v1alpha1.RunRecord
}

// Charge says where a pod's usage goes. It has no Payer while that is unknown.
type Charge struct {
	Payer subject.ID
	Task  string
	// Guessed is true when the payer's object is gone, so that the pod may have been charged to another before.
	Guessed bool
}

// Book notes each pod when it is bound, and charges it once, when it ends. It is a state machine, and not safe for
// concurrent use.
type Book struct {
	config   Config
	records  Records
	accounts map[subject.ID]*account
	pods     map[types.UID]*entry
	pending  pendingPods
	earlier  earlier
	changes  []subject.Change
}

type entry struct {
	Charge
	seenUnfinished bool
	// storedAsRunning is true if an earlier process did that, and so has not charged the pod.
	storedAsRunning bool
}

// NewBook returns a Book that takes up each payer's figures from its record.
func NewBook(config Config, records Records) *Book {
	return &Book{config: config, records: records, accounts: map[subject.ID]*account{}, pods: map[types.UID]*entry{}, pending: newPendingPods()}
}

// Drain returns the changes since the last call.
func (b *Book) Drain() []subject.Change {
	changes := b.changes
	b.changes = nil
	return changes
}

// Size counts the entries that the Book holds. It returns to zero when every pod is gone and its charge stored.
func (b *Book) Size() int { return len(b.accounts) + len(b.pods) + len(b.pending.all) }

// SetPod takes a version of a pod. It stays with the first payer that it is given once it is bound, by any process.
func (b *Book) SetPod(pod *v1.Pod, charge Charge, now time.Time) {
	if !b.config.Enabled || pod.Spec.NodeName == "" {
		return
	}
	if e := b.pods[pod.UID]; e != nil {
		b.update(pod, e, false, now, now)
	} else {
		b.try(b.pending.set(pod, charge, !b.earlier.open(), now), now)
	}
}

// update takes a version of a pod that was first seen at some time.
func (b *Book) update(pod *v1.Pod, e *entry, isNew bool, seen, now time.Time) {
	if !podstate.Finished(pod) {
		e.seenUnfinished = true
		a := b.accounts[e.Payer]
		if a.setRunning(pod, e.Task, b.config.Prices) {
			b.changes = append(b.changes, subject.Change{ID: e.Payer})
			// A restart leaves a record as it is, if its pods are.
			if !isNew || !e.storedAsRunning {
				a.observe(now)
			}
		}
		return
	}
	end := podstate.EndedAt(pod)
	if e.seenUnfinished && !podstate.HasEndTime(pod) {
		end = seen
	}
	b.charge(pod, e, end, now)
}

func (b *Book) outlived(pod *v1.Pod, now time.Time) bool {
	return now.Sub(podstate.EndedAt(pod)) >= b.config.Retention
}

// DeletePod charges a pod that had not finished until now, or until its grace period ended if that is earlier.
func (b *Book) DeletePod(pod *v1.Pod, now time.Time) {
	if e := b.pods[pod.UID]; e != nil {
		b.remove(pod, e, now, now)
	} else if b.pending.all[pod.UID] != nil {
		p := b.pending.set(pod, Charge{Payer: PlainPayer(pod)}, false, now)
		p.deleted = now
		b.try(p, now)
	}
}

func (b *Book) remove(pod *v1.Pod, e *entry, deleted, now time.Time) {
	end := deleted
	if podstate.HasEndTime(pod) {
		end = podstate.EndedAt(pod)
	} else if pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0 {
		end = alarm.Earliest(deleted, pod.DeletionTimestamp.Time)
	}
	b.charge(pod, e, end, now)
	a := b.accounts[e.Payer]
	a.counted.Forget(pod.UID)
	delete(b.pods, pod.UID)
	a.pods--
	if a.unstored() {
		b.changes = append(b.changes, subject.Change{ID: e.Payer, Durable: a.allowDurable(now)})
	} else if a.pods == 0 {
		delete(b.accounts, e.Payer)
	}
}

func (b *Book) account(payer subject.ID, record *v1alpha1.RunRecord, now time.Time) *account {
	if b.accounts[payer] == nil {
		b.accounts[payer] = newAccount(payer, record, b.config.Labels, now)
	}
	return b.accounts[payer]
}

func (b *Book) charge(pod *v1.Pod, e *entry, end, now time.Time) {
	a, uncharged := b.accounts[e.Payer], e.seenUnfinished || e.storedAsRunning
	// What looks like a plain pod may be a member of a gang whose record has expired.
	if !a.counted.Add(pod.UID, podstate.EndedAt(pod), uncharged) || !uncharged && a.plain && b.outlived(pod, now) {
		return
	}
	figures := v1alpha1.Accounts{ResourcesDuration: ResourcesDuration(pod, end), Usage: Requested(pod, end, b.config.Prices)}
	delete(a.running, pod.UID)
	a.add(v1alpha1.UsagePodSet{Task: e.Task, Labels: a.labelsOf(pod), Ended: []interval{intervalOf(podstate.BoundAt(pod), end, figures)}}, now)
	b.changes = append(b.changes, subject.Change{ID: e.Payer, Durable: pod.DeletionTimestamp != nil && a.allowDurable(now)})
}

// payerOfFinished is the payer whose record has counted a pod without room to list it, or else the given one. That
// payer's account needs the pod, or its next write would no longer cover it. When a PodGroup is replaced, times cannot
// always tell under which one a pod was bound, and when it is gone its members look like plain pods.
func (b *Book) payerOfFinished(pod *v1.Pod, given subject.ID) (payer subject.ID, counted bool) {
	named := given
	if given.Subject.Kind == v1alpha1.KindPods {
		named = gangNamedBy(pod)
	}
	lacks := func(record *v1alpha1.RunRecord) bool {
		counted := tally.Restore(record.Status.Counted)
		return counted.Add(pod.UID, podstate.EndedAt(pod), false)
	}
	others := slices.DeleteFunc(b.records.Namesakes(named), lacks)
	own, _ := b.records.Get(given)
	if counted = own != nil && !lacks(own); counted || len(others) == 0 {
		return given, counted
	}
	return subject.Of(slices.MinFunc(others, func(x, y *v1alpha1.RunRecord) int {
		return cmp.Or(cmp.Compare(x.Status.Counted.Through, y.Status.Counted.Through), cmp.Compare(x.Spec.Subject.UID, y.Spec.Subject.UID))
	})), true
}

// Describe fills in a record's figures, and reports whether it needs to exist for them.
func (b *Book) Describe(payer subject.ID, status *v1alpha1.RunRecordStatus) bool {
	b.freezeTotals(payer, status)
	a := b.accounts[payer]
	if a == nil {
		b.earlier.suspend(status.Breakdown)
		return false
	}
	own := (&v1alpha1.RunRecordStatus{Accounts: a.total, Tasks: a.tasks}).DeepCopy()
	status.Accounts, status.Tasks, status.Counted = own.Accounts, own.Tasks, a.counted.Snapshot()
	// A record that an older release has finished stays as it is.
	if !a.observed.IsZero() {
		status.Breakdown = a.breakdown(b.config.Retention)
		status.Breakdown.ObservedAt.Time = b.earlier.observedAt(payer, a.observed)
	}
	return a.unstored() || len(a.running) > 0
}

// Stored says that a status from Describe is what the record holds now. It returns by how much each resource has
// grown since the last time, so that a counter never gets a pod that a restart will count again.
func (b *Book) Stored(payer subject.ID, status *v1alpha1.RunRecordStatus) map[v1.ResourceName]v1alpha1.ResourceUsage {
	b.changes = append(b.changes, b.earlier.stored(payer)...)
	a := b.accounts[payer]
	if a == nil || status.Usage == nil {
		return nil
	}
	growth := maps.Clone(status.Usage.Resources)
	for name, now := range growth {
		if a.published != nil {
			before := a.published.Resources[name]
			growth[name] = v1alpha1.ResourceUsage{Unit: now.Unit, Amount: max(0, now.Amount-before.Amount), Cost: max(0, now.Cost-before.Cost)}
		}
	}
	a.published = status.Usage
	if a.pods == 0 && !a.unstored() {
		delete(b.accounts, payer)
	}
	return growth
}
