package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Question is what only a live read of a run's object can answer.
type Question struct {
	Key ObjectKey
	// UID is empty if any will do.
	UID types.UID
	// Version is set if the object is known, and its Details are wanted. Else the question is whether it exists.
	Version string
	// Templates is true if the Details must have the annotations of the run's templates. CannotCancel is needed if Cancels
	// is true, or those have a policy that cancels.
	Templates, Cancels bool

	// run is the one that wants Details. It has no UID if its pods gave none.
	run subject.ID
}

// Details are what is read of a run only once it has a pod of ours, since they can cost much.
type Details struct {
	Plan *Plan
	// PlanVersion is that of the object which was read.
	PlanVersion string
	// Inherited holds the annotations of its templates.
	Inherited map[string]string
	// CannotCancel, if not empty, says why the scheduler cannot cancel the run.
	CannotCancel string
}

// ReadDetails builds a run's graph. The rest of the Details need more than its object.
func ReadDetails(reader engine.RunReader, full *unstructured.Unstructured) *Details {
	return &Details{Plan: NewPlan(reader.Plan(full)), PlanVersion: reader.Run(full).PlanVersion}
}

// Cancels reports whether annotations have a policy that cancels runs.
func Cancels(annotations map[string]string) bool {
	return cancels(readAnnotations(annotations).policy.V)
}

// NoCanceller is the cause for CannotCancel when the engine has no engine.Canceller.
const NoCanceller = "the adapter of its engine cannot cancel runs"

// NoRight is the cause for CannotCancel when RBAC is.
func NoRight(resource string) string {
	return "the scheduler may not patch " + resource + "; install Muster with the chart value cancelRuns: true"
}

// reading is how far a run's Details are read.
type reading struct {
	// version is that of the Question last answered, and planVersion that of the answer.
	version, planVersion string
	// known is true once nothing more that limits the run is to be found out.
	known bool
}

// detailsVersion changes when Details may have.
func (o *Object) detailsVersion() string {
	return o.PlanVersion + "/" + o.Annotations[v1alpha1.AnnotationConcurrencyPolicy]
}

// askForDetails is called with each version of a run's object.
func (r *Registry) askForDetails(run *run) {
	if live := run.live; live == nil || run.ended != nil || live.Provisional || run.version == live.detailsVersion() {
		r.unread.Delete(run)
	} else if !r.unread.Has(run) {
		r.unread.Insert(run)
		r.effects.Lookup = append(r.effects.Lookup, run.Subject.Kind)
	}
}

// Questions lists the open ones about a kind, those for Details last and in the order of the runs' arrival.
func (r *Registry) Questions(kind string) []Question {
	var questions []Question
	for key, o := range r.objects {
		for uid := range o.asked {
			if key.Kind == kind {
				questions = append(questions, Question{Key: key, UID: uid})
			}
		}
	}
	slices.SortFunc(questions, func(a, b Question) int {
		return cmp.Or(cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name), cmp.Compare(a.UID, b.UID))
	})
	for _, run := range slices.SortedFunc(maps.Keys(r.unread), (*run).compareArrival) {
		if run.Subject.Kind == kind {
			questions = append(questions, Question{
				Key: objectKeyOf(run.id()), UID: run.live.UID, Version: run.live.detailsVersion(),
				run: run.id(), Templates: run.version == "", Cancels: cancels(run.policy.live.V),
			})
		}
	}
	return questions
}

// SetDetails answers a Question.
func (r *Registry) SetDetails(q Question, details Details, now time.Time) {
	run := r.runs[q.run]
	if run == nil {
		return
	}
	if run.version == "" || run.planVersion != details.PlanVersion {
		run.setPlan(details.Plan, now.Add(r.config.CriticalPathHold))
	}
	run.fromTemplates(readAnnotations(details.Inherited))
	run.version, run.planVersion, run.cannotCancel = q.Version, details.PlanVersion, details.CannotCancel
	r.unread.Delete(run)
	r.settle(run, now)
}
