package handlers

import (
	"sync"
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
)

// batch collects events until it is flushed, and passes later ones straight on.
type batch struct {
	desk    *admitter.Admitter
	mu      sync.Mutex
	events  []func(*admitter.State, time.Time)
	flushed bool
}

func (b *batch) do(event func(*admitter.State, time.Time)) {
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
	b.desk.Do(func(s *admitter.State, now time.Time) {
		for _, event := range b.events {
			event(s, now)
		}
	})
	b.events, b.flushed = nil, true
}
