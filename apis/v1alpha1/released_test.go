package v1alpha1

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/test/fixtures/released"
)

func TestReleasedObjectsDecodeStrictlyAndLoseNothing(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	codec := json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{Strict: true})
	unseen := sets.New("RunRecord", "ConcurrencyLimit", "ClusterConcurrencyLimit")
	for _, stored := range released.Objects() {
		if stored.GroupVersionKind().Group != GroupVersion.Group {
			continue
		}
		unseen.Delete(stored.GetKind())
		if again, err := roundTrip(codec, stored); err != nil {
			t.Errorf("%s %s: %v", stored.GetKind(), stored.GetName(), err)
		} else if diff := cmp.Diff(stored, again); diff != "" {
			t.Errorf("%s %s (-stored +encoded):\n%s", stored.GetKind(), stored.GetName(), diff)
		}
	}
	if len(unseen) > 0 {
		t.Errorf("no fixture is a %v", sets.List(unseen))
	}
}

// roundTrip takes an object through its Go type.
func roundTrip(codec runtime.Codec, stored *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	data, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	typed, err := runtime.Decode(codec, data)
	if err != nil {
		return nil, err
	}
	if data, err = runtime.Encode(codec, typed); err != nil {
		return nil, err
	}
	again := &unstructured.Unstructured{}
	return again, again.UnmarshalJSON(data)
}
