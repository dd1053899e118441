package main

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
)

// schema is the part of JSON Schema, draft 7, that the chart uses.
type schema struct {
	Draft       string            `json:"$schema,omitempty"`
	Comment     string            `json:"$comment,omitempty"`
	Ref         string            `json:"$ref,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        []string          `json:"type,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	Minimum     json.Number       `json:"minimum,omitempty"`
	Maximum     json.Number       `json:"maximum,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	MinItems    int               `json:"minItems,omitempty"`
	MaxItems    int               `json:"maxItems,omitempty"`
	UniqueItems bool              `json:"uniqueItems,omitempty"`
	Required    []string          `json:"required,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	// EachProperty is for a map, and has the one key "", which matches any name.
	EachProperty         map[string]schema `json:"patternProperties,omitempty"`
	AdditionalProperties *bool             `json:"additionalProperties,omitempty"`
	AllOf                []schema          `json:"allOf,omitempty"`
	If                   *schema           `json:"if,omitempty"`
	Then                 *schema           `json:"then,omitempty"`
	Else                 *schema           `json:"else,omitempty"`
	Definitions          map[string]schema `json:"definitions,omitempty"`
}

func ofType(names ...string) schema { return schema{Type: names} }

func oneOf(words ...string) schema {
	var s schema
	for _, word := range words {
		s.Enum = append(s.Enum, fmt.Appendf(nil, "%q", word))
	}
	return s
}

func (s schema) matching(pattern string) schema {
	s.Pattern = pattern
	return s
}

func (s schema) within(low, high int64) schema {
	s.Minimum, s.Maximum = json.Number(fmt.Sprint(low)), json.Number(fmt.Sprint(high))
	return s
}

// orNull also accepts a key with nothing after it, or only comments.
func (s schema) orNull() schema {
	if s.Type != nil && !slices.Contains(s.Type, "null") {
		s.Type = append(slices.Clone(s.Type), "null")
	}
	if s.Enum != nil {
		s.Enum = append(slices.Clone(s.Enum), []byte("null"))
	}
	return s
}

// orEmpty also accepts {} for a list and [] for a map, since a template cannot tell them apart.
func (s schema) orEmpty() schema {
	s.If = &schema{Enum: []json.RawMessage{[]byte("null"), []byte("{}"), []byte("[]"), []byte(`""`)}}
	s.Else, s.Type = &schema{Type: s.Type}, nil
	return s
}

// schemas makes the schemas of Go types.
type schemas struct {
	comments
	// special has the types whose JSON does not follow from their kind.
	special map[reflect.Type]schema
	// definitions has each struct that is not the chart's own.
	definitions map[string]schema
}

func (g *schemas) of(t reflect.Type) schema {
	if s, found := g.special[t]; found {
		return s
	}
	switch t.Kind() {
	case reflect.Pointer:
		return g.of(t.Elem())
	case reflect.Bool:
		return ofType("boolean")
	case reflect.String:
		return ofType("string")
	case reflect.Int32:
		return ofType("integer").within(math.MinInt32, math.MaxInt32)
	case reflect.Int64:
		return ofType("integer")
	case reflect.Float32:
		return ofType("number")
	case reflect.Slice:
		return schema{Type: []string{"array"}, Items: new(g.of(t.Elem()))}
	case reflect.Map:
		return schema{Type: []string{"object"}, EachProperty: map[string]schema{"": g.of(t.Elem()).orNull()}}
	case reflect.Struct:
		if isChart(t) {
			return g.object(t)
		}
		name := definitionName(t)
		if _, found := g.definitions[name]; !found {
			g.definitions[name] = g.object(t).orNull()
		}
		return schema{Ref: "#/definitions/" + name}
	default:
		panic(fmt.Sprint("no schema for the type ", t))
	}
}

func (g *schemas) object(t reflect.Type) schema {
	s := schema{Type: []string{"object"}, Properties: map[string]schema{}, AdditionalProperties: new(false)}
	for _, f := range g.fields(t) {
		s.Properties[f.key] = g.property(f)
	}
	return s
}

// property also reads the tags enum and range.
func (g *schemas) property(f field) schema {
	s := g.of(f.Type)
	if words, found := f.Tag.Lookup("enum"); found {
		s = oneOf(strings.Split(words, ",")...)
	}
	if low, high, found := strings.Cut(f.Tag.Get("range"), ","); found {
		s.Minimum, s.Maximum = json.Number(low), json.Number(high)
	}
	s.Description = strings.Join(strings.Fields(f.comment), " ")
	if kind := f.Type.Kind(); f.ofChart && (kind == reflect.Slice || kind == reflect.Map) {
		return s.orEmpty()
	}
	return s.orNull()
}
