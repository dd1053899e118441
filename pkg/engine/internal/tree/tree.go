// Package tree reads decoded JSON without copying it. What is missing or of the wrong type reads as empty.
package tree

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Node is a JSON value.
type Node struct{ value any }

// Of is the top of an object.
func Of(obj *unstructured.Unstructured) Node { return Node{obj.Object} }

// Get follows a path of fields.
func (n Node) Get(path ...string) Node {
	for _, name := range path {
		fields, _ := n.value.(map[string]any)
		n = Node{fields[name]}
	}
	return n
}

// Exists reports whether there is a value.
func (n Node) Exists() bool { return n.value != nil }

// Or is the node if it exists, and else the other.
func (n Node) Or(other Node) Node {
	if n.Exists() {
		return n
	}
	return other
}

// Text is a string's value.
func (n Node) Text() string {
	text, _ := n.value.(string)
	return text
}

// True reports whether the value is the boolean true.
func (n Node) True() bool { return n.value == true }

// Int is an integer's value.
func (n Node) Int() int64 {
	number, _ := n.value.(int64)
	return number
}

// Time is a timestamp's value.
func (n Node) Time() time.Time {
	at, _ := time.Parse(time.RFC3339, n.Text())
	return at
}

// Duration is the value of a Go duration.
func (n Node) Duration() time.Duration {
	d, _ := time.ParseDuration(n.Text())
	return d
}

// Items yields a list's items.
func (n Node) Items(yield func(Node) bool) {
	items, _ := n.value.([]any)
	for _, item := range items {
		if !yield(Node{item}) {
			return
		}
	}
}

// Fields yields an object's fields.
func (n Node) Fields(yield func(string, Node) bool) {
	fields, _ := n.value.(map[string]any)
	for name, value := range fields {
		if !yield(name, Node{value}) {
			return
		}
	}
}

// Len counts an object's fields, or a list's items.
func (n Node) Len() int {
	items, _ := n.value.([]any)
	fields, _ := n.value.(map[string]any)
	return len(fields) + len(items)
}

// EachText visits every string at or below a path. Wherever it meets a list, it goes into each item.
func (n Node) EachText(visit func(string), path ...string) {
	switch value := n.value.(type) {
	case string:
		if len(path) == 0 {
			visit(value)
		}
	case []any:
		for _, item := range value {
			Node{item}.EachText(visit, path...)
		}
	case map[string]any:
		if len(path) > 0 {
			Node{value[path[0]]}.EachText(visit, path[1:]...)
			return
		}
		for _, field := range value {
			Node{field}.EachText(visit)
		}
	}
}
