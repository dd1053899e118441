package argo

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/internal/tree"
)

// template is what matters of an Argo template. One with no calls is a pod, or nothing that Muster sees.
type template struct {
	daemon bool
	// podless is true for the templates that the controller or the agent runs.
	podless bool
	// timeout is how long its pod may wait for a node, or zero.
	timeout time.Duration
	calls   []call
	// targets holds those of the calls, by name.
	targets map[string]*template
	// repeats holds the number of items of the calls that list them.
	repeats map[string]int
}

// call is a task of a DAG, or a step.
type call struct {
	name string
	// target is nil when Argo has not stored the template yet, and for the barrier between two groups of steps.
	target  *template
	barrier bool
	after   []string
	repeats int
}

// library reads a Workflow's templates, each once.
type library struct {
	// sources are by scope and name; the Workflow's own scope is empty.
	sources map[string]tree.Node
	read    map[string]*template
	// depth is that of the template being read, and tooDeep is true if one was left out for it.
	depth   int
	tooDeep bool
	// written is the size of the calls that were read.
	written int
}

func newLibrary(spec, stored tree.Node) *library {
	l := &library{sources: map[string]tree.Node{}, read: map[string]*template{}}
	for source := range spec.Get("templates").Items {
		l.sources[source.Get("name").Text()] = source
	}
	maps.Insert(l.sources, stored.Fields)
	return l
}

func (l *library) find(scope, name string) *template {
	key := scope + name
	if source, exists := l.sources[key]; exists && l.read[key] == nil {
		l.read[key] = &template{}
		l.fill(l.read[key], scope, source)
	}
	return l.read[key]
}

func (l *library) fill(t *template, scope string, source tree.Node) {
	if l.depth > engine.MaxDepth {
		l.tooDeep = true
		return
	}
	l.depth++
	defer func() { l.depth-- }()
	t.daemon = source.Get("daemon").True()
	t.timeout = source.Get("timeout").Duration()
	if pending := source.Get("pendingTimeout").Duration(); pending > 0 && (t.timeout <= 0 || pending < t.timeout) {
		t.timeout = pending
	}
	t.podless = source.Get("suspend").Or(source.Get("http")).Or(source.Get("plugin")).Exists()
	for task := range source.Get("dag", "tasks").Items {
		c := l.call(scope, task)
		c.after = dependsOn(task.Get("depends").Text())
		if len(c.after) == 0 {
			task.EachText(func(name string) { c.after = append(c.after, name) }, "dependencies")
		}
		t.calls = append(t.calls, c)
	}
	var previous []string
	for group := range source.Get("steps").Items {
		barrier := call{name: fmt.Sprintf("(%d)", len(t.calls)), barrier: true, after: slices.Clone(previous)}
		for step := range group.Items {
			c := l.call(scope, step)
			c.after, barrier.after = previous, append(barrier.after, c.name)
			t.calls = append(t.calls, c)
		}
		t.calls, previous = append(t.calls, barrier), []string{barrier.name}
	}
	t.targets = make(map[string]*template, len(t.calls))
	t.repeats = map[string]int{}
	for _, c := range t.calls {
		if t.targets[c.name] = c.target; c.repeats > 1 {
			t.repeats[c.name] = min(c.repeats, engine.MaxNodes)
		}
		l.written += sizeOf(c.name) + sizeOf(c.after...)
	}
}

func (l *library) call(scope string, source tree.Node) call {
	count := source.Get("withSequence", "count")
	spelled, _ := strconv.Atoi(count.Text()) // it may be a number or a parameter instead
	c := call{name: source.Get("name").Text(), repeats: max(source.Get("withItems").Len(), spelled, int(count.Int()))}
	switch ref, inline := source.Get("templateRef"), source.Get("inline"); {
	case inline.Exists():
		c.target = &template{}
		l.fill(c.target, scope, inline)
	case ref.Get("clusterScope").True():
		c.target = l.find("cluster/"+ref.Get("name").Text()+"/", ref.Get("template").Text())
	case ref.Exists():
		c.target = l.find("namespaced/"+ref.Get("name").Text()+"/", ref.Get("template").Text())
	default:
		c.target = l.find(scope, source.Get("template").Text())
	}
	return c
}

// dependsOn lists the tasks that an expression such as "(a.Failed || b) && !c" names. Argo waits for all of them.
func dependsOn(expression string) []string {
	operands := strings.FieldsFunc(expression, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("&|!()", r) })
	for i, operand := range operands {
		operands[i], _, _ = strings.Cut(operand, ".")
	}
	return operands
}

// lookup follows a path of calls.
func (t *template) lookup(path string) *template {
	for name := range strings.SplitSeq(path, ".") {
		if t == nil {
			break
		}
		t = t.targets[name]
	}
	return t
}

// pods multiplies the loops along a path of calls.
func (t *template) pods(path string) int {
	pods := 1
	for name := range strings.SplitSeq(path, ".") {
		if t != nil {
			pods, t = min(pods*max(1, t.repeats[name]), engine.MaxNodes), t.targets[name]
		}
	}
	return pods
}
