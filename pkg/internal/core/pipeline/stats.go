package pipeline

import (
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// LimitUse is the use of a limit object, or of one annotation over a namespace.
type LimitUse struct {
	Kind, Namespace, Name string
	InUse, Waiting        int
}

// LimitUses lists the use of every limit.
func (r *Registry) LimitUses() []LimitUse {
	var uses []LimitUse
	for key, l := range r.shared {
		status := r.Slots.Status(&l.Limit)
		uses = append(uses, LimitUse{l.Name.Kind, key.Namespace, key.Name, int(status.InUse), int(status.Waiting)})
	}
	sums := map[[2]string]LimitUse{}
	add := func(namespace, name string, inUse, waiting int) {
		sum := sums[[2]string{namespace, name}]
		sums[[2]string{namespace, name}] = LimitUse{"Annotation", namespace, name, sum.InUse + inUse, sum.Waiting + waiting}
	}
	for _, run := range r.runs {
		if run.ended == nil && run.maxTasks.value().Set {
			add(run.Namespace, v1alpha1.KindMaxParallelTasks, run.taskLimit.InUse(), run.Waiting())
		}
		if run.keyLimit != nil {
			holds := run.grantedKey()
			add(run.Namespace, v1alpha1.KindMaxConcurrentRuns, one(holds), one(!holds && run.ended == nil && !run.stopping()))
		}
	}
	return slices.AppendSeq(uses, maps.Values(sums))
}
