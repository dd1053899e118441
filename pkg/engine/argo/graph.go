package argo

import (
	"cmp"
	"fmt"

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
	spec := top.Get("status", "storedWorkflowTemplateSpec").Or(top.Get("spec"))
	templates := newLibrary(spec, top.Get("status", "storedTemplates"))
	main, exit := templates.find("", spec.Get("entrypoint").Text()), templates.find("", spec.Get("onExit").Text())
	if main == nil {
		return engine.Plan{Pending: spec.Get("workflowTemplateRef").Exists()}
	}
	exits := &template{calls: []call{{name: onExit, target: exit}}}
	f := &flattener{open: map[*template]bool{}}
	f.add(entrypoint, "", main, nil)
	if exit != nil {
		f.add(onExit, onExit+".", exit, []string{entrypoint})
	}
	plan := engine.Plan{Nodes: f.nodes, Problem: f.problem, IsHelper: func(task string) bool {
		t := cmp.Or(main.lookup(task), exits.lookup(task))
		return t != nil && t.daemon
	}}
	if plan.Problem != "" {
		plan.Nodes = nil
	}
	return plan
}

type flattener struct {
	nodes []engine.Node
	edges int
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
		if f.problem != "" {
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

// emit stops at the size limit, since a few templates that each call the next twice expand without bound.
func (f *flattener) emit(node engine.Node) {
	f.nodes, f.edges = append(f.nodes, node), f.edges+len(node.After)
	if len(f.nodes) > engine.MaxNodes || f.edges > engine.MaxEdges {
		f.problem = fmt.Sprintf("its templates expand to more than %d tasks or %d edges", engine.MaxNodes, engine.MaxEdges)
	}
}
