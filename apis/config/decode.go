// Package config holds the arguments of Muster's plugins, as written under pluginConfig.
package config

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/json"
)

// Args is the arguments of Coscheduling or of ConcurrencyLimit.
type Args interface {
	CoschedulingArgs | ConcurrencyLimitArgs
}

// decode fills args, which holds the defaults, and names every field that it does not know.
func decode[T Args | PackingArgs](raw runtime.Object, args *T) error {
	if raw == nil {
		return nil
	}
	unknown, ok := raw.(*runtime.Unknown)
	if !ok {
		return fmt.Errorf("unexpected type %T", raw)
	}
	if len(unknown.Raw) == 0 {
		return nil
	}
	strict, err := json.UnmarshalStrict(unknown.Raw, args)
	return errors.Join(append(strict, err)...)
}

func within[T ~int32 | ~int64](path string, value, low, high T) field.ErrorList {
	if value < low || value > high {
		return field.ErrorList{field.Invalid(field.NewPath(path), int64(value), fmt.Sprintf("must be from %d to %d", low, high))}
	}
	return nil
}
