// Package groupstatus writes the status of the PodGroups whose pods are ours.
package groupstatus

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Writer keeps each PodGroup's status equal to its gang's summary.
type Writer struct {
	client   *client.Client
	admitter *admitter.Admitter
	groups   cache.SharedIndexInformer
	loop     *loop.Loop[podgroup.Key]
}

// NewWriter returns a Writer for the PodGroups of an informer.
func NewWriter(c *client.Client, a *admitter.Admitter, groups cache.SharedIndexInformer) *Writer {
	w := &Writer{client: c, admitter: a, groups: groups}
	w.loop = loop.New("podgroups", w.sync).After(c.Bindings)
	return w
}

// Start begins to write. It also repairs a status that an operator overwrites.
func (w *Writer) Start(ctx context.Context) error {
	w.loop.Start(ctx, 2)
	return client.Follow(ctx, w.groups, func(obj *unstructured.Unstructured) {
		w.Changed(podgroup.Key{Namespace: obj.GetNamespace(), Name: obj.GetName()})
	}, func(*unstructured.Unstructured) {})
}

// Changed has a PodGroup's status brought up to date.
func (w *Writer) Changed(key podgroup.Key) { w.loop.AddAfter(key, loop.Coalesce) }

// status has no omitempty, so that a merge patch sets a count to zero.
type status struct {
	Phase             pgv1alpha1.PodGroupPhase `json:"phase"`
	Running           int32                    `json:"running"`
	Succeeded         int32                    `json:"succeeded"`
	Failed            int32                    `json:"failed"`
	ScheduleStartTime metav1.Time              `json:"scheduleStartTime"`
}

func (w *Writer) sync(ctx context.Context, key podgroup.Key) error {
	item, exists, err := w.groups.GetStore().GetByKey(key.String())
	if !exists {
		return err
	}
	obj := item.(*unstructured.Unstructured)
	id := subject.ID{Namespace: key.Namespace, Subject: v1alpha1.Subject{Kind: v1alpha1.KindPodGroup, Name: key.Name, UID: obj.GetUID()}}
	summary, ours := w.admitter.Summary(id)
	if !ours {
		return nil
	}
	// A status that cannot be read counts as empty, and is overwritten.
	var current status
	fields, _, _ := unstructured.NestedMap(obj.Object, "status")
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &current)
	want := status{summary.Phase, summary.Running, summary.Succeeded, summary.Failed, current.ScheduleStartTime}
	if want == current {
		return nil
	}
	if want.ScheduleStartTime.IsZero() {
		want.ScheduleStartTime = metav1.NewTime(summary.Started)
	}
	patch, err := json.Marshal(struct {
		Metadata metav1.Preconditions `json:"metadata"`
		Status   status               `json:"status"`
	}{metav1.Preconditions{ResourceVersion: new(obj.GetResourceVersion())}, want})
	if err != nil {
		return err
	}
	_, err = w.client.Dynamic.Resource(client.PodGroups).Namespace(key.Namespace).
		Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return client.IgnoreNotFound(err)
}
