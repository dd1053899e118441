package workload

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// UnknownKeys describes the muster.dev/ keys on a workload's own metadata that have no effect. One that is on a pod
// template too does no harm, and nothing matters on a Job that has ended.
func UnknownKeys(object *unstructured.Unstructured) []string {
	own := metav1.ObjectMeta{Annotations: annotation.Ours(object.GetAnnotations()), Labels: annotation.Ours(object.GetLabels())}
	if len(own.Annotations)+len(own.Labels) == 0 {
		return nil
	}
	place := annotation.OnWorkload
	for _, template := range podTemplates(object) {
		if gang, _ := asksForGang(&template); gang && template.Labels[pgv1alpha1.PodGroupLabel] == "" {
			place |= annotation.OnImpliedGang
		}
		for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(template.Annotations)), maps.Keys(template.Labels)) {
			delete(own.Annotations, key)
			delete(own.Labels, key)
		}
	}
	if j, _, _ := ReadJob(object); object.GetKind() == KindJob && (j.Complete || j.Failed) {
		return nil
	}
	return annotation.Unknown(&own, place)
}

// podTemplates lists what can be decoded of their metadata. A workload that cannot be is reported when it is sized.
func podTemplates(object *unstructured.Unstructured) (templates []metav1.ObjectMeta) {
	switch object.GetKind() {
	case KindJob:
		j, _ := decode[job](object)
		return append(templates, j.Spec.Template.Metadata)
	case KindJobSet:
		set, _ := decode[jobSet](object)
		for _, j := range set.Spec.ReplicatedJobs {
			templates = append(templates, j.Template.Spec.Template.Metadata)
		}
	case KindLWS:
		for _, name := range []string{leaderTemplate, workerTemplate} {
			if meta, found := lwsTemplate(object, name); found {
				templates = append(templates, meta)
			}
		}
	}
	return templates
}
