package tekton

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/internal/tree"
)

// allTasks is the barrier before the finally tasks. No task can have its name.
const allTasks = "(tasks)"

// referenceFields are where a result reference makes an edge. Elsewhere, as in a displayName or a subPath, Tekton
// substitutes it without waiting.
var referenceFields = func() [][]string {
	fields := [][]string{
		{"params", "value"}, {"matrix", "params", "value"}, {"matrix", "include", "params", "value"},
		{"when", "input"}, {"when", "values"}, {"when", "cel"},
	}
	for _, list := range []string{"steps", "sidecars"} {
		for _, field := range []string{"name", "image", "script", "workingDir", "command", "args", "env"} {
			fields = append(fields, []string{"taskSpec", list, field})
		}
	}
	return fields
}()

// Plan implements engine.RunReader.
func (Adapter) Plan(obj *unstructured.Unstructured) engine.Plan {
	top := tree.Of(obj)
	spec := top.Get("status", "pipelineSpec").Or(top.Get("spec", "pipelineSpec"))
	if !spec.Exists() {
		return engine.Plan{Pending: top.Get("spec", "pipelineRef").Exists()}
	}
	var nodes []engine.Node
	pods := map[string]int{}
	barrier := engine.Node{Name: allTasks, Barrier: true}
	for task := range spec.Get("tasks").Items {
		node := engine.Node{Name: task.Get("name").Text()}
		task.EachText(func(name string) { node.After = append(node.After, name) }, "runAfter")
		for _, field := range referenceFields {
			task.EachText(func(text string) { node.After = appendReferences(node.After, text) }, field...)
		}
		noteMatrix(pods, task)
		nodes, barrier.After = append(nodes, node), append(barrier.After, node.Name)
	}
	for task := range spec.Get("finally").Items {
		noteMatrix(pods, task)
		nodes = append(nodes, engine.Node{Name: task.Get("name").Text(), After: []string{allTasks}})
	}
	return engine.Plan{Nodes: append(nodes, barrier), Pods: func(task string) int { return max(1, pods[task]) }}
}

// noteMatrix counts the combinations of the values that a task's matrix lists, or else those that it includes.
func noteMatrix(pods map[string]int, task tree.Node) {
	combinations := 1
	for param := range task.Get("matrix", "params").Items {
		combinations = min(combinations*max(1, param.Get("value").Len()), engine.MaxNodes)
	}
	if !task.Get("matrix", "params").Exists() {
		combinations = min(task.Get("matrix", "include").Len(), engine.MaxNodes)
	}
	if combinations > 1 {
		pods[task.Get("name").Text()] = combinations
	}
}

// appendReferences adds the task of each $(tasks.TASK.results.RESULT) in a text. It reads each byte once.
func appendReferences(tasks []string, text string) []string {
	for {
		_, rest, found := strings.Cut(text, "$(tasks.")
		end := strings.IndexAny(rest, "$()")
		if !found || end < 0 {
			return tasks
		}
		task, path, _ := strings.Cut(rest[:end], ".")
		if result, ok := strings.CutPrefix(path, "results"); ok && task != "" && rest[end] == ')' && len(result) > 1 && (result[0] == '.' || result[0] == '[') {
			tasks = append(tasks, task)
		}
		text = rest[end:]
	}
}
