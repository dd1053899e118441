package records

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

const (
	// pageSize bounds the memory that a sweep takes.
	pageSize = 250
	// longestYield is how long each page, and each batch of deletions, gives way to bindings.
	longestYield = time.Second
)

// sweep reads the next page of all records. It holds those that the Admitter needs, and puts the rest in the index.
func (w *Writer) sweep(ctx context.Context, _ struct{}) error {
	if !w.store.Complete() {
		w.yield(ctx)
	}
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	if !w.store.Complete() {
		if err := w.readPage(ctx); err != nil {
			return err
		}
		if w.nextPage != "" {
			w.sweeps.Add(struct{}{})
			return nil
		}
		w.store.endSweep()
		klog.FromContext(ctx).Info("The finished RunRecords are read")
	}
	w.admitter.Step(admission.RecordsRead{Records: w.store.Held()})
	w.expiries.Add(struct{}{})
	return nil
}

func (w *Writer) readPage(ctx context.Context) error {
	page, err := w.client.RunRecords(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: pageSize, Continue: w.nextPage})
	// The pages need not be of one version, since the watch has every change. The error has a token that goes on with the latest.
	if status, is := errors.AsType[*apierrors.StatusError](err); is && (apierrors.IsResourceExpired(err) || apierrors.IsGone(err)) {
		w.nextPage = status.ErrStatus.Continue
	}
	if err != nil {
		return err
	}
	for _, record := range itemsOf(page) {
		if ours(record) && w.store.swept(record, w.admitter.Needs(record)) {
			w.Changed(subject.Of(record), urgent(record))
		}
	}
	w.nextPage = page.Continue
	return nil
}

func (w *Writer) yield(ctx context.Context) {
	select {
	case <-w.client.Bindings.Idle():
	case <-time.After(longestYield):
	case <-ctx.Done():
	}
}
