package client

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// concurrentBindings is well below what the API server queues for one client before it answers 429.
	concurrentBindings = 64
	// slowBinding is when a binding stops counting, so that a few that hang cannot stall the rest.
	slowBinding = 2 * time.Second
	// lull is how long no binding must have been sent for a run of them to be over.
	lull = 30 * time.Millisecond
)

// Pace bounds the bindings in flight, and lets other writes give way to them. Planned gangs are placed faster than an
// API server binds them, and one that is flooded refuses some members of each.
type Pace struct {
	turns chan struct{}

	mu sync.Mutex
	// pending counts the bindings that wait, are in flight or have just ended, and idle is closed while there are none.
	pending int
	idle    chan struct{}
}

// NewPace returns a Pace with nothing in flight.
func NewPace() *Pace {
	p := &Pace{turns: make(chan struct{}, concurrentBindings), idle: make(chan struct{})}
	close(p.idle)
	return p
}

// Transport makes a client's bindings take turns, first come, first served.
func (p *Pace) Transport(next http.RoundTripper) http.RoundTripper { return pacedTransport{next, p} }

// Wait returns when the bindings before now have had their turn, so that decisions are not made far ahead of them.
func (p *Pace) Wait() {
	p.turns <- struct{}{}
	<-p.turns
}

// Idle returns a channel that is closed once no binding is under way.
func (p *Pace) Idle() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.idle
}

func (p *Pace) add(delta int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending == 0 {
		p.idle = make(chan struct{})
	}
	p.pending += delta
	if p.pending == 0 {
		close(p.idle)
	}
}

type pacedTransport struct {
	next http.RoundTripper
	pace *Pace
}

func (t pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPost || !strings.HasSuffix(request.URL.Path, "/binding") {
		return t.next.RoundTrip(request)
	}
	t.pace.add(+1)
	select {
	case t.pace.turns <- struct{}{}:
	case <-request.Context().Done():
		t.pace.add(-1)
		return nil, request.Context().Err()
	}
	release := sync.OnceFunc(func() {
		<-t.pace.turns
		time.AfterFunc(lull, func() { t.pace.add(-1) })
	})
	defer release()
	defer time.AfterFunc(slowBinding, release).Stop()
	return t.next.RoundTrip(request)
}
