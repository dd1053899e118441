package cli

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

type queueEntry struct {
	Namespace string      `json:"namespace"`
	Kind      string      `json:"kind"`
	Name      string      `json:"name"`
	Priority  int32       `json:"priority"`
	Promotion int64       `json:"promotion,omitempty"`
	Timestamp time.Time   `json:"queueTimestamp"`
	Since     metav1.Time `json:"since"`
	Reason    string      `json:"reason"`
	Message   string      `json:"message"`
	// Position counts from 1 among all that waits, and LinePosition among the runs that wait for the same run slots.
	Position     int `json:"position"`
	LinePosition int `json:"linePosition,omitempty"`
	// Attempts counts those that were rolled back or evicted.
	Attempts  int32      `json:"attempts"`
	NextRetry *time.Time `json:"nextRetry,omitempty"`
	// EstimatedStart is when the gang will fit the room that is held for it.
	EstimatedStart *metav1.Time `json:"estimatedStartTime,omitempty"`
	Record         string       `json:"record,omitempty"`
	Quota          standing     `json:"quota,omitempty"`

	share   plan.Share
	arrival int64
	uid     types.UID
	// overdue is true while room is held for it because it has waited long.
	overdue bool
}

// compare puts a gang before a plain pod of its second, as the scheduler does.
func (a queueEntry) compare(b queueEntry) int {
	rank := func(entry queueEntry) plan.Order {
		return plan.Order{Share: entry.share, Priority: entry.Priority, Promotion: entry.Promotion}
	}
	return cmp.Or(rank(a).Compare(rank(b)), a.Timestamp.Compare(b.Timestamp),
		cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (a queueEntry) key() namespaced { return namespaced{a.Namespace, name{a.Kind, a.Name}} }

func queueCommand(e *env) *cobra.Command {
	return listing(e, &cobra.Command{Use: "queue", Short: "List the gangs, runs and pods that wait, in order"}, func() ([]queueEntry, error) {
		entries, _, err := e.wholeQueue(e.namespace)
		return slices.DeleteFunc(entries, func(entry queueEntry) bool { return !e.all && entry.Namespace != e.namespace }), err
	}, e.printQueue)
}

// wholeQueue has all namespaces that the user may see, or else the given one, and the teams that it is ranked by.
func (e *env) wholeQueue(namespace string) ([]queueEntry, teams, error) {
	records, recordsErr := visible(e, namespace, e.unfinished)
	pods, podsErr := visible(e, namespace, e.unbound)
	if err := cmp.Or(recordsErr, podsErr); err != nil {
		return nil, teams{}, err
	}
	inLine, linesErr := e.linePositions(namespace, records)
	t, teamsErr := e.rankedTeams(namespace)
	return e.queueOf(records, pods, inLine, t), t, cmp.Or(linesErr, teamsErr)
}

func (e *env) queueOf(records []*v1alpha1.RunRecord, pods []*v1.Pod, inLine map[types.UID]int, t teams) []queueEntry {
	entries, listed, recorded := []queueEntry{}, sets.New[namespaced](), map[namespaced]*v1alpha1.RunRecord{}
	add := func(entry queueEntry) {
		entry.LinePosition = inLine[entry.uid]
		entries = append(entries, entry)
		listed.Insert(entry.key())
	}
	// The record of a run has a priority only while it waits for slots.
	priorities := map[namespaced][]int32{}
	for _, pod := range pods {
		run, _ := runOf(pod)
		priorities[namespaced{pod.Namespace, run}] = append(priorities[namespaced{pod.Namespace, run}], corehelpers.PodPriority(pod))
	}
	for _, record := range records {
		entry := entryOf(record, e.now)
		if recorded[entry.key()] = record; len(priorities[entry.key()]) > 0 {
			entry.Priority = slices.Max(priorities[entry.key()])
		}
		if waits(record) {
			add(entry)
		}
	}
	for _, pod := range pods {
		owners, told := namesOf(pod), podstate.Told(pod)
		record := recorded[namespaced{pod.Namespace, owners[0]}]
		ours := slices.Contains(e.profiles, pod.Spec.SchedulerName) || record != nil || told.Reason == v1alpha1.ReasonConcurrencyLimited || told.Reason == v1alpha1.ReasonPodGroupNotFound
		if ours && !slices.ContainsFunc(owners, func(owner name) bool { return listed.Has(namespaced{pod.Namespace, owner}) }) {
			add(entryOfPod(pod, record, e.now))
		}
	}
	t.rank(entries, pods, recorded)
	slices.SortFunc(entries, queueEntry.compare)
	for i := range entries {
		entries[i].Position = i + 1
	}
	return entries
}

// rank sets each entry against its quota: a gang with its quorum, and a run with the first of its pods that wait.
func (t teams) rank(entries []queueEntry, unbound []*v1.Pod, records map[namespaced]*v1alpha1.RunRecord) {
	if len(t.byNamespace) == 0 {
		return
	}
	byOwner := map[namespaced][]*v1.Pod{}
	for _, pod := range slices.Concat(unbound, t.bound) {
		for _, owner := range namesOf(pod) {
			byOwner[namespaced{pod.Namespace, owner}] = append(byOwner[namespaced{pod.Namespace, owner}], pod)
		}
	}
	for i, entry := range entries {
		// What a gang will need is not known before it has its members.
		waiting := matching(byOwner[entry.key()], podstate.Waiting)
		if len(waiting) == 0 || slices.Contains([]string{v1alpha1.ReasonWaitingForMembers, v1alpha1.ReasonPodGroupNotFound, v1alpha1.ReasonInvalidPodGroup}, entry.Reason) {
			continue
		}
		gang := namespaced{entry.Namespace, gangOf(waiting[0])}
		quorum, _ := requestOf(waiting[0], byOwner[gang], records[gang]).SmallestQuorum()
		d := t.quotaRequestOf(quorum)
		if entries[i].share, entries[i].Quota = d.Share, d.standing; entry.Reason == v1alpha1.ReasonQuotaExceeded {
			entries[i].share.WithinMin, entries[i].Quota = false, quotaHeld
		}
	}
}

// waits is false for a run that a policy has cancelled, and for one that is paused while it runs. A pod of theirs that
// waits lists them all the same.
func waits(record *v1alpha1.RunRecord) bool {
	run := ptr.Deref(record.Status.Run, v1alpha1.RunStatus{})
	return record.Status.Reason != "" && record.Status.Reason != v1alpha1.ReasonSuspended && run.Cancellation == nil && (record.IsActive() || !run.Began)
}

// entryOfPod is for a pod that no record speaks for. record is its gang's or run's, or nil.
func entryOfPod(pod *v1.Pod, record *v1alpha1.RunRecord, now time.Time) queueEntry {
	owner := namesOf(pod)[0]
	entry := queueEntry{Namespace: pod.Namespace, Kind: owner.Kind, Name: owner.Name, Timestamp: pod.CreationTimestamp.Time}
	if record != nil {
		entry = entryOf(record, now)
	}
	if gangOf(pod).Name == "" {
		entry.Timestamp, entry.arrival = pod.CreationTimestamp.Time, math.MaxInt64
	}
	told := cmp.Or(podstate.Told(pod), reason.Waitf(v1alpha1.ReasonQueued, "the scheduler has said nothing yet"))
	entry.Priority, entry.Since, entry.Reason, entry.Message = corehelpers.PodPriority(pod), pod.CreationTimestamp, told.Reason, told.Message
	return entry
}

func entryOf(record *v1alpha1.RunRecord, now time.Time) queueEntry {
	status := record.Status
	entry := queueEntry{
		Namespace: record.Namespace, Kind: record.Spec.Subject.Kind, Name: record.Spec.Subject.Name, Record: record.Name,
		Priority: status.Priority, Promotion: record.Spec.Promotion, Since: record.CreationTimestamp, Reason: status.Reason, Message: status.Message,
		LinePosition: int(status.QueuePosition), EstimatedStart: status.EstimatedStartTime, uid: record.UID,
	}
	if status.QueueTimestamp != nil {
		entry.Timestamp = status.QueueTimestamp.Time
		if entry.Timestamp.Before(entry.Since.Time) {
			entry.Since.Time = entry.Timestamp
		}
	}
	count := func(attempts int32, retry *metav1.MicroTime) {
		entry.Attempts += attempts
		if retry != nil && retry.After(now) {
			entry.NextRetry = &retry.Time
		}
	}
	if status.Gang != nil {
		count(status.Gang.FailedAttempts, status.Gang.RetryAt)
		entry.overdue = status.Gang.ReservedUntil != nil && status.Gang.ReservedUntil.After(now)
	}
	if status.RequeueState != nil {
		count(status.RequeueState.Count, status.RequeueState.RequeueAt)
	}
	if status.Run != nil {
		entry.arrival = status.Run.Arrival
	}
	return entry
}

func (e *env) printQueue(entries []queueEntry) error {
	var rows [][]string
	inLine, estimated, quotas := false, false, false
	for _, entry := range entries {
		retry, line := "", ""
		if entry.LinePosition > 0 {
			line, inLine = fmt.Sprint(entry.LinePosition), true
		}
		if entry.NextRetry != nil {
			retry = "in " + span(entry.NextRetry.Sub(e.now))
		}
		estimated, quotas = estimated || entry.EstimatedStart != nil, quotas || entry.Quota != ""
		rows = append(rows, []string{
			entry.Namespace, entry.Kind, entry.Name, fmt.Sprint(entry.Priority), string(entry.Quota), entry.Reason, span(e.now.Sub(entry.Since.Time)),
			fmt.Sprint(entry.Attempts), retry, e.position(entry.Position), line, e.startsIn(entry.EstimatedStart), entry.Record, entry.Message,
		})
	}
	return e.table([]string{"NAMESPACE", "KIND", "NAME", "PRIORITY", "QUOTA", "REASON", "AGE", "ATTEMPTS", "NEXT RETRY", "POSITION", "IN LINE", "ESTIMATED START", "RECORD", "MESSAGE"}, rows,
		map[string]bool{"NAMESPACE": !e.all, "QUOTA": !quotas, "IN LINE": !inLine, "ESTIMATED START": !estimated, "RECORD": e.format != "wide", "PRIORITY": e.format != "wide"}, "Nothing waits "+e.scope()+".")
}

// position has a plus if work that the user may not see could be ahead.
func (e *env) position(n int) string { return fmt.Sprint(n, map[bool]string{true: "+"}[e.partial]) }

// startsIn is empty without an estimate.
func (e *env) startsIn(at *metav1.Time) string {
	if at == nil {
		return ""
	}
	return "in " + span(at.Sub(e.now))
}
