package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// visible lists things in every namespace if the user may, and else in one.
func visible[T runtime.Object](namespace string, listIn func(string) ([]T, error)) ([]T, error) {
	items, err := listIn(metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		return listIn(namespace)
	}
	return items, err
}

func holdsSlot(pod *v1.Pod) bool {
	_, task := runOf(pod)
	return pod.Spec.NodeName != "" && !podstate.Finished(pod) && !task.Done && task.Role == engine.Worker
}

// labelsOf are a pod's labels as limit objects see them.
func labelsOf(pod *v1.Pod, records []*v1alpha1.RunRecord) map[string]string {
	run, task := runOf(pod)
	owner := target{name: run, namespace: pod.Namespace}
	if task.PipelineLabel != "" {
		owner.pickRecord(records)
	}
	if owner.record == nil || owner.record.Status.Run == nil {
		return pod.Labels
	}
	return pipeline.Labels(pod, task, owner.record.Status.Run.Pipeline)
}

// explainLimit finds who has the slots of a limit.
func (e *env) explainLimit(x *explanation, pod *v1.Pod, limit v1alpha1.LimitReference) error {
	objects, err := e.limitObjects(pod.Namespace)
	if err != nil {
		return err
	}
	pods, podsErr := visible(pod.Namespace, e.pods)
	records, recordsErr := visible(pod.Namespace, e.records)
	if err := cmp.Or(podsErr, recordsErr); err != nil {
		return err
	}
	holdsPod, holdsRun := func(*v1.Pod) bool { return false }, func(*v1alpha1.RunRecord, v1alpha1.Slot) bool { return false }
	run, _ := runOf(pod)
	switch i := slices.IndexFunc(objects, func(l limitObject) bool { return l.name == name{limit.Kind, limit.Name} }); {
	case i >= 0:
		l, group := objects[i], limit.Key
		holdsPod = func(p *v1.Pod) bool {
			seen := labelsOf(p, records)
			return l.Spec.Unit != v1alpha1.UnitRuns && (l.selects(p.Namespace, seen) || l.selects(p.Namespace, p.Labels)) && pipeline.GroupOf(l.Spec.GroupBy, seen) == group
		}
		holdsRun = func(_ *v1alpha1.RunRecord, slot v1alpha1.Slot) bool { return l.owns(slot) && slot.Key == group }
		x.Remedy = fmt.Sprintf("Raise spec.max of %s %s, or wait for holders to end.", l.Kind, l.Name)
	case limit.Kind == v1alpha1.KindMaxParallelTasks:
		holdsPod = func(p *v1.Pod) bool {
			exempt, _ := annotation.Flag(p.Annotations, v1alpha1.AnnotationExempt)
			return p.Namespace == pod.Namespace && !exempt.V && slices.Contains(namesOf(p), cmp.Or(run, gangOf(pod)))
		}
		x.Remedy = fmt.Sprintf("Raise the annotation %s of the run, or wait for its tasks to end.", v1alpha1.AnnotationMaxParallelTasks)
	case limit.Kind == v1alpha1.KindMaxConcurrentRuns:
		holdsRun = func(record *v1alpha1.RunRecord, slot v1alpha1.Slot) bool {
			id, own := runLimitOf(record)
			return record.Namespace == pod.Namespace && slot.Limit == id && own == limit
		}
		x.Remedy = fmt.Sprintf("Wait for a holder to end, cancel one, or raise the annotation %s on all these runs.", v1alpha1.AnnotationMaxConcurrentRuns)
	}
	for _, p := range pods {
		if holdsSlot(p) && holdsPod(p) {
			x.HeldBy = append(x.HeldBy, titleOf(name{kindPod, p.Name}, p.Namespace, pod.Namespace))
		}
	}
	for _, record := range records {
		if status := record.Status.Run; status != nil && slices.ContainsFunc(status.Slots, func(slot v1alpha1.Slot) bool { return holdsRun(record, slot) }) {
			x.HeldBy = append(x.HeldBy, titleOf(nameOf(record), record.Namespace, pod.Namespace))
		}
	}
	return nil
}

func titleOf(n name, namespace, home string) string {
	if namespace != home {
		n.Name = namespace + "/" + n.Name
	}
	return n.String()
}

func reservedFor(facts reason.Facts) (holders []string) {
	for _, gang := range facts.ReservedFor() {
		holders = append(holders, "gang "+gang+" (held for it)")
	}
	return holders
}

// capacityHolders lists who has the capacity that a pod lacks, largest first, after the gangs that it is reserved for.
func (e *env) capacityHolders(pod *v1.Pod, facts reason.Facts) ([]string, error) {
	holders := reservedFor(facts)
	requests := capacity.Requests(pod)
	var lacking v1.ResourceName
	for _, resource := range facts.Resources() {
		if lacking == "" && requests[resource] > 0 {
			lacking = resource
		}
	}
	pods, err := visible(pod.Namespace, e.pods)
	taken := map[string]int64{}
	for _, p := range pods {
		if amount := capacity.Requests(p)[lacking]; amount > 0 && p.Spec.NodeName != "" && !podstate.Finished(p) {
			taken[titleOf(namesOf(p)[0], p.Namespace, pod.Namespace)] += amount
		}
	}
	for _, holder := range slices.SortedFunc(maps.Keys(taken), func(a, b string) int { return cmp.Or(cmp.Compare(taken[b], taken[a]), cmp.Compare(a, b)) }) {
		holders = append(holders, fmt.Sprintf("%s (%s %s)", holder, capacity.Format(lacking, taken[holder]), lacking))
	}
	return holders, err
}
