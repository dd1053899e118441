package client

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// NewQuotaInformer watches the ElasticQuotas, with the index that QuotasIn needs.
func (c *Client) NewQuotaInformer() cache.SharedIndexInformer {
	informer := c.NewDynamicInformer(elasticquota.Resource)
	utilruntime.Must(informer.AddIndexers(cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}))
	return informer
}

// QuotasIn lists those of a namespace.
func QuotasIn(indexer cache.Indexer, namespace string) (quotas []*unstructured.Unstructured) {
	items, _ := indexer.ByIndex(cache.NamespaceIndex, namespace) // it fails only without the index
	for _, item := range items {
		quotas = append(quotas, item.(*unstructured.Unstructured))
	}
	return quotas
}
