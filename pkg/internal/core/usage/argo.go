// Package usage works out what pods kept from others, and keeps the totals of each record, by time and by labels.
package usage

import (
	"cmp"
	"maps"
	"math"
	"math/big"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Argo's defaults for a container that asks for nothing, and the amounts that count as one.
var (
	argoDefaults = v1.ResourceList{v1.ResourceCPU: resource.MustParse("100m"), v1.ResourceMemory: resource.MustParse("100Mi")}
	argoBases    = map[v1.ResourceName]int64{v1.ResourceMemory: 100 << 20, v1.ResourceStorage: 10 << 30, v1.ResourceEphemeralStorage: 10 << 30}
)

// ResourcesDuration is Argo Workflows' figure for a pod that has ended. A container that was not seen to terminate
// is taken to have run until end.
func ResourcesDuration(pod *v1.Pod, end time.Time) map[v1.ResourceName]int64 {
	seconds := map[string]int64{}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		seconds[status.Name] = secondsRun(status.State, end)
	}
	total := map[v1.ResourceName]int64{}
	podLevel := pod.Spec.Resources
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		own := &container.Resources
		if podLevel != nil && len(own.Limits)+len(own.Requests) == 0 {
			own, podLevel = podLevel, nil
		}
		amounts := maps.Clone(argoDefaults)
		maps.Copy(amounts, own.Limits)
		maps.Copy(amounts, own.Requests)
		for name, amount := range amounts {
			total[name] = sum(total[name], duration(amount, seconds[container.Name], cmp.Or(argoBases[name], 1)))
		}
	}
	return total
}

// secondsRun is 0 for a container that never started, which runtimes report with no time or one in 1970.
func secondsRun(state v1.ContainerState, end time.Time) int64 {
	var start time.Time
	switch {
	case state.Terminated != nil:
		start, end = state.Terminated.StartedAt.Time, state.Terminated.FinishedAt.Time
	case state.Running != nil:
		start = state.Running.StartedAt.Time
	}
	if start.UTC().Year() <= 1970 {
		return 0
	}
	return max(0, end.Unix()-start.Unix())
}

// duration is amount x seconds / base, rounded down, and at most the largest int64.
func duration(amount resource.Quantity, seconds, base int64) int64 {
	var milli *big.Int
	switch size := amount.AsApproximateFloat64(); {
	case size <= 0:
		return 0
	case size < math.MaxInt64/2000:
		milli = big.NewInt(amount.MilliValue())
	default:
		milli, _ = big.NewFloat(min(size, math.MaxInt64) * 1000).Int(nil)
	}
	milli.Mul(milli, big.NewInt(seconds)).Quo(milli, big.NewInt(base*1000))
	if !milli.IsInt64() {
		return math.MaxInt64
	}
	return milli.Int64()
}

func sum(a, b int64) int64 {
	if a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}
