// Package loop runs a writer's workers off the scheduling path.
package loop

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-scheduler/muster/pkg/internal/live/client"
)

// Coalesce is how long descriptive status waits for further changes. What is over by then is never written.
const Coalesce = time.Second

// longestYield is how long a loop with work to do gives way to bindings.
const longestYield = 10 * time.Second

// ErrBusy has a key tried again shortly, without a word in the log.
var ErrBusy = errors.New("busy")

// Loop syncs each key that is added, never one key twice at once, until it succeeds.
type Loop[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	name string
	sync func(context.Context, K) error
	// bindings, if set, go first. yieldUntil is when that ends, unless the loop has caught up before.
	bindings   *client.Pace
	yieldUntil atomic.Pointer[time.Time]
}

// New returns a Loop that takes keys, and syncs them once it runs.
func New[K comparable](name string, sync func(context.Context, K) error) *Loop[K] {
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[K](20*time.Millisecond, 5*time.Second)
	return &Loop[K]{TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(limiter), name: name, sync: sync}
}

// After has the loop give way to bindings, for which pods wait, unless it has fallen far behind. It returns the loop.
func (l *Loop[K]) After(bindings *client.Pace) *Loop[K] {
	l.bindings = bindings
	return l
}

func (l *Loop[K]) yield(ctx context.Context) {
	l.yieldUntil.CompareAndSwap(nil, new(time.Now().Add(longestYield)))
	if until := l.yieldUntil.Load(); until != nil {
		select {
		case <-l.bindings.Idle():
		case <-time.After(time.Until(*until)):
		case <-ctx.Done():
		}
	}
	if l.Len() == 0 {
		l.yieldUntil.Store(nil)
	}
}

// Start runs the workers until ctx ends.
func (l *Loop[K]) Start(ctx context.Context, workers int) {
	context.AfterFunc(ctx, l.ShutDown)
	for range workers {
		go func() {
			for l.next(ctx) {
			}
		}()
	}
}

func (l *Loop[K]) next(ctx context.Context) bool {
	key, shutDown := l.Get()
	if shutDown {
		return false
	}
	defer l.Done(key)
	if l.bindings != nil {
		l.yield(ctx)
	}
	err := l.sync(ctx, key)
	if err == nil {
		l.Forget(key)
		return true
	}
	if !apierrors.IsConflict(err) && !errors.Is(err, ErrBusy) && ctx.Err() == nil {
		utilruntime.HandleErrorWithContext(ctx, err, "Writing failed, and will be tried again", "writer", l.name, "key", key)
	}
	l.AddRateLimited(key)
	return true
}
