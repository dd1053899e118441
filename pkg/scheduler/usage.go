package scheduler

import (
	"context"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/live/metrics"
)

// startUsage must come once the state is complete, and before a record is written.
func (l *leader) startUsage(ctx context.Context) {
	if l.config.Usage.Enabled {
		metrics.StartUsage(l.stored.Usage, l.config.Usage.Prices)
		go wait.UntilWithContext(ctx, func(context.Context) { l.admitter.Step(admission.Heartbeat{}) }, usage.HeartbeatPeriod)
	}
}
