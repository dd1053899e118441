package soak

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"

	h "github.com/muster-scheduler/muster/test/harness"
)

// playTekton installs the PipelineRun kind, lets Muster cancel them, and has the soak and the checker watch them.
func (s *soak) playTekton() {
	s.InstallCRD("tekton.dev", "v1", "PipelineRun")
	s.Must(s.SetCancelRuns(s.Ctx, true))
	s.T.Cleanup(func() { s.Must(s.SetCancelRuns(s.Ctx, false)) })
	s.Must(s.CheckPipelineRuns(s.Ctx, s.Checker))
	client, err := dynamic.NewForConfig(s.Config)
	s.Must(err)
	informer := dynamicinformer.NewFilteredDynamicInformer(client, h.PipelineRuns, s.Namespace, 0, nil, nil).Informer()
	s.pipelineRuns = informer.GetStore()
	go informer.RunWithContext(s.Ctx)
}

// run is a pipeline's run, stage after stage and then its finally tasks. One that is known only by labels has no object.
type run struct {
	*soak
	title   string
	object  *unstructured.Unstructured
	stages  [][]*task
	finally []*task
	// status is the spec.status that the engine has seen.
	status string
	// collectedAt is when the pods go of a run that was deleted.
	collectedAt time.Time
	// spared keeps the faults from cancelling or deleting it.
	spared bool
	// giveUp, if set, is what its user does once it has begun.
	giveUp func()
}

func (r *run) String() string { return r.title }

// reconcile obeys spec.status as Tekton does, which takes a task for cancelled as soon as it has deleted its pod.
func (r *run) reconcile() bool {
	if r.giveUp != nil && r.hasBegun() {
		r.giveUp()
		r.giveUp = nil
	}
	if !r.collectedAt.IsZero() {
		if time.Now().Before(r.collectedAt) {
			return false
		}
		r.cancel(append(slices.Concat(r.stages...), r.finally...))
		return true
	}
	r.readStatus()
	switch all := slices.Concat(r.stages...); r.status {
	case h.Cancelled:
		r.cancel(append(all, r.finally...))
	case h.CancelledRunFinally:
		r.cancel(all)
	case h.StoppedRunFinally:
		r.cancel(slices.DeleteFunc(all, func(t *task) bool { return t.pod != nil }))
	}
	for _, stage := range append(slices.Clone(r.stages), r.finally) {
		if !r.keepAll(stage) {
			return false
		}
	}
	if r.object != nil {
		r.story.add(r.title + " ends")
		r.Patch(r.object, h.PipelineRunEnds(r.status == ""))
	}
	return true
}

func (r *run) readStatus() {
	seen, exists, err := r.pipelineRuns.GetByKey(r.Namespace + "/" + r.title)
	if r.Must(err); !exists {
		return
	}
	object := seen.(*unstructured.Unstructured)
	status, _, err := unstructured.NestedString(object.Object, "spec", "status")
	if r.Must(err); status == r.status {
		return
	}
	r.status = status
	if status != object.GetAnnotations()[h.AnnotationUserStatus] {
		r.story.add(fmt.Sprint("Muster has set ", r, " to ", status))
		r.happened["Muster sets "+status]++
	}
}

func (r *run) cancel(tasks []*task) {
	for _, t := range tasks {
		if !t.done {
			r.deletePod(t)
			t.done = true
		}
	}
}

// setStatus acts as the run's user, and so does delete.
func (r *run) setStatus(status string) {
	r.story.add(fmt.Sprint("the user sets ", r, " to ", status))
	r.Patch(r.object, fmt.Sprintf(`{"metadata": {"annotations": {%q: %[2]q}}, "spec": {"status": %[2]q}}`, h.AnnotationUserStatus, status))
}

func (r *run) delete(collectedIn time.Duration) {
	r.story.add(fmt.Sprint("the user deletes ", r))
	r.Must(r.Client.Delete(r.Ctx, r.object))
	r.collectedAt = time.Now().Add(collectedIn)
}

func (r *run) hasBegun() bool {
	first := r.stages[0][0]
	return first.done || first.pod != nil && len(r.BoundOf(first.pod)) > 0
}
