// Package records writes the RunRecords.
package records

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/client"
	"github.com/muster-scheduler/muster/pkg/internal/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/desk"
)

// Ref identifies a record by its subject.
type Ref struct {
	Namespace string
	Subject   v1alpha1.Subject
}

func refOf(record *v1alpha1.RunRecord) Ref {
	return Ref{Namespace: record.Namespace, Subject: record.Spec.Subject}
}

// Writer keeps each record equal to what the desk says of its subject.
type Writer struct {
	client *client.Client
	desk   *desk.Desk
	// What must last has a queue of its own, so that it never waits behind descriptions.
	durable, descriptive *loop.Loop[Ref]
	// busy holds the records that are being written.
	busy sync.Map

	mu sync.Mutex
	// latest is the newest version of each record, from the watch or from a write.
	latest map[Ref]*v1alpha1.RunRecord
}

// NewWriter returns a Writer that has read nothing yet.
func NewWriter(c *client.Client, d *desk.Desk) *Writer {
	w := &Writer{client: c, desk: d, latest: map[Ref]*v1alpha1.RunRecord{}}
	w.durable, w.descriptive = loop.New("records", w.sync), loop.New("records", w.sync)
	return w
}

// Load reads the stored records, and follows them until ctx ends.
func (w *Writer) Load(ctx context.Context) error {
	informer := client.NewInformer(w.client.RunRecords(metav1.NamespaceAll), &v1alpha1.RunRecord{})
	return client.Run(ctx, informer, func(record *v1alpha1.RunRecord) {
		if w.remember(record) {
			w.Changed(refOf(record), false)
		}
	}, func(record *v1alpha1.RunRecord) {
		w.forget(record)
		w.Changed(refOf(record), false)
	})
}

// Start begins to write. The desk's state must be complete by then.
func (w *Writer) Start(ctx context.Context) {
	w.durable.Start(ctx, 4)
	w.descriptive.Start(ctx, 2)
}

// Changed has a record brought up to date: at once if the change must last, else together with those that follow.
func (w *Writer) Changed(ref Ref, durable bool) {
	if durable {
		w.durable.Add(ref)
	} else {
		w.descriptive.AddAfter(ref, loop.Coalesce)
	}
}

// Get returns a subject's record, or nil. The caller must not change it.
func (w *Writer) Get(namespace string, subject v1alpha1.Subject) *v1alpha1.RunRecord {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest[Ref{Namespace: namespace, Subject: subject}]
}

// All lists the records. The caller must not change them.
func (w *Writer) All() []*v1alpha1.RunRecord {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.latest))
}

// remember reports whether the record is news. A copy that a user made under another name is not ours.
func (w *Writer) remember(record *v1alpha1.RunRecord) bool {
	if record.Name != Name(record.Spec.Subject) {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if known := w.latest[refOf(record)]; known != nil {
		if order, err := resourceversion.CompareResourceVersion(record.ResourceVersion, known.ResourceVersion); err == nil && order <= 0 {
			return false
		}
	}
	w.latest[refOf(record)] = record
	return true
}

func (w *Writer) forget(record *v1alpha1.RunRecord) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if known := w.latest[refOf(record)]; known != nil && known.UID == record.UID {
		delete(w.latest, refOf(record))
	}
}

// sync handles one record at a time across both queues, so an older view never replaces a newer.
func (w *Writer) sync(ctx context.Context, ref Ref) error {
	if !w.claim(ref) {
		return loop.ErrBusy
	}
	defer w.unclaim(ref)
	record := w.Get(ref.Namespace, ref.Subject)
	var status v1alpha1.RunRecordStatus
	if record != nil {
		record.Status.DeepCopyInto(&status)
	}
	var wanted bool
	w.desk.Read(func(s *desk.State, now time.Time) { wanted = s.Describe(ref.Namespace, ref.Subject, &status, now) })

	if err := w.write(ctx, ref, record, wanted, &status); err != nil {
		return err
	}
	w.desk.Do(func(s *desk.State, now time.Time) { s.Stored(ref.Namespace, ref.Subject, &status, now) })
	return nil
}

func (w *Writer) claim(ref Ref) bool {
	_, busy := w.busy.LoadOrStore(ref, nil)
	return !busy
}

func (w *Writer) unclaim(ref Ref) { w.busy.Delete(ref) }

func (w *Writer) write(ctx context.Context, ref Ref, record *v1alpha1.RunRecord, wanted bool, status *v1alpha1.RunRecordStatus) (err error) {
	if record == nil && wanted {
		record, err = w.create(ctx, ref)
	}
	if record == nil || equality.Semantic.DeepEqual(&record.Status, status) {
		return err
	}
	update := *record
	update.Status = *status
	written, err := w.client.RunRecords(ref.Namespace).UpdateStatus(ctx, &update, metav1.UpdateOptions{})
	if err == nil {
		w.remember(written)
	} else if apierrors.IsNotFound(err) {
		w.forget(record)
	}
	return err
}

// create returns no record and no error if the namespace is going away.
func (w *Writer) create(ctx context.Context, ref Ref) (*v1alpha1.RunRecord, error) {
	record, err := w.client.RunRecords(ref.Namespace).Create(ctx, newRecord(ref), metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause):
		return nil, nil
	case err != nil:
		return nil, err
	}
	w.remember(record)
	return record, nil
}
