// Package records writes the RunRecords, and removes them after their retention time.
//
// Only the records in use are in memory. Those that are unfinished or have running pods are listed before the first binding, and one watch has every
// change from then on. A sweep reads the finished ones in the background, and leaves an index of them. One that is
// needed again is read by its name.
package records

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/live/metrics"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Writer keeps each record equal to what the Admitter says of its subject.
type Writer struct {
	client    *client.Client
	admitter  *admitter.Admitter
	store     *Store
	retention time.Duration
	// What must last has a queue of its own, so that it never waits behind descriptions.
	durable, descriptive *loop.Loop[subject.ID]
	// busy holds the records that are being written.
	busy sync.Map
	// pruned logs that the CRD has no breakdown.
	pruned sync.Once

	sweeps, expiries *loop.Loop[struct{}]
	// sweeping keeps a list and a page of the sweep apart, and guards nextPage.
	sweeping sync.Mutex
	nextPage string
}

// NewWriter returns a Writer that has read nothing yet.
func NewWriter(c *client.Client, a *admitter.Admitter, store *Store, retention time.Duration) *Writer {
	w := &Writer{client: c, admitter: a, store: store, retention: retention}
	w.durable, w.descriptive = loop.New("records", w.sync), loop.New("records", w.sync).After(c.Bindings)
	w.sweeps, w.expiries = loop.New("record sweep", w.sweep), loop.New("record expiry", w.expire)
	return w
}

// Start begins to write. The Admitter's state must be complete by then.
func (w *Writer) Start(ctx context.Context) {
	w.durable.Start(ctx, 4)
	w.descriptive.Start(ctx, 2)
	w.sweeps.Start(ctx, 1)
	w.expiries.Start(ctx, 1)
}

// Changed has a record brought up to date: at once if the change must last, else together with those that follow.
func (w *Writer) Changed(id subject.ID, durable bool) {
	if durable {
		w.durable.Add(id)
	} else {
		w.descriptive.AddAfter(id, loop.Coalesce)
	}
}

// sync handles one record at a time across both queues, so an older view never replaces a newer.
func (w *Writer) sync(ctx context.Context, id subject.ID) (err error) {
	if _, busy := w.busy.LoadOrStore(id, nil); busy {
		return loop.ErrBusy
	}
	defer w.busy.Delete(id)

	record, known := w.store.Get(id)
	if !known {
		if !w.admitter.Tracks(id) {
			return nil
		}
		if record, err = w.read(ctx, id); err != nil {
			return err
		}
	}
	status, wanted := w.admitter.Describe(id, record)
	if record == nil && wanted {
		record, err = w.create(ctx, id)
	}
	if record != nil {
		record, err = w.update(ctx, record, status)
	}
	if err != nil {
		return err
	}
	metrics.AddUsage(id.Namespace, w.admitter.Stored(id, status))
	if record == nil {
		return nil
	}
	return w.retire(ctx, record)
}

// create returns no record and no error if the namespace is going away.
func (w *Writer) create(ctx context.Context, id subject.ID) (*v1alpha1.RunRecord, error) {
	record, err := w.client.RunRecords(id.Namespace).Create(ctx, newRecord(id), metav1.CreateOptions{})
	switch {
	case apierrors.IsNotFound(err), apierrors.HasStatusCause(err, v1.NamespaceTerminatingCause):
		return nil, nil
	case err != nil:
		return nil, err
	}
	w.store.remember(record)
	return record, nil
}

// update writes the status, and then what follows from it for the spec. The status comes first, so that a crash in
// between leaves the rest to be done.
func (w *Writer) update(ctx context.Context, record *v1alpha1.RunRecord, status *v1alpha1.RunRecordStatus) (*v1alpha1.RunRecord, error) {
	records := w.client.RunRecords(record.Namespace)
	next, err := new(*record), error(nil)
	if !equality.Semantic.DeepEqual(&record.Status, status) {
		next.Status = *status
		if next, err = records.UpdateStatus(ctx, next, metav1.UpdateOptions{}); err == nil {
			w.store.remember(next)
			w.checkBreakdown(ctx, status, next)
		}
	}
	if spec, differs := admission.SpecFor(record, status); err == nil && differs {
		next = new(*next)
		next.Spec = spec
		next, err = records.Update(ctx, next, metav1.UpdateOptions{})
	}
	if apierrors.IsNotFound(err) {
		w.store.forget(record)
	}
	return next, err
}

// checkBreakdown logs once that the API server dropped a breakdown, as it does if an upgrade left the CRD as it was.
func (w *Writer) checkBreakdown(ctx context.Context, sent *v1alpha1.RunRecordStatus, stored *v1alpha1.RunRecord) {
	if sent.Breakdown != nil && stored.Status.Breakdown == nil {
		w.pruned.Do(func() {
			klog.FromContext(ctx).Error(nil, "The RunRecord CRD is of an older release, so usage is stored without times, labels or running pods; apply this release's CRDs", "record", klog.KObj(stored))
		})
	}
}
