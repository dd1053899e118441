package client

import (
	"context"
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Get reads an object whose name a user gave. It is nil if there is none.
func (c *Client) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	found, err := c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	return found, IgnoreNotFound(err)
}

// Inherited reads the muster.dev/ annotations that a run has from its templates, and returns those that are objects too.
// It goes on past one that is forbidden, and returns that error.
func (c *Client) Inherited(ctx context.Context, reader engine.RunReader, run *unstructured.Unstructured) (map[string]string, []*unstructured.Unstructured, error) {
	annotations := map[string]string{}
	var objects []*unstructured.Unstructured
	var forbidden error
	templates, ok := reader.(engine.TemplateReader)
	if !ok {
		return annotations, nil, nil
	}
	for _, t := range slices.Backward(templates.Templates(run)) {
		namespace := run.GetNamespace()
		if t.ClusterScoped {
			namespace = metav1.NamespaceNone
		}
		switch object, err := c.Get(ctx, t.Resource, namespace, t.Name); {
		case apierrors.IsForbidden(err):
			forbidden = err
		case err != nil:
			return nil, nil, err
		case object != nil:
			t.Annotations, objects = object.GetAnnotations(), append(objects, object)
		}
		maps.Copy(annotations, annotation.Ours(t.Annotations))
	}
	return annotations, objects, forbidden
}

// May reports whether the client has a right. If it may not even ask, only a try can tell, and the answer is true.
func (c *Client) May(ctx context.Context, verb string, resource schema.GroupVersionResource, namespace string) (bool, error) {
	review, err := c.Kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace,
		}},
	}, metav1.CreateOptions{})
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return err == nil && review.Status.Allowed, err
}

// Reference is what an Event about a gang's or a run's object regards.
func Reference(resource schema.GroupVersionResource, id subject.ID) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: resource.GroupVersion().String(), Kind: id.Subject.Kind, Namespace: id.Namespace, Name: id.Subject.Name, UID: id.Subject.UID}
}
