package config

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// PackingName is the name of the plugin that scores nodes so that GPUs stay together.
const PackingName = "Packing"

// PackingArgs configures the Packing plugin.
type PackingArgs struct {
	metav1.TypeMeta `json:",inline"`

	// ignoredResources are the extended resources and the DRA drivers whose devices are plentiful, and so not worth
	// packing. Default none.
	IgnoredResources []v1.ResourceName `json:"ignoredResources"`
}

// DecodePackingArgs reads and checks the arguments. raw is nil when none are given.
func DecodePackingArgs(raw runtime.Object) (PackingArgs, error) {
	var args PackingArgs
	err := decode(raw, &args)
	for i, name := range args.IgnoredResources {
		if problems := content.IsLabelKey(string(name)); err == nil && len(problems) > 0 {
			err = field.Invalid(field.NewPath("ignoredResources").Index(i), name, problems[0])
		}
	}
	if err != nil {
		return args, fmt.Errorf("arguments of Packing: %w", err)
	}
	return args, nil
}
