package usage

import (
	"math"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// Prices are per unit-hour, in the units that Unit names.
type Prices map[v1.ResourceName]float64

// Unit names what a resource is counted in, and says how much of the resource one is.
func Unit(name v1.ResourceName) (unit string, size float64) {
	switch {
	case name == v1.ResourceCPU:
		return "core-hours", 1
	case name == v1.ResourceMemory || name == v1.ResourceEphemeralStorage || strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix):
		return "GiB-hours", 1 << 30
	case capacity.IsGPU(name):
		return "GPU-hours", 1
	default:
		return "unit-hours", 1
	}
}

// Requested is a pod's effective request x the time from its binding to end.
func Requested(pod *v1.Pod, end time.Time, prices Prices) *v1alpha1.Usage {
	return requestedFor(pod, hoursBetween(podstate.BoundAt(pod), end), prices)
}

func hoursBetween(start, end time.Time) float64 {
	return float64(max(0, end.Unix()-start.Unix())) / 3600
}

func requestedFor(pod *v1.Pod, hours float64, prices Prices) *v1alpha1.Usage {
	usage := &v1alpha1.Usage{Basis: v1alpha1.UsageBasis, Pods: 1, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{}}
	for name, request := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if request.Sign() > 0 {
			unit, size := Unit(name)
			amount := min(request.AsApproximateFloat64(), math.MaxInt64) / size * hours
			usage.Resources[name] = v1alpha1.ResourceUsage{Amount: amount, Unit: unit, Cost: amount * prices[name]}
			usage.Cost += amount * prices[name]
		}
	}
	return usage
}

// Add adds more to a total.
func Add(total *v1alpha1.Accounts, more v1alpha1.Accounts) {
	if more.Usage == nil {
		return
	}
	if total.Usage == nil {
		total.Usage = &v1alpha1.Usage{Basis: v1alpha1.UsageBasis}
	}
	for name, seconds := range more.ResourcesDuration {
		if total.ResourcesDuration == nil {
			total.ResourcesDuration = map[v1.ResourceName]int64{}
		}
		total.ResourcesDuration[name] = sum(total.ResourcesDuration[name], seconds)
	}
	u := total.Usage
	u.Pods, u.Cost = u.Pods+more.Usage.Pods, Tidy(u.Cost+more.Usage.Cost)
	for name, extra := range more.Usage.Resources {
		if u.Resources == nil {
			u.Resources = map[v1.ResourceName]v1alpha1.ResourceUsage{}
		}
		u.Resources[name] = v1alpha1.ResourceUsage{
			Amount: Tidy(u.Resources[name].Amount + extra.Amount), Unit: extra.Unit, Cost: Tidy(u.Resources[name].Cost + extra.Cost),
		}
	}
}

// Less is a total without a part of it.
func Less(total, part v1alpha1.Accounts) v1alpha1.Accounts {
	rest := *total.DeepCopy()
	if rest.Usage == nil || part.Usage == nil {
		return rest
	}
	for name := range rest.ResourcesDuration {
		rest.ResourcesDuration[name] -= part.ResourcesDuration[name]
	}
	rest.Usage.Pods, rest.Usage.Cost = rest.Usage.Pods-part.Usage.Pods, max(0, rest.Usage.Cost-part.Usage.Cost)
	for name, all := range rest.Usage.Resources {
		taken := part.Usage.Resources[name]
		rest.Usage.Resources[name] = v1alpha1.ResourceUsage{Unit: all.Unit, Amount: max(0, all.Amount-taken.Amount), Cost: max(0, all.Cost-taken.Cost)}
	}
	return rest
}

// Tidy rounds to 13 digits, so that 0.1 + 0.2 is shown as 0.3.
func Tidy(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 13, 64), 64)
	return rounded
}
