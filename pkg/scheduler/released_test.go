package scheduler

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/settings"
	"github.com/muster-scheduler/muster/test/fixtures/released"
)

// releasedValues is what a configuration could say at the release. Later arguments have no place in it.
type releasedValues struct {
	GangProfiles, LimitProfiles                            []string
	Permit, Backoff, MaxBackoff                            time.Duration
	RejectPercentage                                       int32
	ReserveAfter, ReserveFor, Retention                    time.Duration
	ReadyTimeout, RecoveryTimeout, RequeueBase, RequeueMax time.Duration
	RequeueLimit                                           *int32
	Timestamp                                              string
	Usage                                                  bool
	Prices                                                 map[v1.ResourceName]float64
	RunIdle, CriticalPathHold                              time.Duration
}

func releasedValuesOf(s *settings.Settings) releasedValues {
	args, ready := s.Coscheduling, s.Coscheduling.PodsReady
	prices := map[v1.ResourceName]float64{}
	for name, price := range args.Usage.Prices {
		prices[name] = price.Amount()
	}
	return releasedValues{
		GangProfiles: sets.List(s.Admission(nil).GangProfiles), LimitProfiles: sets.List(s.Admission(nil).LimitProfiles),
		Permit: args.PermitWaitingTimeSeconds.Duration(), RejectPercentage: args.PodGroupRejectPercentage,
		Backoff: args.PodGroupBackoffSeconds.Duration(), MaxBackoff: args.PodGroupMaxBackoffSeconds.Duration(),
		ReserveAfter: args.ReserveAfterSeconds.Duration(), ReserveFor: args.ReserveForSeconds.Duration(),
		Retention:    args.RecordRetentionSeconds.Duration(),
		ReadyTimeout: ready.Timeout.Duration(), RecoveryTimeout: ready.RecoveryTimeout.Duration(),
		RequeueBase: ready.BackoffBaseSeconds.Duration(), RequeueMax: ready.BackoffMaxSeconds.Duration(),
		RequeueLimit: ready.BackoffLimitCount, Timestamp: ready.Timestamp,
		Usage: args.Usage.Enabled, Prices: prices,
		RunIdle: s.Limits.RunIdleSeconds.Duration(), CriticalPathHold: s.Limits.CriticalPathHoldSeconds.Duration(),
	}
}

func TestReleasedConfigsMeanWhatTheyDid(t *testing.T) {
	const day = 24 * time.Hour
	both, ours, theirs := []string{"muster", "scheduler-plugins-scheduler"}, []string{"muster"}, []string{"scheduler-plugins-scheduler"}
	shipped := releasedValues{
		GangProfiles: both, LimitProfiles: both, Permit: time.Minute, Backoff: time.Second, MaxBackoff: time.Minute,
		ReserveAfter: 5 * time.Minute, ReserveFor: 8 * time.Hour, Retention: 30 * day,
		RequeueBase: time.Minute, RequeueMax: time.Hour, Timestamp: "Eviction", RunIdle: time.Minute, CriticalPathHold: 2 * time.Second,
	}
	upstream := shipped
	upstream.GangProfiles, upstream.LimitProfiles = theirs, theirs
	upstream.Permit, upstream.Backoff, upstream.RejectPercentage = 10*time.Second, 0, 10
	every := releasedValues{
		GangProfiles: ours, LimitProfiles: ours, Permit: 45 * time.Second, Backoff: 20 * time.Minute, MaxBackoff: 80 * time.Minute, RejectPercentage: 25,
		ReserveAfter: 2 * time.Second, ReserveFor: 2 * time.Hour, Retention: 7 * day,
		ReadyTimeout: 2 * time.Hour, RecoveryTimeout: 90 * time.Minute, RequeueBase: 25 * time.Minute, RequeueMax: 100 * time.Minute,
		RequeueLimit: new(int32(5)), Timestamp: "Creation",
		Usage: true, Prices: map[v1.ResourceName]float64{"cpu": 0.04, "nvidia.com/gpu": 2.5}, RunIdle: 50 * time.Minute, CriticalPathHold: 7 * time.Second,
	}
	for name, want := range map[string]releasedValues{"shipped": shipped, "upstream": upstream, "every-argument": every} {
		if s, err := settings.Parse(klog.Logger{}, released.Config(name)); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, releasedValuesOf(s), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
