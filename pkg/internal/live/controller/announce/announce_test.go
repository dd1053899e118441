package announce

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

func TestEventIsTriedAgainOnlyWhileThatCanHelp(t *testing.T) {
	busy := apierrors.NewTooManyRequests("busy", 0)
	for name, c := range map[string]struct {
		refusal     error
		lasts       time.Duration
		wantWritten int
	}{
		"unreachable for a minute": {errors.New("connection refused"), time.Minute, 1},
		"busy for a minute":        {busy, time.Minute, 1},
		"busy for too long":        {busy, 2 * retryFor, 0},
		"invalid":                  {apierrors.NewBadRequest("no"), time.Second, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			kube, until := fake.NewClientset(), time.Now().Add(c.lasts)
			kube.PrependReactor("create", "events", func(clienttesting.Action) (bool, runtime.Object, error) {
				return time.Now().Before(until), nil, c.refusal
			})
			w := NewWriter(&client.Client{Events: kube.EventsV1(), Bindings: client.NewPace()})
			w.Start(t.Context())
			pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p"}}
			Scheduled{Once: w.Recorder("muster")}.Eventf(pod, nil, v1.EventTypeNormal, "Scheduled", "Binding", "assigned to %s", "100%")
			time.Sleep(time.Hour)
			list, err := kube.EventsV1().Events("ns").List(t.Context(), metav1.ListOptions{})
			if err != nil || len(list.Items) != c.wantWritten {
				t.Fatalf("%s: got %v, %v, want %d Events", name, list, err, c.wantWritten)
			}
			for _, event := range list.Items {
				if event.Note != "assigned to 100%" || event.Regarding.Kind != "Pod" || event.ReportingController != "muster" {
					t.Errorf("%s: got %+v", name, event)
				}
			}
		})
	}
}
