package usage

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/tally"
)

// What keeps a record small, whatever its pods.
const (
	// tasksListed is how many of a run's tasks get figures of their own.
	tasksListed = 100
	mostPodSets = 128
	// mostEnded and mostBefore bound the intervals of the pods that have ended, and of those that run.
	mostEnded, mostBefore = 256, 128
	mostDigests           = 8192
	mostLabelBytes        = 24 << 10
	// mostKeys bounds the labels that are taken from a pod, and the dropped ones that are named.
	mostKeys = 64
)

// account is what one record is to hold.
type account struct {
	// billedBy holds the keys of the labels that are dropped last.
	billedBy sets.Set[string]
	plain    bool
	total    v1alpha1.Accounts
	tasks    []v1alpha1.TaskAccounts
	listed   sets.Set[string]
	counted  tally.Tally
	pods     int
	// ended has the pods that are in the total, and added counts those since it was last compacted.
	ended   podSets
	added   int
	running map[types.UID]*runningPod
	dropped []string
	// observed is when something last changed, and lastDurable when a change was last called durable.
	observed, lastDurable time.Time
	// published is the usage that is known to be stored.
	published *v1alpha1.Usage
}

// newAccount takes up the ended pods of a record, which may be nil. The running ones are to be seen again.
func newAccount(payer subject.ID, record *v1alpha1.RunRecord, billedBy sets.Set[string], now time.Time) *account {
	a := &account{billedBy: billedBy, plain: payer.Subject.Kind == v1alpha1.KindPods, listed: sets.New[string](), ended: podSets{}, running: map[types.UID]*runningPod{}}
	if record == nil {
		return a
	}
	status := record.Status.DeepCopy()
	a.total, a.tasks, a.counted, a.published = status.Accounts, status.Tasks, tally.Restore(status.Counted), record.Status.Usage
	if stored := status.Breakdown; stored != nil {
		a.dropped, a.observed = stored.DroppedLabels, stored.ObservedAt.Time
	}
	for _, set := range podSetsOf(record, now) {
		a.listedTask(set.Task)
		if set.Running = nil; len(set.Ended) > 0 {
			a.ended.add(set)
		}
	}
	return a
}

func (a *account) unstored() bool { return pods(a.total.Usage) != pods(a.published) }

func pods(usage *v1alpha1.Usage) int64 {
	if usage == nil {
		return 0
	}
	return usage.Pods
}

func (a *account) observe(now time.Time) { a.observed = now.Truncate(time.Second) }

// allowDurable reports whether a deletion is to be stored at once. Plain pods share a record, and in a stream of them only
// one a second is.
func (a *account) allowDurable(now time.Time) bool {
	if a.plain && now.Sub(a.lastDurable) < time.Second {
		return false
	}
	a.lastDurable = now
	return true
}

// listedTask is the name under which a task's figures go.
func (a *account) listedTask(name string) string {
	const longest = 253
	name = strings.ToValidUTF8(name[:min(len(name), longest)], "")
	switch {
	case name == "" || name == v1alpha1.OtherTasks || a.listed.Has(name):
	case len(a.listed) < tasksListed:
		a.listed.Insert(name)
	default:
		return v1alpha1.OtherTasks
	}
	return name
}

// add charges pods that have ended.
func (a *account) add(set v1alpha1.UsagePodSet, now time.Time) {
	for _, i := range set.Ended {
		figures := accountsOf(i.UsageFigures)
		Add(&a.total, figures)
		if set.Task != "" {
			Add(a.task(set.Task), figures)
		}
	}
	a.observe(now)
	a.ended.add(set)
	if a.added++; a.added > mostEnded {
		a.compact()
	}
}

func (a *account) task(name string) *v1alpha1.Accounts {
	i := slices.IndexFunc(a.tasks, func(task v1alpha1.TaskAccounts) bool { return task.Name == name })
	if i < 0 {
		i, a.tasks = len(a.tasks), append(a.tasks, v1alpha1.TaskAccounts{Name: name})
	}
	return &a.tasks[i].Accounts
}

// compact gives up labels, and then precision in time, until the account fits a record. It returns the running pods by
// the key of their pod set.
func (a *account) compact() map[setKey][]*runningPod {
	a.added = 0
	running := a.runningByKey()
	for a.dropLabel(running) {
		running = a.runningByKey()
	}
	var lists []*[]interval
	for _, set := range a.ended.sorted() {
		lists = append(lists, &set.Ended)
	}
	coarsen(lists, mostEnded)
	return running
}

// breakdown depends only on the account, so that a record is not written again while nothing happens.
func (a *account) breakdown(retention time.Duration) *v1alpha1.UsageBreakdown {
	running, all := a.compact(), podSets{}
	for _, set := range a.ended {
		all.add(*set)
	}
	for _, pods := range running {
		all.add(v1alpha1.UsagePodSet{Task: pods[0].task, Labels: pods[0].labels}).Running = summarize(pods)
	}
	out := &v1alpha1.UsageBreakdown{ObservedAt: metav1.NewTime(a.observed), RetentionSeconds: int64(retention / time.Second), DroppedLabels: slices.Clone(a.dropped)}
	var lists []*[]interval
	digests := 0
	for _, set := range all.sorted() {
		if r := set.Running; r != nil {
			if lists = append(lists, &r.Before); digests+int(CountOf(r)) > mostDigests {
				r.Digests = ""
			} else {
				digests += int(CountOf(r))
			}
		}
		out.PodSets = append(out.PodSets, *set)
	}
	out.Running = HasRunning(out)
	coarsen(lists, mostBefore)
	hoistLabels(out)
	return out
}
