// Package quotastatus writes status.used of ElasticQuotas.
package quotastatus

import (
	"context"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// Writer keeps the status of each quota that applies equal to the ledger's use.
type Writer struct {
	client   *client.Client
	admitter *admitter.Admitter
	quotas   cache.Indexer
	loop     *loop.Loop[string]
}

// NewWriter returns a Writer for the quotas of a NewQuotaInformer.
func NewWriter(c *client.Client, a *admitter.Admitter, quotas cache.Indexer) *Writer {
	w := &Writer{client: c, admitter: a, quotas: quotas}
	w.loop = loop.New("quotas", w.sync).After(c.Bindings)
	return w
}

// Start begins to write.
func (w *Writer) Start(ctx context.Context) { w.loop.Start(ctx, 1) }

// Changed has the status of a namespace's quota brought up to date.
func (w *Writer) Changed(namespace string) { w.loop.AddAfter(namespace, loop.Coalesce) }

func (w *Writer) sync(ctx context.Context, namespace string) error {
	quota, amounts := elasticquota.Applying(client.QuotasIn(w.quotas, namespace)), w.admitter.QuotaUsed(namespace)
	if quota == nil || amounts == nil {
		return nil
	}
	used := map[string]string{}
	for name, amount := range amounts {
		used[string(name)] = capacity.Format(name, amount)
	}
	if stored, _, _ := unstructured.NestedStringMap(quota.Object, "status", "used"); maps.Equal(stored, used) {
		return nil
	}
	quota = quota.DeepCopy()
	if err := unstructured.SetNestedStringMap(quota.Object, used, "status", "used"); err != nil {
		return err
	}
	_, err := w.client.Dynamic.Resource(elasticquota.Resource).Namespace(namespace).UpdateStatus(ctx, quota, metav1.UpdateOptions{})
	return client.IgnoreNotFound(err)
}
