package hooks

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
)

// Pace bounds the bindings in flight. Planned gangs are placed faster than an API server binds them, and one that is
// flooded refuses some members of each.
type Pace chan struct{}

// NewPace returns a Pace with nothing in flight.
func NewPace() Pace { return make(Pace, concurrentBindings) }

// Transport makes a client's bindings take turns, first come, first served.
func (p Pace) Transport(next http.RoundTripper) http.RoundTripper { return pacedTransport{next, p} }

// wait returns when the bindings before now have had their turn, so that decisions are not made far ahead of them.
func (p Pace) wait() {
	p <- struct{}{}
	<-p
}

type pacedTransport struct {
	next http.RoundTripper
	pace Pace
}

func (t pacedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPost || !strings.HasSuffix(request.URL.Path, "/binding") {
		return t.next.RoundTrip(request)
	}
	select {
	case t.pace <- struct{}{}:
	case <-request.Context().Done():
		return nil, request.Context().Err()
	}
	release := sync.OnceFunc(func() { <-t.pace })
	defer release()
	defer time.AfterFunc(slowBinding, release).Stop()
	return t.next.RoundTrip(request)
}
