package sim

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

func keyOf(run *unstructured.Unstructured) pipeline.ObjectKey {
	return pipeline.ObjectKey{Kind: run.GetKind(), Namespace: run.GetNamespace(), Name: run.GetName()}
}

// Runs lists the PipelineRuns, Workflows and the like, by name. They must not be changed.
func (c *Cluster) Runs() []*unstructured.Unstructured {
	return slices.SortedFunc(maps.Values(c.runs), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetUID(), b.GetUID()))
	})
}

// CreateRun adds a copy of a run's object, and returns its key and its UID. No engine acts on it.
func (c *Cluster) CreateRun(template *unstructured.Unstructured) (pipeline.ObjectKey, types.UID) {
	run := template.DeepCopy()
	run.SetUID(types.UID(run.GetName() + "." + c.nextVersion()))
	run.SetCreationTimestamp(c.timestamp())
	c.runs[keyOf(run)] = run
	c.reportRun(keyOf(run))
	return keyOf(run), run.GetUID()
}

// EditRun changes a run's object, unless it is gone.
func (c *Cluster) EditRun(key pipeline.ObjectKey, edit func(*unstructured.Unstructured)) {
	if run := c.runs[key]; run != nil {
		edit(run)
		c.reportRun(key)
	}
}

// DeleteRun removes a run's object, and not its pods.
func (c *Cluster) DeleteRun(key pipeline.ObjectKey) {
	delete(c.runs, key)
	c.admitter.Step(admission.RunChanged{Key: key})
}

// readers lists the engines whose runs are objects.
func (c *Cluster) readers() (readers []engine.RunReader) {
	for _, adapter := range c.config.Runs.Engines {
		if reader, ok := adapter.(engine.RunReader); ok {
			readers = append(readers, reader)
		}
	}
	return readers
}

func (c *Cluster) reportRun(key pipeline.ObjectKey) {
	for _, reader := range c.readers() {
		if reader.Kind() == key.Kind {
			c.admitter.Step(admission.RunChanged{Key: key, Object: pipeline.ReadObject(reader, c.runs[key])})
		}
	}
}

// lookup reads no templates, since the cluster has none.
func (c *Cluster) lookup() {
	for _, reader := range c.readers() {
		var answers []admission.Event
		for _, q := range c.admitter.Questions(reader.Kind()) {
			answer := admission.RunRead{Question: q}
			if q.Version != "" {
				answer.Details = pipeline.ReadDetails(reader, c.runs[q.Key])
				answer.Details.CannotCancel = c.CannotCancel
			}
			answers = append(answers, answer)
		}
		c.admitter.Step(answers...)
	}
}

func (c *Cluster) cancel(id subject.ID, refused bool) {
	key, decision := pipeline.ObjectKey{Kind: id.Subject.Kind, Namespace: id.Namespace, Name: id.Subject.Name}, c.admitter.Cancellation(id)
	for _, reader := range c.readers() {
		switch canceller, can := reader.(engine.Canceller); {
		case !can || reader.Kind() != key.Kind || decision == nil || reader.Run(c.runs[key]).Stopping:
		case refused:
			c.admitter.Step(admission.CancelRefused{Run: id, Cause: pipeline.NoRight(reader.Resource().Resource)})
		default:
			field, value := canceller.Cancel(decision.Graceful)
			c.EditRun(key, func(run *unstructured.Unstructured) {
				c.check(unstructured.SetNestedField(run.Object, value, field...))
			})
		}
	}
}
