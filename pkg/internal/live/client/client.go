// Package client reaches the custom resources that Muster reads and writes.
package client

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/kubernetes"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// The resources whose CRDs Muster cannot do without.
var (
	PodGroups     = pgv1alpha1.SchemeGroupVersion.WithResource("podgroups")
	RunRecords    = v1alpha1.GroupVersion.WithResource("runrecords")
	Limits        = v1alpha1.GroupVersion.WithResource("concurrencylimits")
	ClusterLimits = v1alpha1.GroupVersion.WithResource("clusterconcurrencylimits")

	Required = []schema.GroupVersionResource{PodGroups, RunRecords, Limits, ClusterLimits}
)

// Client has rate limits of its own, so that status never delays a binding.
type Client struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
	// Events has yet another, so that a burst of them delays no record.
	Events eventsclient.EventsGetter
	// Bindings are the scheduler's, to which descriptive writes give way.
	Bindings *Pace

	metadata metadata.Interface
	muster   rest.Interface
	params   runtime.ParameterCodec
}

// New returns a Client.
func New(config *rest.Config) (*Client, error) {
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	events, err := eventsclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	partial, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	dyn, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	custom := rest.CopyConfig(config)
	custom.GroupVersion, custom.APIPath = &v1alpha1.GroupVersion, "/apis"
	custom.ContentType, custom.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	custom.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	muster, err := rest.RESTClientFor(custom)
	if err != nil {
		return nil, err
	}
	return &Client{Kube: kube, Dynamic: dyn, Events: events, Bindings: NewPace(), metadata: partial, muster: muster, params: runtime.NewParameterCodec(scheme)}, nil
}

// RunRecords reaches the records of a namespace, or of all if it is empty.
func (c *Client) RunRecords(namespace string) *gentype.ClientWithList[*v1alpha1.RunRecord, *v1alpha1.RunRecordList] {
	return gentype.NewClientWithList(RunRecords.Resource, c.muster, c.params, namespace,
		func() *v1alpha1.RunRecord { return &v1alpha1.RunRecord{} },
		func() *v1alpha1.RunRecordList { return &v1alpha1.RunRecordList{} })
}

// Limits reaches the ConcurrencyLimits of a namespace, or of all if it is empty.
func (c *Client) Limits(namespace string) *gentype.ClientWithList[*v1alpha1.ConcurrencyLimit, *v1alpha1.ConcurrencyLimitList] {
	return gentype.NewClientWithList(Limits.Resource, c.muster, c.params, namespace,
		func() *v1alpha1.ConcurrencyLimit { return &v1alpha1.ConcurrencyLimit{} },
		func() *v1alpha1.ConcurrencyLimitList { return &v1alpha1.ConcurrencyLimitList{} })
}

// ClusterLimits reaches the ClusterConcurrencyLimits.
func (c *Client) ClusterLimits() *gentype.ClientWithList[*v1alpha1.ClusterConcurrencyLimit, *v1alpha1.ClusterConcurrencyLimitList] {
	return gentype.NewClientWithList(ClusterLimits.Resource, c.muster, c.params, "",
		func() *v1alpha1.ClusterConcurrencyLimit { return &v1alpha1.ClusterConcurrencyLimit{} },
		func() *v1alpha1.ClusterConcurrencyLimitList { return &v1alpha1.ClusterConcurrencyLimitList{} })
}

// IgnoreNotFound is for a write to an object that may be gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Serves reports whether the API server has a resource.
func (c *Client) Serves(ctx context.Context, resource schema.GroupVersionResource) (bool, error) {
	list, err := discovery.ToDiscoveryInterfaceWithContext(c.Kube.Discovery()).
		ServerResourcesForGroupVersionWithContext(ctx, resource.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("asking the API server for %s: %w", resource.GroupResource(), err)
	}
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }), nil
}

// MissingCRDs names the required CRDs that are not installed.
func (c *Client) MissingCRDs(ctx context.Context) ([]string, error) {
	var missing []string
	for _, resource := range Required {
		served, err := c.Serves(ctx, resource)
		if err != nil {
			return nil, err
		}
		if !served {
			missing = append(missing, resource.GroupResource().String())
		}
	}
	return missing, nil
}

// Warm asks for each required resource once. An API server starts its cache of a custom resource at the first
// request, and turns watches away until it is ready, which costs each informer a second of backoff.
func (c *Client) Warm(ctx context.Context) {
	workqueue.ParallelizeUntil(ctx, len(Required), len(Required), func(i int) {
		_, _ = c.metadata.Resource(Required[i]).List(ctx, metav1.ListOptions{Limit: 1}) // the informer reports any error
	})
}

// Refused is true for the answers of RBAC, an admission policy and a webhook.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}
