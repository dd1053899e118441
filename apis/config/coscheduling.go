package config

import (
	"fmt"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// CoschedulingName is the name of the plugin that schedules gangs.
const CoschedulingName = "Coscheduling"

// CapacitySchedulingName is the name of the plugin that enforces ElasticQuotas. Its settings are among Coscheduling's arguments.
const CapacitySchedulingName = "CapacityScheduling"

// CoschedulingArgs configures the Coscheduling plugin.
type CoschedulingArgs struct {
	metav1.TypeMeta `json:",inline"`

	// permitWaitingTimeSeconds is the one deadline of a whole attempt. Default 60, which 0 also means. A
	// PodGroup's scheduleTimeoutSeconds overrides it. Either is cut to 840, to stay under the framework's 15 minutes.
	PermitWaitingTimeSeconds Seconds `json:"permitWaitingTimeSeconds"`
	// podGroupBackoffSeconds is the wait after a gang's first failed attempt; it doubles with each further one.
	// Default 1.
	PodGroupBackoffSeconds Seconds `json:"podGroupBackoffSeconds"`
	// podGroupMaxBackoffSeconds is the longest such wait. Default 60, or podGroupBackoffSeconds if that is more.
	PodGroupMaxBackoffSeconds Seconds `json:"podGroupMaxBackoffSeconds"`
	// podGroupRejectPercentage (0 to 100) is accepted so that upstream's configs load, and has no effect: an
	// attempt is rolled back exactly when it can no longer reach its quorum.
	PodGroupRejectPercentage int32 `json:"podGroupRejectPercentage" range:"0,100"`
	// reserveAfterSeconds is how long a gang waits before room is held for it. Default 300; 0 turns that off.
	ReserveAfterSeconds Seconds `json:"reserveAfterSeconds"`
	// reserveForSeconds is how long such a hold lasts; it then lapses for as long. Default 28800, which is 8 hours.
	ReserveForSeconds Seconds `json:"reserveForSeconds"`
	// backfillWindowSeconds is how far ahead a gang's start is estimated, and so how long a hold with a known start can be
	// extended. Default 86400; 0 turns estimates and backfill off.
	BackfillWindowSeconds Seconds `json:"backfillWindowSeconds"`
	// recordRetentionSeconds is how long a finished RunRecord stays. Default 2592000, which is 30 days.
	RecordRetentionSeconds Seconds `json:"recordRetentionSeconds"`
	// topologyLevels lists up to 8 node label keys, the widest first, such as [example.com/block, example.com/rack].
	// kubernetes.io/hostname is always the last level. Default none but that.
	TopologyLevels TopologyLevels `json:"topologyLevels"`
	// podsReady evicts and requeues a gang that is placed and does not get ready.
	PodsReady PodsReady `json:"podsReady"`
	// quota tunes how ElasticQuotas take back what they have lent.
	Quota Quota `json:"quota"`
	// usage accounts for what every pod requested.
	Usage Usage `json:"usage"`
}

// TopologyLevels are node label keys, the widest first.
type TopologyLevels []string

// MaxTopologyLevels bounds their number.
const MaxTopologyLevels = 8

// The values of PodsReady.Timestamp.
const (
	TimestampEviction = "Eviction"
	TimestampCreation = "Creation"
)

// PodsReady configures the readiness timeout. It touches only gangs whose pods have an owner that is known to
// recreate them, and never the pods of Tekton or Argo.
type PodsReady struct {
	// timeout is the time from admission until minMember members must be ready or have succeeded, such as 10m.
	// Default off, which 0 also means.
	Timeout Duration `json:"timeout"`
	// recoveryTimeout is the same for a gang that has lost its readiness. Default off.
	RecoveryTimeout Duration `json:"recoveryTimeout"`
	// backoffBaseSeconds is the wait of the first requeue. The nth waits min(base x 2^(n-1), max), plus under 1% of
	// jitter. Default 60.
	BackoffBaseSeconds Seconds `json:"backoffBaseSeconds"`
	// backoffMaxSeconds is the longest wait. Default 3600.
	BackoffMaxSeconds Seconds `json:"backoffMaxSeconds"`
	// backoffLimitCount is how many requeues are allowed before the gang is parked. Default any number.
	BackoffLimitCount *int32 `json:"backoffLimitCount" range:"0,2147483647"`
	// timestamp is Eviction, which sends a requeued gang behind those that came before its backoff ended, or
	// Creation, which keeps its place. Default Eviction.
	Timestamp string `json:"timestamp" enum:"Eviction,Creation"`
}

// Quota holds the settings of ElasticQuotas, which apply in the profiles that enable CapacityScheduling.
type Quota struct {
	// minRuntimeSeconds is how long after its admission a gang or a plain pod is not reclaimed. Default 0.
	MinRuntimeSeconds Seconds `json:"minRuntimeSeconds"`
}

// LabelKeys are the keys of pod labels.
type LabelKeys []string

// Usage configures the accounts. What they show is requested, not measured.
type Usage struct {
	// enabled fills in resourcesDuration and usage in RunRecords, and the usage counters. Default false.
	Enabled bool `json:"enabled"`
	// prices gives a resource's price per core-hour, GiB-hour or unit-hour, such as {cpu: 0.04}. Default none.
	Prices map[v1.ResourceName]Price `json:"prices"`
	// labels lists the keys of the pod labels that a bill goes by, such as [team]. A record that has no room for every
	// label drops these last. Default none.
	Labels LabelKeys `json:"labels"`
}

// DecodeCoschedulingArgs reads, defaults and checks the arguments. raw is nil when none are given.
func DecodeCoschedulingArgs(raw runtime.Object) (CoschedulingArgs, error) {
	args := CoschedulingArgs{
		PodGroupBackoffSeconds: 1,
		ReserveAfterSeconds:    300,
		ReserveForSeconds:      28800,
		BackfillWindowSeconds:  24 * 3600,
		RecordRetentionSeconds: 30 * 24 * 3600,
		PodsReady:              PodsReady{BackoffBaseSeconds: 60, BackoffMaxSeconds: 3600, Timestamp: TimestampEviction},
	}
	err := decode(raw, &args)
	if err == nil {
		args.completeDefaults()
		err = args.validate()
	}
	if err != nil {
		return args, fmt.Errorf("arguments of Coscheduling: %w", err)
	}
	return args, nil
}

func (a *CoschedulingArgs) completeDefaults() {
	if a.PermitWaitingTimeSeconds == 0 {
		a.PermitWaitingTimeSeconds = 60
	}
	if a.PodGroupMaxBackoffSeconds == 0 {
		a.PodGroupMaxBackoffSeconds = max(60, a.PodGroupBackoffSeconds)
	}
}

func (a *CoschedulingArgs) validate() error {
	return slices.Concat(
		within("permitWaitingTimeSeconds", a.PermitWaitingTimeSeconds, 0, MaxSeconds),
		within("podGroupBackoffSeconds", a.PodGroupBackoffSeconds, 0, MaxSeconds),
		within("podGroupMaxBackoffSeconds", a.PodGroupMaxBackoffSeconds, max(0, a.PodGroupBackoffSeconds), MaxSeconds),
		within("podGroupRejectPercentage", a.PodGroupRejectPercentage, 0, 100),
		within("reserveAfterSeconds", a.ReserveAfterSeconds, 0, MaxSeconds),
		within("reserveForSeconds", a.ReserveForSeconds, 0, MaxSeconds),
		within("backfillWindowSeconds", a.BackfillWindowSeconds, 0, MaxSeconds),
		within("recordRetentionSeconds", a.RecordRetentionSeconds, 0, MaxSeconds),
		within("quota.minRuntimeSeconds", a.Quota.MinRuntimeSeconds, 0, MaxSeconds),
		a.TopologyLevels.validate(),
		a.PodsReady.validate(),
		a.Usage.validate(),
	).ToAggregate()
}

func (levels TopologyLevels) validate() (errs field.ErrorList) {
	path := field.NewPath("topologyLevels")
	if len(levels) > MaxTopologyLevels {
		return field.ErrorList{field.TooMany(path, len(levels), MaxTopologyLevels)}
	}
	for i, key := range levels {
		switch {
		case slices.Contains(levels[:i], key):
			errs = append(errs, field.Duplicate(path.Index(i), key))
		case key == v1.LabelHostname && i < len(levels)-1:
			errs = append(errs, field.Invalid(path.Index(i), key, "must be the last, since no level is narrower than a node"))
		default:
			errs = append(errs, metavalidation.ValidateLabelName(key, path.Index(i))...)
		}
	}
	return errs
}

func (p *PodsReady) validate() field.ErrorList {
	errs := slices.Concat(
		p.Timeout.validate("podsReady.timeout"),
		p.RecoveryTimeout.validate("podsReady.recoveryTimeout"),
		within("podsReady.backoffBaseSeconds", p.BackoffBaseSeconds, 0, MaxSeconds),
		within("podsReady.backoffMaxSeconds", p.BackoffMaxSeconds, 0, MaxSeconds),
		within("podsReady.backoffLimitCount", ptr.Deref(p.BackoffLimitCount, 0), 0, math.MaxInt32),
	)
	if allowed := []string{TimestampEviction, TimestampCreation}; !slices.Contains(allowed, p.Timestamp) {
		errs = append(errs, field.NotSupported(field.NewPath("podsReady.timestamp"), p.Timestamp, allowed))
	}
	return errs
}

func (u *Usage) validate() (errs field.ErrorList) {
	for i, key := range u.Labels {
		errs = append(errs, metavalidation.ValidateLabelName(key, field.NewPath("usage.labels").Index(i))...)
	}
	for name, price := range u.Prices {
		if amount := price.Amount(); !(amount >= 0 && amount <= MaxPrice) {
			errs = append(errs, field.Invalid(field.NewPath("usage.prices").Key(string(name)), string(price), "must be a number from 0 to 1e12"))
		}
	}
	return errs
}
