package main

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/muster-scheduler/muster/apis/config"
)

// plugins are Muster's, each with the type of its arguments.
var plugins = []struct {
	name string
	args reflect.Type
}{
	{config.CoschedulingName, reflect.TypeFor[config.CoschedulingArgs]()},
	{config.ConcurrencyLimitName, reflect.TypeFor[config.ConcurrencyLimitArgs]()},
	{config.PackingName, reflect.TypeFor[config.PackingArgs]()},
}

func (c comments) writeArguments(page *strings.Builder) error {
	page.WriteString("# Plugin arguments\n\nThey go under `pluginConfig` in any one profile, and hold for all. An unknown field or a bad value stops start-up.\n")
	for _, plugin := range plugins {
		fmt.Fprintf(page, "\n## %s\n\n| Argument | Meaning |\n|---|---|\n", plugin.name)
		c.writeArgumentRows(page, "", plugin.args)
	}
	return nil
}

func (c comments) writeArgumentRows(page *strings.Builder, prefix string, t reflect.Type) {
	for _, f := range c.fields(t) {
		if f.comment == "" {
			continue
		}
		fmt.Fprintf(page, "| `%s%s` | %s |\n", prefix, f.key, cell(f.key, f.comment))
		if f.Type.Kind() == reflect.Struct {
			c.writeArgumentRows(page, prefix+f.key+".", f.Type)
		}
	}
}
