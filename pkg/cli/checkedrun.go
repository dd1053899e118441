package cli

import (
	"cmp"
	"maps"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// checkedRun is a run that has not ended, or a gang or pod that stands for one, with all that can set its limits.
type checkedRun struct {
	title string
	pods  []*v1.Pod
	// object is nil for a run that is known only by its pods.
	object *pipeline.Object
	// live holds the annotations of the object and its templates, and unknown describes their other keys.
	live    map[string]string
	unknown []string
}

// readRuns returns what the user may see, and the first error.
func (d *doctor) readRuns() (runs []*checkedRun, firstErr error) {
	byTitle := map[string]*checkedRun{}
	for _, adapter := range engines {
		reader, ok := adapter.(engine.RunReader)
		if !ok {
			continue
		}
		firstErr = cmp.Or(firstErr, d.eachObject(reader.Resource(), func(full *unstructured.Unstructured) (err error) {
			run := &checkedRun{title: d.titleOfObject(full), object: pipeline.ReadObject(reader, full)}
			if byTitle[run.title] = run; !run.object.Ended && run.object.Parent.Name == "" {
				runs, err = append(runs, run), d.readKeys(run, reader, full)
			}
			return err
		}))
	}
	for _, pod := range d.live {
		owner, task := runOf(pod)
		if task.Role == engine.Outsider {
			continue
		}
		title := titleOf(cmp.Or(owner, namesOf(pod)[0]), pod.Namespace, d.namespace)
		if byTitle[title] == nil {
			byTitle[title] = &checkedRun{title: title}
			runs = append(runs, byTitle[title])
		}
		byTitle[title].pods = append(byTitle[title].pods, pod)
	}
	return runs, cmp.Or(d.podsErr, firstErr)
}

// readKeys passes over a template that the user may not see, as is usual for those of the cluster.
func (d *doctor) readKeys(run *checkedRun, reader engine.RunReader, full *unstructured.Unstructured) error {
	live, templates, err := d.Inherited(d.ctx, reader, full)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	maps.Copy(live, run.object.Annotations)
	run.live, run.unknown = live, prefixed(run.title, annotation.Unknown(full, run.object.Place()))
	for _, t := range templates {
		run.unknown = append(run.unknown, prefixed(d.titleOfObject(t), annotation.Unknown(t, annotation.OnRun))...)
	}
	return nil
}

func (run *checkedRun) review() []string {
	annotations, named := map[string]string{}, run.object != nil && !run.object.Inline
	for _, pod := range oldestFirst(run.pods) {
		_, task := runOf(pod)
		maps.Copy(annotations, pod.Annotations)
		named = named || pod.Labels[v1alpha1.LabelPipeline] != "" || task.Pipeline != "" && task.PipelineLabel == ""
	}
	maps.Copy(annotations, run.live)
	return pipeline.Review(annotations, named, run.object != nil)
}
