package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func writeAPI(page *strings.Builder) error {
	page.WriteString("# API\n\nThe kinds of `muster.dev/v1alpha1`. The PodGroup is described under [gang scheduling](../gangs.md).\n")
	paths, err := filepath.Glob("manifests/crds/muster.dev_*.yaml")
	if err != nil {
		return err
	}
	for _, path := range slices.Backward(paths) {
		var crd apiextensionsv1.CustomResourceDefinition
		data, err := os.ReadFile(path)
		if err = errors.Join(err, yaml.Unmarshal(data, &crd)); err != nil {
			return err
		}
		top := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n", crd.Spec.Names.Kind, cell("", top.Description))
		described := map[string]bool{}
		writeFields(page, "spec", top.Properties["spec"], described)
		writeFields(page, "status", top.Properties["status"], described)
	}
	return nil
}

// writeFields lists the fields below one. Those of a type that was described already are left out.
func writeFields(page *strings.Builder, path string, props apiextensionsv1.JSONSchemaProps, described map[string]bool) {
	switch {
	case props.Items != nil:
		path, props = path+"[]", *props.Items.Schema
	case props.AdditionalProperties != nil:
		path, props = path+".*", *props.AdditionalProperties.Schema
	}
	names := slices.Sorted(maps.Keys(props.Properties))
	if described[fmt.Sprint(names)] || path == "status.conditions[]" {
		return
	}
	described[fmt.Sprint(names)] = true
	for _, name := range names {
		field := props.Properties[name]
		fmt.Fprintf(page, "| `%s.%s` | %s | %s |\n", path, name, cmp.Or(field.Format, field.Type), cell(name, field.Description))
		writeFields(page, path+"."+name, field, described)
	}
}
