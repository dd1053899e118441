package cli

import (
	"errors"
	"testing"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

var forbidden = apierrors.NewForbidden(elasticquota.Resource.GroupResource(), "", errors.New("by the test"))

func TestQuotasThatCannotBeListed(t *testing.T) {
	for name, c := range map[string]struct {
		err    error
		served bool
	}{
		"no CRD":                       {apierrors.NewNotFound(elasticquota.Resource.GroupResource(), ""), false},
		"no CRD, and a role before it": {forbidden, false},
		"a role that lacks them":       {forbidden, true},
	} {
		e := newSharedCluster(t, 1).env()
		refuse(&e.Dynamic.(*dynamicfake.FakeDynamicClient).Fake, elasticquota.Resource.Resource, c.err)
		if !c.served {
			e.Kube.(*fake.Clientset).Resources = nil
		}
		if _, err := e.rankedTeams("ml"); err != nil || (len(e.warnings) > 0) != c.served {
			t.Errorf("%s: the queue gets %v, and the warnings %q", name, err, e.warnings)
		}
	}
}

func TestWithoutDeviceClassesUseIsTheSchedulersWord(t *testing.T) {
	c := newSharedCluster(t, 1)
	if err := unstructured.SetNestedField(c.quota("ml", "team", "min: {GPU: 4}").Object, "4", "status", "used", gpu); err != nil {
		t.Fatal(err)
	}
	c.claim(c.runs("ml", "running", 0, 0), "own", 4)
	e := c.env()
	refuse(&e.Kube.(*fake.Clientset).Fake, "deviceclasses", forbidden)
	d := c.teams(e).quotaRequestOf([]*v1.Pod{c.pod("ml", "next", 1)})
	if got, want := d.explain(), "Its namespace uses 4 nvidia.com/gpu (min 4) under ElasticQuota team."; got != want || d.WithinMin {
		t.Errorf("got %q, within min: %t", got, d.WithinMin)
	}
}
