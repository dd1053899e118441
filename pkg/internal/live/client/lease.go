package client

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
)

// Lease is a leader election lock that knows for how long it is certainly held. The elector alone does not stop a
// process that was frozen: it notices the loss only a renew deadline after the thaw.
type Lease struct {
	resourcelock.Interface
	clock clock.PassiveClock
	term  time.Duration

	mu sync.Mutex
	// renewed is when the last successful renewal began, and transitions is the lease's count at the first.
	renewed     time.Time
	transitions *int
	// next is closed at the next renewal.
	next chan struct{}
}

// NewLease wraps a lock. A renewal counts for the given term, which must leave a request time to arrive before a
// standby may take over.
func NewLease(lock resourcelock.Interface, clk clock.PassiveClock, term time.Duration) *Lease {
	return &Lease{Interface: lock, clock: clk, term: term, next: make(chan struct{})}
}

var errLedMeanwhile = errors.New("another process has led meanwhile, so the state of this one is stale")

// Create implements resourcelock.Interface.
func (l *Lease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Create)
}

// Update implements resourcelock.Interface.
func (l *Lease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, l.Interface.Update)
}

func (l *Lease) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context, resourcelock.LeaderElectionRecord) error) error {
	began, ours := l.clock.Now(), record.HolderIdentity == l.Identity()
	l.mu.Lock()
	stale := l.transitions != nil && *l.transitions != record.LeaderTransitions
	if !ours {
		l.renewed = time.Time{}
	}
	l.mu.Unlock()
	if stale {
		return errLedMeanwhile
	}
	if err := send(ctx, record); err != nil || !ours {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.next)
	l.renewed, l.transitions, l.next = began, &record.LeaderTransitions, make(chan struct{})
	return nil
}

// await returns once the lease is certainly held. The wall clock counts too, since the monotonic one stands still while
// a machine is suspended.
func (l *Lease) await(ctx context.Context) error {
	for {
		l.mu.Lock()
		renewed, next := l.renewed, l.next
		l.mu.Unlock()
		if now := l.clock.Now(); max(now.Sub(renewed), now.Round(0).Sub(renewed)) < l.term {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Transport holds a client's writes back while the lease may have expired.
func (l *Lease) Transport(next http.RoundTripper) http.RoundTripper { return fencedTransport{next, l} }

type fencedTransport struct {
	next  http.RoundTripper
	lease *Lease
}

func (t fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodGet {
		if err := t.lease.await(request.Context()); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(request)
}
