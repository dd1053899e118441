package handlers

import (
	"sync"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
)

// batch collects events until it is flushed, and passes later ones straight on.
type batch struct {
	admitter *admitter.Admitter
	mu       sync.Mutex
	events   []admission.Event
	flushed  bool
}

func (b *batch) step(event admission.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.flushed {
		b.admitter.Step(event)
	} else {
		b.events = append(b.events, event)
	}
}

func (b *batch) flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.admitter.Step(b.events...)
	b.events, b.flushed = nil, true
}
