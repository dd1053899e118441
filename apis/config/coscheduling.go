package config

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// CoschedulingName is the name of the plugin that schedules gangs.
const CoschedulingName = "Coscheduling"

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
	PodGroupRejectPercentage int32 `json:"podGroupRejectPercentage"`
}

// DecodeCoschedulingArgs reads, defaults and checks the arguments. raw is nil when none are given.
func DecodeCoschedulingArgs(raw runtime.Object) (CoschedulingArgs, error) {
	args := CoschedulingArgs{
		PodGroupBackoffSeconds: 1,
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
		within("permitWaitingTimeSeconds", a.PermitWaitingTimeSeconds, 0, maxSeconds),
		within("podGroupBackoffSeconds", a.PodGroupBackoffSeconds, 0, maxSeconds),
		within("podGroupMaxBackoffSeconds", a.PodGroupMaxBackoffSeconds, max(0, a.PodGroupBackoffSeconds), maxSeconds),
		within("podGroupRejectPercentage", a.PodGroupRejectPercentage, 0, 100),
	).ToAggregate()
}
