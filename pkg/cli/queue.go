package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

type queueEntry struct {
	Namespace string      `json:"namespace"`
	Kind      string      `json:"kind"`
	Name      string      `json:"name"`
	Priority  int32       `json:"priority"`
	Timestamp time.Time   `json:"queueTimestamp"`
	Since     metav1.Time `json:"since"`
	Reason    string      `json:"reason"`
	Message   string      `json:"message"`
	// Position counts from 1 among the runs that wait for the same run slots.
	Position int `json:"position,omitempty"`
	// Attempts counts those that were rolled back or evicted.
	Attempts  int32      `json:"attempts"`
	NextRetry *time.Time `json:"nextRetry,omitempty"`
	// EstimatedStart is when the gang will fit the room that is held for it.
	EstimatedStart *metav1.Time `json:"estimatedStartTime,omitempty"`
	Record         string       `json:"record,omitempty"`

	arrival int64
	uid     types.UID
}

func (a queueEntry) compare(b queueEntry) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.Timestamp.Compare(b.Timestamp), cmp.Compare(a.arrival, b.arrival),
		cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func queueCommand(e *env) *cobra.Command {
	var watch bool
	cmd := e.command(&cobra.Command{Use: "queue", Short: "List the gangs and runs that wait, in order"}, func([]string) error {
		entries, err := e.queue()
		if err == nil {
			err = e.printQueue(entries)
		}
		if err == nil && watch {
			err = e.watchQueue(entries)
		}
		return err
	})
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Print the queue again whenever it changes")
	return cmd
}

func (e *env) queue() ([]queueEntry, error) {
	records, err := e.records(e.namespace)
	if err != nil {
		return nil, err
	}
	positions, err := e.positions(records)
	if err != nil {
		return nil, err
	}
	entries := []queueEntry{}
	for _, record := range records {
		if record.Status.Reason != "" && record.Status.Reason != v1alpha1.ReasonSuspended && record.Status.Phase != v1alpha1.PhaseFinished {
			entry := entryOf(record, e.now)
			entry.Position = positions[record.UID]
			entries = append(entries, entry)
		}
	}
	// A gang with no PodGroup has no record either.
	unbound, err := e.Kube.CoreV1().Pods(e.namespace).List(e.ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(unbound.Items, func(a, b v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	listed := sets.New[string]()
	for _, pod := range unbound.Items {
		gang, told := gangOf(&pod), podstate.Told(&pod)
		if key := pod.Namespace + "/" + gang.String(); told.Reason == v1alpha1.ReasonPodGroupNotFound && !listed.Has(key) {
			listed.Insert(key)
			entries = append(entries, queueEntry{
				Namespace: pod.Namespace, Kind: gang.Kind, Name: gang.Name, Priority: corehelpers.PodPriority(&pod),
				Timestamp: pod.CreationTimestamp.Time, Since: pod.CreationTimestamp, Reason: told.Reason, Message: told.Message,
			})
		}
	}
	slices.SortFunc(entries, queueEntry.compare)
	return entries, nil
}

func entryOf(record *v1alpha1.RunRecord, now time.Time) queueEntry {
	status := record.Status
	entry := queueEntry{
		Namespace: record.Namespace, Kind: record.Spec.Subject.Kind, Name: record.Spec.Subject.Name, Record: record.Name,
		Priority: status.Priority, Since: record.CreationTimestamp, Reason: status.Reason, Message: status.Message,
		Position: int(status.QueuePosition), EstimatedStart: status.EstimatedStartTime, uid: record.UID,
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
	if done, err := structured(&e.printer, entries); done {
		return err
	}
	var rows [][]string
	numbered, estimated := false, false
	for _, entry := range entries {
		retry, position := "", ""
		if entry.Position > 0 {
			position, numbered = fmt.Sprint(entry.Position), true
		}
		if entry.NextRetry != nil {
			retry = "in " + span(entry.NextRetry.Sub(e.now))
		}
		estimated = estimated || entry.EstimatedStart != nil
		rows = append(rows, []string{
			entry.Namespace, entry.Kind, entry.Name, fmt.Sprint(entry.Priority), entry.Reason, span(e.now.Sub(entry.Since.Time)),
			fmt.Sprint(entry.Attempts), retry, position, e.startsIn(entry.EstimatedStart), entry.Record, entry.Message,
		})
	}
	return e.table([]string{"NAMESPACE", "KIND", "NAME", "PRIORITY", "REASON", "AGE", "ATTEMPTS", "NEXT RETRY", "POSITION", "ESTIMATED START", "RECORD", "MESSAGE"}, rows,
		map[string]bool{"NAMESPACE": !e.all, "POSITION": !numbered, "ESTIMATED START": !estimated, "RECORD": e.format != "wide", "PRIORITY": e.format != "wide"}, "Nothing waits "+e.scope()+".")
}

// startsIn is empty without an estimate.
func (e *env) startsIn(at *metav1.Time) string {
	if at == nil {
		return ""
	}
	return "in " + span(at.Sub(e.now))
}

// watchQueue prints the queue whenever a record's change has changed it, until it is interrupted.
func (e *env) watchQueue(last []queueEntry) error {
	changed := make(chan struct{}, 1)
	note := func(*v1alpha1.RunRecord) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	err := client.Run(e.ctx, client.NewInformer(e.RunRecords(e.namespace), &v1alpha1.RunRecord{}), note, note)
	for err == nil {
		select {
		case <-e.ctx.Done():
			return nil
		case <-changed:
		}
		time.Sleep(time.Second) // so that a burst of changes is one listing
		e.now = time.Now()
		var entries []queueEntry
		if entries, err = e.queue(); err == nil && fmt.Sprint(entries) != fmt.Sprint(last) {
			fmt.Fprintln(e.out, map[string]string{"yaml": "---"}[e.format])
			last, err = entries, e.printQueue(entries)
		}
	}
	if e.ctx.Err() != nil {
		return nil
	}
	return err
}
