package hooks

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/client-go/tools/cache"
	internalcache "k8s.io/kubernetes/pkg/scheduler/backend/cache"
	internalqueue "k8s.io/kubernetes/pkg/scheduler/backend/queue"
)

// The hooks embed these interfaces, so a method that Kubernetes adds or renames goes round them and still compiles.
func TestWrappedInterfacesHaveOnlyKnownMethods(t *testing.T) {
	var got []string
	for _, wrapped := range []reflect.Type{
		reflect.TypeFor[internalcache.Cache](), reflect.TypeFor[internalqueue.SchedulingQueue](), reflect.TypeFor[cache.SharedIndexInformer](),
	} {
		for method := range wrapped.Methods() {
			got = append(got, fmt.Sprintf("%s.%s%s\n", wrapped.Name(), method.Name, strings.TrimPrefix(method.Type.String(), "func")))
		}
	}
	known, err := os.ReadFile("testdata/methods.txt")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(known), strings.Join(got, "")); diff != "" {
		t.Errorf("Wrap each new method that frees capacity, queues a pod or adds a handler, and then list it in testdata/methods.txt (-known +now):\n%s", diff)
	}
}
