package scheduler

import (
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/records"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// newDesk turns the plugins' arguments into the settings of the state machines.
func newDesk(s *settings, engines []engine.Adapter, stored *records.Store) *admitter.Admitter {
	args := s.coscheduling
	gangs := podgroup.Config{
		AttemptTimeout: args.PermitWaitingTimeSeconds.Duration(),
		ReserveAfter:   args.ReserveAfterSeconds.Duration(),
		ReserveFor:     args.ReserveForSeconds.Duration(),
		Backoff:        backoff.Exponential{Base: args.PodGroupBackoffSeconds.Duration(), Max: args.PodGroupMaxBackoffSeconds.Duration()},
	}
	runs := pipeline.Config{
		Engines:          engines,
		RunIdle:          s.limits.RunIdleSeconds.Duration(),
		CriticalPathHold: s.limits.CriticalPathHoldSeconds.Duration(),
	}
	accounts := usage.Config{Enabled: args.Usage.Enabled, Prices: usage.Prices{}, Retention: args.RecordRetentionSeconds.Duration()}
	for name, price := range args.Usage.Prices {
		accounts.Prices[name] = price.Amount()
	}
	accounts.Namesakes = func(payer subject.ID) []*v1alpha1.RunRecord { return stored.Namesakes(payer) }
	book := usage.NewBook(accounts, func(payer subject.ID) *v1alpha1.RunRecord { return stored.Get(payer) })
	return admitter.New(clock.RealClock{}, admitter.NewState(gangs, runs, book))
}

func readyPolicy(args config.PodsReady) podgroup.ReadyPolicy {
	return podgroup.ReadyPolicy{
		Timeout:         args.Timeout.Duration(),
		RecoveryTimeout: args.RecoveryTimeout.Duration(),
		Backoff:         backoff.Exponential{Base: args.BackoffBaseSeconds.Duration(), Max: args.BackoffMaxSeconds.Duration()},
		Limit:           ptr.Deref(args.BackoffLimitCount, -1),
		KeepPlace:       args.Timestamp == config.TimestampCreation,
	}
}
