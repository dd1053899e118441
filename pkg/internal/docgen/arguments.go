package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/muster-scheduler/muster/apis/config"
)

func writeArguments(page *strings.Builder) error {
	structs := map[string]*ast.StructType{}
	for _, name := range []string{"coscheduling.go", "concurrencylimit.go", "packing.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join("apis", "config", name), nil, parser.ParseComments)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				structs[spec.Name.Name], _ = spec.Type.(*ast.StructType)
			}
		}
	}
	page.WriteString("# Plugin arguments\n\nThey go under `pluginConfig` in any one profile, and hold for all. An unknown field or a bad value stops start-up.\n")
	for _, plugin := range []string{config.CoschedulingName, config.ConcurrencyLimitName, config.PackingName} {
		fmt.Fprintf(page, "\n## %s\n\n| Argument | Meaning |\n|---|---|\n", plugin)
		writeStruct(page, "", structs[plugin+"Args"], structs)
	}
	return nil
}

func writeStruct(page *strings.Builder, prefix string, s *ast.StructType, structs map[string]*ast.StructType) {
	for _, field := range s.Fields.List {
		if len(field.Names) == 0 {
			continue
		}
		name := reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json")
		fmt.Fprintf(page, "| `%s%s` | %s |\n", prefix, name, cell(name, field.Doc.Text()))
		if kind, ok := field.Type.(*ast.Ident); ok && structs[kind.Name] != nil {
			writeStruct(page, prefix+name+".", structs[kind.Name], structs)
		}
	}
}
