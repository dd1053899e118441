package argo

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/internal/tree"
)

// The paths of the two templates that a Workflow starts by itself. Names in parentheses are no task's.
const (
	entrypoint = "(entrypoint)"
	onExit     = "onExit"
)

// Plan implements engine.RunReader. Each call of a nested template becomes nodes of its own, named by their path.
func (Adapter) Plan(obj *unstructured.Unstructured) engine.Plan {
	top := tree.Of(obj)
	spec := effectiveSpec(top)
	templates := newLibrary(spec, top.Get("status", "storedTemplates"))
	main, exit := templates.find("", spec.Get("entrypoint").Text()), templates.find("", spec.Get("onExit").Text())
	if main == nil {
		return engine.Plan{Pending: spec.Get("workflowTemplateRef").Exists()}
	}
	f := &flattener{open: map[*template]bool{}, allowed: freeSize + mostExpansion*templates.written}
	if templates.tooDeep {
		f.problem = tooDeep
	}
	f.add(entrypoint, "", main, nil)
	if exit != nil {
		f.add(onExit, onExit+".", exit, []string{entrypoint})
	}
	roots := &template{targets: map[string]*template{entrypoint: main, onExit: exit}}
	templateOf := func(task string) *template { return cmp.Or(main.lookup(task), roots.lookup(task), &template{}) }
	plan := engine.Plan{
		Nodes: f.nodes, Problem: f.problem,
		IsHelper: func(task string) bool { return templateOf(task).daemon },
		Timeout:  func(task string) time.Duration { return templateOf(task).timeout },
		Pods:     func(task string) int { return max(main.pods(task), roots.pods(task)) },
	}
	if plan.Problem != "" {
		plan.Nodes = nil
	}
	return plan
}

// A graph may take freeSize bytes, and mostExpansion times those of the calls as they are written, so that its memory
// is in proportion to its object.
const freeSize, mostExpansion = 2 << 20, 16

var tooDeep = fmt.Sprintf("its templates nest more than %d deep", engine.MaxDepth)

// sizeOf is the memory of some names.
func sizeOf(names ...string) (bytes int) {
	const header = 16
	for _, name := range names {
		bytes += header + len(name)
	}
	return bytes
}

type flattener struct {
	nodes []engine.Node
	edges int
	// allowed is how many more bytes the names may take.
	allowed int
	// open holds the templates that are being expanded.
	open    map[*template]bool
	problem string
}

// add expands one call. The node with the call's name is its pod, or the barrier at its end.
func (f *flattener) add(name, prefix string, t *template, after []string) {
	switch {
	case f.problem != "":
	case f.open[t]:
		f.problem = "its templates are recursive"
	case t == nil || len(t.calls) == 0:
		f.emit(engine.Node{Name: name, After: after, Barrier: t != nil && t.podless})
	case len(f.open) >= engine.MaxDepth:
		f.problem = tooDeep
	default:
		f.open[t] = true
		f.expand(name, prefix, t, after)
		delete(f.open, t)
	}
}

func (f *flattener) expand(name, prefix string, t *template, after []string) {
	start, end := engine.Node{Name: name + "(start)", After: after, Barrier: true}, engine.Node{Name: name, Barrier: true}
	f.emit(start)
	for _, c := range t.calls {
		if f.spend(sizeOf(start.Name, c.name, c.name) + sizeOf(c.after...) + (2+len(c.after))*len(prefix)); f.problem != "" {
			return
		}
		before := []string{start.Name}
		for _, other := range c.after {
			before = append(before, prefix+other)
		}
		if c.barrier {
			f.emit(engine.Node{Name: prefix + c.name, After: before, Barrier: true})
		} else {
			f.add(prefix+c.name, prefix+c.name+".", c.target, before)
		}
		end.After = append(end.After, prefix+c.name)
	}
	f.emit(end)
}

// spend is called before names are made.
func (f *flattener) spend(bytes int) {
	if f.allowed -= bytes; f.allowed < 0 && f.problem == "" {
		f.problem = fmt.Sprintf("its templates expand to more than %d MiB plus %d times their own size", freeSize>>20, mostExpansion)
	}
}

// emit stops at the size limit, since a few templates that each call the next twice expand without bound.
func (f *flattener) emit(node engine.Node) {
	f.nodes, f.edges = append(f.nodes, node), f.edges+len(node.After)
	if len(f.nodes) > engine.MaxNodes || f.edges > engine.MaxEdges {
		f.problem = fmt.Sprintf("its templates expand to more than %d tasks or %d edges", engine.MaxNodes, engine.MaxEdges)
	}
}
