package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"reflect"
	"strings"
)

// comments holds the comment of each field of the plugins' arguments and the chart's values, by package.Type.Field.
type comments map[string]string

func readComments(dirs ...string) (comments, error) {
	all := comments{}
	for _, dir := range dirs {
		paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
		if err != nil {
			return nil, err
		}
		for _, name := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			if err != nil {
				return nil, err
			}
			all.add(file)
		}
	}
	return all, nil
}

func (c comments) add(file *ast.File) {
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.TypeSpec)
		if !ok {
			continue
		}
		if s, ok := spec.Type.(*ast.StructType); ok {
			for _, f := range s.Fields.List {
				for _, name := range f.Names {
					c[file.Name.Name+"."+spec.Name.Name+"."+name.Name] = f.Doc.Text()
				}
			}
		}
	}
}

// field is a key of a YAML object.
type field struct {
	reflect.StructField
	key string
	// comment is empty for a field of Kubernetes' own types.
	comment string
	// ofChart is false for the plugins' arguments and Kubernetes' fields.
	ofChart bool
}

// fields lists a struct's keys, with those of the structs that it embeds.
func (c comments) fields(t reflect.Type) []field {
	var all []field
	for f := range t.Fields() {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if key == "" && f.Anonymous {
			all = append(all, c.fields(f.Type)...)
		} else if key != "" && key != "-" {
			all = append(all, field{StructField: f, key: key, comment: c[t.String()+"."+f.Name], ofChart: isChart(t)})
		}
	}
	return all
}

// isChart reports whether a type is one of this package's.
func isChart(t reflect.Type) bool { return t.PkgPath() == reflect.TypeFor[values]().PkgPath() }

// definitionName tells apart the types of Kubernetes' many packages named v1.
func definitionName(t reflect.Type) string { return path.Base(path.Dir(t.PkgPath())) + "." + t.Name() }
