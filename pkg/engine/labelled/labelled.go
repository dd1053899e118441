// Package labelled adapts any engine whose pods carry the labels muster.dev/run and muster.dev/pipeline.
package labelled

import (
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
)

// Adapter reads the labels.
type Adapter struct{}

var _ engine.Adapter = Adapter{}

// Kind implements engine.Adapter.
func (Adapter) Kind() string { return "Run" }

// Task implements engine.Adapter.
func (Adapter) Task(pod *v1.Pod) (engine.Task, bool) {
	run := pod.Labels[v1alpha1.LabelRun]
	return engine.Task{Run: engine.Ref{Name: run}, Pipeline: pod.Labels[v1alpha1.LabelPipeline], Name: pod.Labels[v1alpha1.LabelTask]}, run != ""
}
