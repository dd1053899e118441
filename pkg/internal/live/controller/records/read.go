package records

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

const (
	// concurrentReads is how many records are read at once before the first binding.
	concurrentReads = 16
	// namesPerList keeps the selector of a list well within what a URL may have.
	namesPerList = 200
)

// read brings a subject's record into memory, and returns it or nil. It lists by name, which takes no further right.
func (w *Writer) read(ctx context.Context, id subject.ID) (*v1alpha1.RunRecord, error) {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, Name(id.Subject))
	list, err := w.client.RunRecords(id.Namespace).List(ctx, metav1.ListOptions{FieldSelector: byName.String()})
	if err != nil {
		return nil, err
	}
	if found := itemsOf(list); len(found) > 0 && subject.Of(found[0]) == id {
		w.store.recall(found[0])
	} else {
		w.store.notFound(id)
	}
	record, known := w.store.Get(id)
	if !known {
		return nil, loop.ErrBusy
	}
	return record, nil
}

// ReadUnread reads the records that bear on the first decisions. It tries until it succeeds or ctx ends.
func (w *Writer) ReadUnread(ctx context.Context) error {
	var reads errgroup.Group
	reads.SetLimit(concurrentReads)
	for _, id := range w.admitter.Unread() {
		reads.Go(func() error {
			return client.Persist(ctx, "runrecords", func() error {
				record, err := w.read(ctx, id)
				if record != nil {
					w.admitter.Step(admission.RecordFound{Record: record})
					w.Changed(id, urgent(record))
				}
				return err
			})
		})
	}
	return reads.Wait()
}

// ReadNamesakes brings into memory the records of all that have had some kinds and names, which are given without a UID.
// They stay until Start. It tries until it succeeds or ctx ends.
func (w *Writer) ReadNamesakes(ctx context.Context, names sets.Set[subject.ID]) error {
	if w.store.Complete() {
		return nil
	}
	values := sets.New[string]()
	for id := range names {
		values.Insert(LabelValue(id.Subject.Name))
	}
	for some := range slices.Chunk(sets.List(values), namesPerList) {
		named, err := labels.NewRequirement(v1alpha1.LabelName, selection.In, some)
		if err != nil {
			return err
		}
		var list *v1alpha1.RunRecordList
		if err := client.Persist(ctx, "runrecords", func() (err error) {
			list, err = w.client.RunRecords(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: named.String()})
			return err
		}); err != nil {
			return err
		}
		for _, record := range itemsOf(list) {
			if names.Has(subject.Of(record).WithoutUID()) && w.store.swept(record, true) {
				w.Changed(subject.Of(record), urgent(record))
			}
		}
	}
	return nil
}
