package devices

import (
	"context"

	resourceapi "k8s.io/api/resource/v1"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
)

// Selectors evaluates those of classes and claims, and compiles each only once.
type Selectors struct{ compiled *cel.Cache }

// NewSelectors returns Selectors that know what the feature gates allow.
func NewSelectors() Selectors {
	const expressions = 100
	gates := feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)
	return Selectors{cel.NewCache(expressions, cel.Features{EnableConsumableCapacity: gates.EnableDRAConsumableCapacity, EnableListTypeAttributes: gates.EnableDRAListTypeAttributes})}
}

// Selects reports whether a device passes all selectors. It does not if one fails.
func (s Selectors) Selects(ctx context.Context, selectors []resourceapi.DeviceSelector, driver string, device *resourceapi.Device) (bool, error) {
	input := cel.Device{Driver: driver, AllowMultipleAllocations: device.AllowMultipleAllocations, Attributes: device.Attributes, Capacity: device.Capacity}
	for _, selector := range selectors {
		if selector.CEL == nil {
			continue
		}
		compiled := s.compiled.GetOrCompile(selector.CEL.Expression)
		if compiled.Error != nil {
			return false, compiled.Error
		}
		if matches, _, err := compiled.DeviceMatches(ctx, input); err != nil || !matches {
			return false, err
		}
	}
	return true, nil
}
