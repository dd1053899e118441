package feed

import (
	"sync"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/desk"
)

// batch collects events until it is flushed, and passes later ones straight on.
type batch struct {
	desk    *desk.Desk
	mu      sync.Mutex
	events  []func(*desk.State, time.Time)
	flushed bool
}

func (b *batch) do(event func(*desk.State, time.Time)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.flushed {
		b.desk.Do(event)
	} else {
		b.events = append(b.events, event)
	}
}

func (b *batch) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.desk.Do(func(s *desk.State, now time.Time) {
		for _, event := range b.events {
			event(s, now)
		}
	})
	b.events, b.flushed = nil, true
}
