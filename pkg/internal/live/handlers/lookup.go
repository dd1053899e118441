package handlers

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/live/controller/loop"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

const (
	// concurrentReads is how many runs are read at once.
	concurrentReads = 8
	// readTimeout bounds the reads of one round, and so how long they can put off the first binding.
	readTimeout = 20 * time.Second
	// patientRounds is for how many rounds a run that cannot be read holds up those behind it, which is about 5 seconds.
	patientRounds = 8
)

// Lookup has the open questions about the runs of a kind answered, from live reads.
func (h *Handlers) Lookup(kind string) { h.lookups.Add(kind) }

// readKnownRuns is called before the first decision, so that the runs of one engine do not pass those of another.
func (h *Handlers) readKnownRuns(ctx context.Context) {
	for kind, w := range h.runWatches {
		if !w.started() {
			continue
		}
		if err := h.lookup(ctx, kind); err != nil {
			utilruntime.HandleErrorWithContext(ctx, err, "Reading runs failed, and will be tried again", "kind", kind)
		}
	}
}

// lookup gives all its answers as one step, and none from a namespace after one that has just failed there, so that no run
// overtakes another by a quicker answer.
func (h *Handlers) lookup(ctx context.Context, kind string) error {
	questions, w := h.admitter.Questions(kind), h.runWatches[kind]
	if len(questions) == 0 {
		return nil
	}
	if _, err := h.watchRuns(ctx, w); err != nil {
		return err
	}
	timed, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	answers, errs, round := make([]admission.Event, len(questions)), make([]error, len(questions)), &round{Handlers: h, watch: w, rights: map[string]bool{}}
	workqueue.ParallelizeUntil(ctx, concurrentReads, len(questions), func(i int) { answers[i], errs[i] = round.answer(timed, questions[i]) })

	var events []admission.Event
	failed, failures := sets.New[string](), map[pipeline.Question]int{}
	for i, q := range questions {
		if errs[i] != nil {
			if failures[q] = w.failures[q] + 1; failures[q] <= patientRounds {
				failed.Insert(q.Key.Namespace)
			}
		} else if answers[i] != nil && !failed.Has(q.Key.Namespace) {
			events = append(events, answers[i])
		}
	}
	w.failures = failures
	h.admitter.Step(events...)
	if len(events) < len(questions) {
		h.lookups.AddAfter(kind, loop.Coalesce)
	}
	return cmp.Or(errs...)
}

// round is one lookup's reads.
type round struct {
	*Handlers
	watch *runWatch
	// rights holds, by namespace, whether the scheduler may patch runs there.
	mu     sync.Mutex
	rights map[string]bool
}

// answer is nil for what the watch is about to show: an object that was not known to exist, or the deletion of one.
func (r *round) answer(ctx context.Context, q pipeline.Question) (admission.Event, error) {
	var found *unstructured.Unstructured
	var err error
	if r.watch.started() {
		found, err = r.Client.Get(ctx, r.watch.Resource(), q.Key.Namespace, q.Key.Name)
	}
	switch exists := found != nil && (q.UID == "" || q.UID == found.GetUID()); {
	case apierrors.IsForbidden(err) && q.Version != "":
		problem := "the scheduler may not get the " + q.Key.Kind
		return admission.RunRead{Question: q, Details: &pipeline.Details{Plan: pipeline.NewPlan(engine.Plan{Problem: problem}), CannotCancel: problem}}, nil
	case err != nil || exists == (q.Version == ""):
		return nil, err
	case !exists:
		return admission.RunRead{Question: q}, nil
	}
	details := pipeline.ReadDetails(r.watch.RunReader, found)
	if q.Templates {
		if details.Inherited, err = r.inherit(ctx, found); err != nil {
			return nil, err
		}
	}
	if q.Cancels || pipeline.Cancels(details.Inherited) {
		details.CannotCancel, err = r.cannotCancel(ctx, q.Key.Namespace)
	}
	return admission.RunRead{Question: q, Details: details}, err
}

// inherit reads the annotations of a run's templates, and warns of those that have no effect.
func (r *round) inherit(ctx context.Context, run *unstructured.Unstructured) (map[string]string, error) {
	inherited, templates, err := r.Client.Inherited(ctx, r.watch.RunReader, run)
	for _, t := range templates {
		if problems := annotation.Unknown(t, annotation.OnRun); len(problems) > 0 {
			r.warnOnce(string(t.GetUID()), run, reason.Waitf(v1alpha1.ReasonUnknownKey, "%s %s: %s", t.GetKind(), t.GetName(), strings.Join(problems, "; ")))
		}
	}
	if apierrors.IsForbidden(err) {
		r.warnOnce(run.GetNamespace(), run, reason.Waitf(v1alpha1.ReasonIneffectiveLimit, "no limit on its template applies: %v", err))
		return inherited, nil
	}
	return inherited, err
}

func (r *round) cannotCancel(ctx context.Context, namespace string) (string, error) {
	if _, can := r.watch.RunReader.(engine.Canceller); !can {
		return pipeline.NoCanceller, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	allowed, known := r.rights[namespace]
	if !known {
		var err error
		if allowed, err = r.Client.May(ctx, "patch", r.watch.Resource(), namespace); err != nil {
			return "", err
		}
		r.rights[namespace] = allowed
	}
	if allowed {
		return "", nil
	}
	return pipeline.NoRight(r.watch.Resource().Resource), nil
}
