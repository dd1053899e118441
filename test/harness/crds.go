package harness

import (
	"context"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// AwaitCRDs returns when a client can use every installed CRD. That is when discovery lists it, a little after it is Established.
// It does not wait for a change of a schema.
func (c *Cluster) AwaitCRDs(ctx context.Context) error {
	crds, err := apiextensionsclient.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	var missing []string
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		installed, err := crds.CustomResourceDefinitions().List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, err
		}
		// The API server updates the list of all groups last, after the page of the CRD's version.
		_, discovered, err := c.Kube.Discovery().ServerGroupsAndResourcesWithContext(ctx)
		if err != nil {
			return false, err
		}
		missing = undiscovered(installed.Items, discovered)
		return len(missing) == 0, nil
	})
	if len(missing) > 0 {
		return fmt.Errorf("waiting for discovery to list %v: %w", missing, err)
	}
	return err
}

// undiscovered names the served versions of CRDs that discovery does not list.
func undiscovered(crds []apiextensionsv1.CustomResourceDefinition, discovered []*metav1.APIResourceList) (missing []string) {
	resources := map[string][]metav1.APIResource{}
	for _, list := range discovered {
		resources[list.GroupVersion] = list.APIResources
	}
	for _, crd := range crds {
		for _, version := range crd.Spec.Versions {
			listed := resources[crd.Spec.Group+"/"+version.Name]
			if version.Served && !slices.ContainsFunc(listed, func(r metav1.APIResource) bool { return r.Name == crd.Spec.Names.Plural }) {
				missing = append(missing, crd.Name+"/"+version.Name)
			}
		}
	}
	return missing
}
