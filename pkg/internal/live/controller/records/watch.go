package records

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// fewRecords is how many a cluster can have for all to be read before the first binding.
const fewRecords = 100

// Load puts the unfinished records in the store, and from then follows all records until ctx ends.
func (w *Writer) Load(ctx context.Context) error {
	loaded := make(chan struct{})
	source := &cache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.client.RunRecords(metav1.NamespaceAll).Watch}
	events := follower{w, sync.OnceFunc(func() { close(loaded) })}
	go cache.NewReflector(cache.ToListWatcherWithWatchListSemantics(source, events), &v1alpha1.RunRecord{}, events, 0).RunWithContext(ctx)
	select {
	case <-loaded:
		return nil
	case <-ctx.Done():
		return errors.Join(errors.New("stopped before the records were read"), ctx.Err())
	}
}

// list fills the store, and starts the sweep again. The reflector gets only the version to watch from.
func (w *Writer) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	w.sweeping.Lock()
	defer w.sweeping.Unlock()
	w.store.beginList()
	list, err := w.client.RunRecords(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: fewRecords})
	complete := err == nil && list.Continue == ""
	if err == nil && !complete {
		list, err = w.listUnfinished(ctx)
	}
	if err != nil {
		return nil, err
	}
	w.takenOverAt.CompareAndSwap(nil, new(list.ResourceVersion))
	for id := range w.store.replace(itemsOf(list), list.ResourceVersion, complete) {
		record, _ := w.store.Get(id)
		w.Changed(id, record != nil && urgent(record))
	}
	w.nextPage = ""
	w.sweeps.Add(struct{}{})
	return &v1alpha1.RunRecordList{ListMeta: metav1.ListMeta{ResourceVersion: list.ResourceVersion}}, nil
}

func (w *Writer) listUnfinished(ctx context.Context) (*v1alpha1.RunRecordList, error) {
	records := w.client.RunRecords(metav1.NamespaceAll)
	list, err := records.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermNotEqualSelector("status.phase", string(v1alpha1.PhaseFinished)).String()})
	if !apierrors.IsBadRequest(err) {
		return list, err
	}
	klog.FromContext(ctx).Error(err, "The RunRecord CRD is of an older release, so all records are read before the first binding; apply this release's CRDs")
	list = &v1alpha1.RunRecordList{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := records.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, record := range page.Items {
			if record.Status.Phase != v1alpha1.PhaseFinished {
				list.Items = append(list.Items, record)
			}
		}
		if list.ResourceVersion, options.Continue = page.ResourceVersion, page.Continue; page.Continue == "" {
			return list, nil
		}
	}
}

// itemsOf returns copies, so that one which is kept does not keep the list.
func itemsOf(list *v1alpha1.RunRecordList) []*v1alpha1.RunRecord {
	records := make([]*v1alpha1.RunRecord, len(list.Items))
	for i, record := range list.Items {
		record.ManagedFields = nil
		records[i] = &record
	}
	return records
}

// urgent is true for a record that a user has edited, or that has victims.
func urgent(record *v1alpha1.RunRecord) bool {
	return record.Generation > max(1, record.Status.ObservedGeneration) || record.Status.Gang != nil && record.Status.Gang.Victims != ""
}

// follower takes a reflector's events. An informer would keep every record.
type follower struct {
	*Writer
	loaded func()
}

var _ cache.ReflectorStore = follower{}

// IsWatchListSemanticsUnSupported has the reflector list, since a watch would begin with every record.
func (follower) IsWatchListSemanticsUnSupported() bool { return true }

func (f follower) Add(obj any) error { return f.Update(obj) }

func (f follower) Update(obj any) error {
	record := obj.(*v1alpha1.RunRecord)
	if record.ManagedFields = nil; f.store.remember(record) {
		f.Changed(subject.Of(record), urgent(record))
	}
	return nil
}

func (f follower) Delete(obj any) error {
	record := obj.(*v1alpha1.RunRecord)
	f.store.forget(record)
	f.Changed(subject.Of(record), false)
	return nil
}

func (f follower) Replace([]any, string) error {
	f.loaded()
	return nil
}

func (follower) Resync() error { return nil }
