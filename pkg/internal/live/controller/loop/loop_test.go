package loop

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

type slowServer time.Duration

func (d slowServer) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(time.Duration(d))
	return nil, errors.New("no answer")
}

// bindFor keeps a binding in flight for a time.
func bindFor(pace *client.Pace, d time.Duration) {
	const each = 100 * time.Millisecond
	request, _ := http.NewRequest(http.MethodPost, "/pods/p/binding", nil)
	for range d / each {
		_, _ = pace.Transport(slowServer(each)).RoundTrip(request) //nolint:bodyclose // there is none
	}
}

func TestWritesGiveWayToBindingsForABoundedTime(t *testing.T) {
	for busy, want := range map[time.Duration]time.Duration{0: 0, 3 * time.Second: 3 * time.Second, time.Minute: longestYield} {
		synctest.Test(t, func(t *testing.T) {
			pace, start, written := client.NewPace(), time.Now(), make(chan time.Duration, 100)
			l := New("test", func(context.Context, int) error {
				written <- time.Since(start).Truncate(time.Second)
				return nil
			}).After(pace)
			go bindFor(pace, busy)
			synctest.Wait()
			for key := range cap(written) {
				l.Add(key)
			}
			l.Start(t.Context(), 2)
			for range cap(written) {
				if got := <-written; got != want {
					t.Errorf("with bindings for %v, a write came after %v, want %v", busy, got, want)
				}
			}
			time.Sleep(2 * time.Minute)
		})
	}
}
