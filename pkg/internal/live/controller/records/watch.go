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
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// fewRecords is how many a cluster can have for all to be read before the first binding.
const fewRecords = 100

// Load puts the records that are under way in the store, and from then follows all records until ctx ends.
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
		list, err = w.listUnderWay(ctx)
	}
	if apierrors.IsBadRequest(err) {
		klog.FromContext(ctx).Error(err, "The RunRecord CRD is of an older release, so all records are read before the first binding; apply this release's CRDs")
		list, err = w.filterUnderWay(ctx)
	}
	if err != nil {
		return nil, err
	}
	for id := range w.store.replace(itemsOf(list), list.ResourceVersion, complete) {
		record, _ := w.store.Get(id)
		w.Changed(id, record != nil && urgent(record))
	}
	w.nextPage = ""
	w.sweeps.Add(struct{}{})
	return &v1alpha1.RunRecordList{ListMeta: metav1.ListMeta{ResourceVersion: list.ResourceVersion}}, nil
}

// listUnderWay lists the records that are admission.UnderWay. That takes two selectors, and has the older list's version.
func (w *Writer) listUnderWay(ctx context.Context) (*v1alpha1.RunRecordList, error) {
	records, finished := w.client.RunRecords(metav1.NamespaceAll), string(v1alpha1.PhaseFinished)
	list, err := records.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermNotEqualSelector("status.phase", finished).String()})
	if err != nil {
		return nil, err
	}
	running, err := records.List(ctx, metav1.ListOptions{FieldSelector: fields.Set{"status.phase": finished, "status.breakdown.running": "true"}.String()})
	if err != nil {
		return nil, err
	}
	list.Items = append(list.Items, running.Items...)
	return list, nil
}

// filterUnderWay does the same without selectors.
func (w *Writer) filterUnderWay(ctx context.Context) (*v1alpha1.RunRecordList, error) {
	list := &v1alpha1.RunRecordList{}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := w.client.RunRecords(metav1.NamespaceAll).List(ctx, options)
		if err == nil {
			list.ResourceVersion = page.ResourceVersion
		}
		return page, err
	})
	pages.PageBufferSize = 0
	return list, pages.EachListItem(ctx, metav1.ListOptions{Limit: pageSize}, func(item runtime.Object) error {
		if record := item.(*v1alpha1.RunRecord); admission.UnderWay(record) {
			list.Items = append(list.Items, *record)
		}
		return nil
	})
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
	return admission.Edited(record) || record.Status.Gang != nil && record.Status.Gang.Victims != ""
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
