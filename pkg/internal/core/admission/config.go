package admission

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/config"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// Config holds the settings of a State.
type Config struct {
	// GangProfiles are the scheduler names that have Coscheduling, and LimitProfiles those that have ConcurrencyLimit.
	// QuotaProfiles have CapacityScheduling, and are among the first.
	GangProfiles, LimitProfiles, QuotaProfiles sets.Set[string]
	Policy                                     Policy
	Gangs                                      podgroup.Config
	// Ready is the policy of a gang that overrides none of it.
	Ready podgroup.ReadyPolicy
	Runs  pipeline.Config
	Usage usage.Config
}

// NewConfig reads the plugins' arguments. The caller adds the profiles.
func NewConfig(args config.CoschedulingArgs, limits config.ConcurrencyLimitArgs, engines []engine.Adapter) Config {
	prices, ready := usage.Prices{}, args.PodsReady
	for name, price := range args.Usage.Prices {
		prices[name] = price.Amount()
	}
	return Config{
		Policy: Policy{
			ReserveAfter: args.ReserveAfterSeconds.Duration(), ReserveFor: args.ReserveForSeconds.Duration(),
			BackfillWindow: args.BackfillWindowSeconds.Duration(), MinRuntime: args.Quota.MinRuntimeSeconds.Duration(),
		},
		Gangs: podgroup.Config{
			AttemptTimeout: args.PermitWaitingTimeSeconds.Duration(),
			Backoff:        backoff.Exponential{Base: args.PodGroupBackoffSeconds.Duration(), Max: args.PodGroupMaxBackoffSeconds.Duration()},
			Levels:         topology.NewLevels(args.TopologyLevels),
		},
		Ready: podgroup.ReadyPolicy{
			Timeout: ready.Timeout.Duration(), RecoveryTimeout: ready.RecoveryTimeout.Duration(),
			Backoff: backoff.Exponential{Base: ready.BackoffBaseSeconds.Duration(), Max: ready.BackoffMaxSeconds.Duration()},
			Limit:   ptr.Deref(ready.BackoffLimitCount, -1), KeepPlace: ready.Timestamp == config.TimestampCreation,
		},
		Runs:  pipeline.Config{Engines: engines, RunIdle: limits.RunIdleSeconds.Duration(), CriticalPathHold: limits.CriticalPathHoldSeconds.Duration()},
		Usage: usage.Config{Enabled: args.Usage.Enabled, Prices: prices, Labels: sets.New(args.Usage.Labels...), Retention: args.RecordRetentionSeconds.Duration()},
	}
}
