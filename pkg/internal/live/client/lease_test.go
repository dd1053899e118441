package client

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	clocktesting "k8s.io/utils/clock/testing"
)

// slowLock takes every write, and a second for each.
type slowLock struct {
	resourcelock.Interface
	clock *clocktesting.FakeClock
}

func (slowLock) Identity() string { return "us" }
func (l slowLock) Update(context.Context, resourcelock.LeaderElectionRecord) error {
	l.clock.Step(time.Second)
	return nil
}

type server struct{}

func (server) RoundTrip(*http.Request) (*http.Response, error) {
	return httptest.NewRecorder().Result(), nil
}

func TestNothingIsWrittenOnALeaseThatMayHaveExpired(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Unix(1000, 0))
	lease := NewLease(slowLock{clock: clock}, clock, 10*time.Second)
	send := func(ctx context.Context, method string) error {
		response, err := lease.Transport(server{}).RoundTrip(httptest.NewRequestWithContext(ctx, method, "/binding", nil))
		if err == nil {
			response.Body.Close()
		}
		return err
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	expect := func(when string, want bool) {
		t.Helper()
		if got := send(impatient, http.MethodPost) == nil; got != want || send(impatient, http.MethodGet) != nil {
			t.Fatalf("%s: a write passes: %t, want %t; a read must always pass", when, got, want)
		}
	}
	renew := func(holder string, transitions int) error {
		return lease.Update(t.Context(), resourcelock.LeaderElectionRecord{HolderIdentity: holder, LeaderTransitions: transitions})
	}

	expect("before it leads", false)
	held := make(chan error)
	go func() { held <- send(t.Context(), http.MethodPost) }()
	if err := errors.Join(renew("us", 3), <-held); err != nil {
		t.Fatal(err)
	}
	clock.Step(8999 * time.Millisecond)
	expect("within the term", true)
	clock.Step(time.Millisecond)
	expect("a term after the renewal began", false)
	if err := renew("us", 5); !errors.Is(err, errLedMeanwhile) {
		t.Fatalf("taking the lease back from another leader gave %v", err)
	}
	expect("after another has led", false)
	if err := errors.Join(renew("us", 3), renew("", 3)); err != nil {
		t.Fatal(err)
	}
	expect("after it has let go", false)
}
