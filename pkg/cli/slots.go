package cli

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

func holdsSlot(pod *v1.Pod) bool {
	_, task := runOf(pod)
	return takesRoom(pod) && !task.Done && task.Role == engine.Worker
}

// labelsOf are a pod's labels as limit objects see them.
func labelsOf(pod *v1.Pod, records []*v1alpha1.RunRecord) map[string]string {
	if run, task := runOf(pod); task.PipelineLabel != "" {
		if record := recordOf(namespaced{pod.Namespace, run}, records); record != nil && record.Status.Run != nil {
			return pipeline.Labels(pod, task, record.Status.Run.Pipeline)
		}
	}
	return pod.Labels
}

// slotUse is who has the slots of the limit that a pod waits for, and how to get more of them.
type slotUse struct {
	holdsPod func(*v1.Pod) bool
	holdsRun func(*v1alpha1.RunRecord, v1alpha1.Slot) bool
	raise    string
}

func slotUseOf(pod *v1.Pod, limit v1alpha1.LimitReference, objects []limitObject, records []*v1alpha1.RunRecord) slotUse {
	use := slotUse{
		holdsPod: func(*v1.Pod) bool { return false }, holdsRun: func(*v1alpha1.RunRecord, v1alpha1.Slot) bool { return false },
		raise: fmt.Sprintf("Raise spec.max of %s %s", limit.Kind, limit.Name),
	}
	run, _ := runOf(pod)
	switch i := slices.IndexFunc(objects, func(l limitObject) bool { return l.name == name{limit.Kind, limit.Name} }); {
	case i >= 0:
		l, group := objects[i], limit.Key
		use.holdsPod = func(p *v1.Pod) bool {
			seen := labelsOf(p, records)
			own, _ := runOf(p)
			return (l.Spec.Unit != v1alpha1.UnitRuns || own.Name == "") && (l.selects(p.Namespace, seen) || l.selects(p.Namespace, p.Labels)) && pipeline.GroupOf(l.Spec.GroupBy, seen) == group
		}
		use.holdsRun = func(_ *v1alpha1.RunRecord, slot v1alpha1.Slot) bool { return l.owns(slot) && slot.Key == group }
	case limit.Kind == v1alpha1.KindMaxParallelTasks:
		use.holdsPod = func(p *v1.Pod) bool {
			exempt, _ := annotation.Flag(p.Annotations, v1alpha1.AnnotationExempt)
			return p.Namespace == pod.Namespace && !exempt.V && slices.Contains(namesOf(p), cmp.Or(run, gangOf(pod)))
		}
		use.raise = fmt.Sprintf("Raise the annotation %s on the run, or on its pods if it has no object", v1alpha1.AnnotationMaxParallelTasks)
	case limit.Kind == v1alpha1.KindMaxConcurrentRuns:
		use.holdsRun = func(record *v1alpha1.RunRecord, slot v1alpha1.Slot) bool {
			id, own := runLimitOf(record)
			return record.Namespace == pod.Namespace && slot.Limit == id && own == limit
		}
		use.raise = fmt.Sprintf("Raise the annotation %s on all runs under %s", v1alpha1.AnnotationMaxConcurrentRuns, limit.Name)
	}
	return use
}

// explainSlots finds who has the slots of a limit, and what would free one.
func (e *env) explainSlots(x *explanation, pod *v1.Pod, wait reason.Wait) error {
	objects, objectsErr := e.limitObjects(pod.Namespace)
	pods, podsErr := visible(e, pod.Namespace, e.bound)
	// A run that has ended keeps its slots for its pods.
	ours, oursErr := e.records(pod.Namespace)
	records, recordsErr := visible(e, pod.Namespace, e.unfinished)
	if err := cmp.Or(objectsErr, podsErr, oursErr, recordsErr); err != nil {
		return err
	}
	ours = slices.DeleteFunc(ours, func(record *v1alpha1.RunRecord) bool {
		return record.Status.Run == nil || record.Status.Phase == v1alpha1.PhaseFinished && len(record.Status.Run.Slots) == 0
	})
	records = slices.Concat(ours, slices.DeleteFunc(records, func(record *v1alpha1.RunRecord) bool { return record.Namespace == pod.Namespace }), e.standIns(pods))
	use := slotUseOf(pod, wait.Limit, objects, records)
	x.HeldBy = reservedFor(wait.Facts)
	ends := len(x.HeldBy) > 0 || e.partial && wait.Limit.Kind == v1alpha1.KindClusterConcurrencyLimit
	for _, p := range matching(pods, func(p *v1.Pod) bool { return holdsSlot(p) && use.holdsPod(p) }) {
		x.HeldBy, ends = append(x.HeldBy, titleOf(name{kindPod, p.Name}, p.Namespace, pod.Namespace)), ends || !podstate.Permanent(p)
	}
	for _, record := range records {
		if run := record.Status.Run; run != nil && slices.ContainsFunc(run.Slots, func(slot v1alpha1.Slot) bool { return use.holdsRun(record, slot) }) {
			x.HeldBy, ends = append(x.HeldBy, titleOf(nameOf(record), record.Namespace, pod.Namespace)), true
		}
	}
	x.offer(use.raise + ".")
	switch {
	case wait.Oversized:
		x.Never, x.HeldBy = "It can never fit under this limit, which is smaller than the gang.", nil
	case wait.Paused():
		x.HeldBy = nil
	case ends:
		x.offer("Wait for those that hold the slots to end, or cancel one.")
	case len(x.HeldBy) > 0:
		x.offer("Scale down those that hold the slots: they do not end by themselves.")
	}
	return nil
}

func reservedFor(facts reason.Facts) (holders []string) {
	for _, gang := range facts.ReservedFor() {
		holders = append(holders, "gang "+gang+" (held for it)")
	}
	return holders
}
