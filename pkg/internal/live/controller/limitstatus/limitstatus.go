// Package limitstatus writes the status of ConcurrencyLimits and ClusterConcurrencyLimits.
package limitstatus

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
)

// Writer keeps each limit's status equal to the ledger's.
type Writer struct {
	client          *client.Client
	admitter        *admitter.Admitter
	limits, cluster cache.Store
	loop            *loop.Loop[types.NamespacedName]
}

// NewWriter returns a Writer for the limits in two stores.
func NewWriter(c *client.Client, a *admitter.Admitter, limits, clusterLimits cache.Store) *Writer {
	w := &Writer{client: c, admitter: a, limits: limits, cluster: clusterLimits}
	w.loop = loop.New("limits", w.sync)
	return w
}

// Start begins to write.
func (w *Writer) Start(ctx context.Context) { w.loop.Start(ctx, 1) }

// Changed has a limit's status brought up to date. A ClusterConcurrencyLimit has no namespace.
func (w *Writer) Changed(key types.NamespacedName) { w.loop.AddAfter(key, loop.Coalesce) }

func (w *Writer) sync(ctx context.Context, key types.NamespacedName) error {
	status, known := w.admitter.LimitStatus(key)
	if !known {
		return nil
	}
	store := w.limits
	if key.Namespace == "" {
		store = w.cluster
	}
	item, _, err := store.GetByKey(cache.NamespacedNameAsObjectName(key).String())
	switch stored := item.(type) {
	case *v1alpha1.ConcurrencyLimit:
		if update := *stored; !equality.Semantic.DeepEqual(stored.Status, status) {
			update.Status = status
			_, err = w.client.Limits(key.Namespace).UpdateStatus(ctx, &update, metav1.UpdateOptions{})
		}
	case *v1alpha1.ClusterConcurrencyLimit:
		if update := *stored; !equality.Semantic.DeepEqual(stored.Status, status) {
			update.Status = status
			_, err = w.client.ClusterLimits().UpdateStatus(ctx, &update, metav1.UpdateOptions{})
		}
	}
	return client.IgnoreNotFound(err)
}
