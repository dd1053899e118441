package usage

import (
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// tasksListed is how many of a run's tasks get figures of their own.
const tasksListed = 100

// Config holds the settings of the accounts.
type Config struct {
	Enabled bool
	Prices  Prices
	// Retention is how long a finished record stays.
	Retention time.Duration
}

// Records holds what is stored. Its lock, if it has one, is a leaf.
type Records interface {
	// Get returns a subject's record, or nil.
	Get(subject.ID) *v1alpha1.RunRecord
	// Namesakes lists the records of the others that have had a subject's kind and name.
	Namesakes(subject.ID) []*v1alpha1.RunRecord
}

// Charge says where a pod's usage goes. It has no Payer while that is unknown.
type Charge struct {
	Payer subject.ID
	Task  string
	// Guessed is true when the payer's object is gone, so that the pod may have been charged to another before.
	Guessed bool
}

// Book charges each pod once, when it ends. It is a state machine, and not safe for concurrent use.
type Book struct {
	config   Config
	records  Records
	accounts map[subject.ID]*account
	pods     map[types.UID]*entry
	changes  []subject.Change
}

type account struct {
	total   v1alpha1.Accounts
	tasks   []v1alpha1.TaskAccounts
	counted tally.Tally
	pods    int
	// published is the usage that is known to be stored.
	published *v1alpha1.Usage
}

func (a *account) unstored() bool { return pods(a.total.Usage) != pods(a.published) }

func pods(usage *v1alpha1.Usage) int64 {
	if usage == nil {
		return 0
	}
	return usage.Pods
}

type entry struct {
	Charge
	seenUnfinished bool
}

// NewBook returns a Book that takes up each payer's figures from its record.
func NewBook(config Config, records Records) *Book {
	return &Book{config: config, records: records, accounts: map[subject.ID]*account{}, pods: map[types.UID]*entry{}}
}

// Drain returns the changes since the last call.
func (b *Book) Drain() []subject.Change {
	changes := b.changes
	b.changes = nil
	return changes
}

// Size counts the entries that the Book holds. It returns to zero when every pod is gone and its charge stored.
func (b *Book) Size() int { return len(b.accounts) + len(b.pods) }

// SetPod takes a version of a pod. It stays with the first payer that it is given once it is bound.
func (b *Book) SetPod(pod *v1.Pod, charge Charge, now time.Time) {
	if !b.config.Enabled || pod.Spec.NodeName == "" {
		return
	}
	e := b.pods[pod.UID]
	if e == nil {
		// A pod older than the retention time was in a record that has been removed since.
		if charge.Payer.Subject.Kind == "" || podstate.Finished(pod) && b.records.Get(charge.Payer) == nil && (charge.Guessed || now.Sub(podstate.EndedAt(pod)) >= b.config.Retention) {
			return
		}
		e = &entry{Charge: charge}
		b.pods[pod.UID] = e
		b.account(e.Payer).pods++
	}
	if !podstate.Finished(pod) {
		e.seenUnfinished = true
		return
	}
	end := podstate.EndedAt(pod)
	if e.seenUnfinished && !podstate.HasEndTime(pod) {
		end = now
	}
	b.charge(pod, e, end)
}

// DeletePod charges a pod that had not finished until now, or until its grace period ended if that is earlier.
func (b *Book) DeletePod(pod *v1.Pod, now time.Time) {
	e := b.pods[pod.UID]
	if e == nil {
		return
	}
	end := now
	if podstate.HasEndTime(pod) {
		end = podstate.EndedAt(pod)
	} else if pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0 {
		end = alarm.Earliest(now, pod.DeletionTimestamp.Time)
	}
	b.charge(pod, e, end)
	a := b.accounts[e.Payer]
	a.counted.Forget(pod.UID)
	delete(b.pods, pod.UID)
	a.pods--
	if a.unstored() {
		b.changes = append(b.changes, subject.Change{ID: e.Payer, Durable: true})
	} else if a.pods == 0 {
		delete(b.accounts, e.Payer)
	}
}

func (b *Book) account(payer subject.ID) *account {
	if b.accounts[payer] == nil {
		a := &account{}
		if record := b.records.Get(payer); record != nil {
			status := record.Status.DeepCopy()
			a.total, a.tasks, a.counted, a.published = status.Accounts, status.Tasks, tally.Restore(status.Counted), record.Status.Usage
		}
		b.accounts[payer] = a
	}
	return b.accounts[payer]
}

func (b *Book) charge(pod *v1.Pod, e *entry, end time.Time) {
	a := b.accounts[e.Payer]
	if !a.counted.Add(pod.UID, podstate.EndedAt(pod), e.seenUnfinished) || !e.seenUnfinished && b.chargedToNamesake(pod, e.Payer) {
		return
	}
	figures := v1alpha1.Accounts{ResourcesDuration: ResourcesDuration(pod, end), Usage: Requested(pod, end, b.config.Prices)}
	Add(&a.total, figures)
	if e.Task != "" {
		Add(a.task(e.Task), figures)
	}
	b.changes = append(b.changes, subject.Change{ID: e.Payer, Durable: pod.DeletionTimestamp != nil})
}

// chargedToNamesake reports whether an earlier process charged a pod to another payer of the same name. When a
// PodGroup is replaced, times cannot always tell under which one a pod was bound.
func (b *Book) chargedToNamesake(pod *v1.Pod, payer subject.ID) bool {
	return slices.ContainsFunc(b.records.Namesakes(payer), func(record *v1alpha1.RunRecord) bool {
		counted := tally.Restore(record.Status.Counted)
		return !counted.Add(pod.UID, podstate.EndedAt(pod), false)
	})
}

func (a *account) task(name string) *v1alpha1.Accounts {
	const longest = 253
	name = strings.ToValidUTF8(name[:min(len(name), longest)], "")
	i := slices.IndexFunc(a.tasks, func(task v1alpha1.TaskAccounts) bool { return task.Name == name })
	if i < 0 && len(a.tasks) >= tasksListed && name != v1alpha1.OtherTasks {
		return a.task(v1alpha1.OtherTasks)
	}
	if i < 0 {
		i, a.tasks = len(a.tasks), append(a.tasks, v1alpha1.TaskAccounts{Name: name})
	}
	return &a.tasks[i].Accounts
}

// Describe fills in a record's figures, and reports whether it has some that are not stored yet.
func (b *Book) Describe(payer subject.ID, status *v1alpha1.RunRecordStatus) bool {
	a := b.accounts[payer]
	if a == nil {
		return false
	}
	own := (&v1alpha1.RunRecordStatus{Accounts: a.total, Tasks: a.tasks}).DeepCopy()
	status.Accounts, status.Tasks, status.Counted = own.Accounts, own.Tasks, a.counted.Snapshot()
	return a.unstored()
}

// Stored says that a status from Describe is what the record holds now. It returns by how much each resource has
// grown since the last time, so that a counter never gets a pod that a restart will count again.
func (b *Book) Stored(payer subject.ID, status *v1alpha1.RunRecordStatus) map[v1.ResourceName]v1alpha1.ResourceUsage {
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
