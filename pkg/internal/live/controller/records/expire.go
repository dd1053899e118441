package records

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

const (
	// deletionsPerBatch and concurrentDeletions leave most of the client's rate to the records that pods wait for.
	deletionsPerBatch, concurrentDeletions = 100, 2
	// longestExpiryWait is how late a record can go.
	longestExpiryWait = time.Minute
)

// timeLeft is until a record that fell idle at some time expires. That time is cut to the second.
func (w *Writer) timeLeft(idle time.Time) time.Duration {
	return time.Until(idle.Add(time.Second + w.retention))
}

// retire removes a record that has just been synced if its time is up, and else lets it go from memory if it is at rest.
func (w *Writer) retire(ctx context.Context, record *v1alpha1.RunRecord) error {
	if idle := usage.IdleSince(&record.Status); idle.IsZero() || w.timeLeft(idle) > 0 {
		w.store.release(record)
		return nil
	}
	return client.IgnoreNotFound(w.client.RunRecords(record.Namespace).Delete(ctx, record.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &record.UID, ResourceVersion: &record.ResourceVersion},
	}))
}

// expire removes a batch of the records in the index whose time is up, and comes back for the next.
func (w *Writer) expire(ctx context.Context, _ struct{}) error {
	due, next := w.store.idleBefore(time.Now().Add(-w.retention), deletionsPerBatch)
	if len(due) > 0 {
		w.yield(ctx)
	}
	errs := make([]error, len(due))
	workqueue.ParallelizeUntil(ctx, concurrentDeletions, len(due), func(i int) {
		err := w.client.RunRecords(due[i].Namespace).Delete(ctx, due[i].Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &due[i].version}})
		if errs[i] = client.IgnoreNotFound(err); errs[i] == nil || apierrors.IsConflict(err) {
			errs[i] = nil
			w.store.expired(due[i])
		}
	})
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	// Each pass looks at the whole index, so only a full batch is followed at once.
	var pause time.Duration
	if len(due) < deletionsPerBatch {
		pause = min(max(w.timeLeft(next), w.retention/100), longestExpiryWait)
	}
	w.expiries.AddAfter(struct{}{}, pause)
	return nil
}
