package config

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ConcurrencyLimitName is the name of the plugin that enforces limits.
const ConcurrencyLimitName = "ConcurrencyLimit"

// ConcurrencyLimitArgs configures the ConcurrencyLimit plugin.
type ConcurrencyLimitArgs struct {
	metav1.TypeMeta `json:",inline"`

	// runIdleSeconds is how long a run known only by labels may have no pod before it gives up its run slot.
	// Default 60.
	RunIdleSeconds Seconds `json:"runIdleSeconds"`
	// criticalPathHoldSeconds is how long a free slot waits for the pod of a task that is ready and has a longer
	// remaining path than those that wait. Default 2; 0 turns that off.
	CriticalPathHoldSeconds Seconds `json:"criticalPathHoldSeconds"`
}

// DecodeConcurrencyLimitArgs reads, defaults and checks the arguments. raw is nil when none are given.
func DecodeConcurrencyLimitArgs(raw runtime.Object) (ConcurrencyLimitArgs, error) {
	args := ConcurrencyLimitArgs{RunIdleSeconds: 60, CriticalPathHoldSeconds: 2}
	err := decode(raw, &args)
	if err == nil {
		err = slices.Concat(
			within("runIdleSeconds", args.RunIdleSeconds, 0, MaxSeconds),
			within("criticalPathHoldSeconds", args.CriticalPathHoldSeconds, 0, MaxSeconds),
		).ToAggregate()
	}
	if err != nil {
		return args, fmt.Errorf("arguments of ConcurrencyLimit: %w", err)
	}
	return args, nil
}
