package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// run is a PipelineRun or a Workflow, as it was created. What its pods did is judged from the watch stream.
type run struct {
	s      story
	object *unstructured.Unstructured
}

// create makes a run from a manifest. A name that ends in a hyphen is a generateName.
func (s story) create(name, manifest string, own annotations) run {
	s.T.Helper()
	object := s.Parse(manifest)
	if strings.HasSuffix(name, "-") {
		object.SetGenerateName(name)
	} else {
		object.SetName(name)
	}
	object.SetAnnotations(own)
	s.Create(object)
	return run{s, object}
}

// submit makes a run of an inline pipeline.
func (s story) submit(name string, p pipeline, own annotations) run {
	s.T.Helper()
	return s.create(name, s.engine.inline(p), own)
}

// holder submits a run, and waits until it deploys.
func (s story) holder(name string, p pipeline, own annotations) run {
	s.T.Helper()
	r := s.submit(name, p, own)
	r.runs(deploy)
	return r
}

// waiter submits a run, and waits until it is in the line.
func (s story) waiter(name string, p pipeline, own annotations) run {
	s.T.Helper()
	r := s.submit(name, p, own)
	s.await(fmt.Sprint(r, " waits for a slot"), func() bool {
		if r.started() {
			s.T.Fatalf("%s did not wait", r)
		}
		return r.limited()
	})
	return r
}

func (r run) String() string { return r.object.GetName() }

func (r run) lives() []h.Life {
	return slices.DeleteFunc(r.s.History.All(), func(life h.Life) bool { return r.s.engine.runOf(life.Pod) != r.object.GetUID() })
}

func (r run) current() *unstructured.Unstructured {
	r.s.T.Helper()
	object := r.object.DeepCopy()
	r.s.Must(r.s.Client.Get(r.s.Ctx, client.ObjectKeyFromObject(object), object))
	return object
}

// started reports whether a pod other than its clean-up has been bound.
func (r run) started() bool {
	return slices.ContainsFunc(r.lives(), func(life h.Life) bool { return !life.Bound.IsZero() && life.Pod.Labels[labelTask] != cleanUp })
}

func (r run) limited() bool {
	return slices.ContainsFunc(r.lives(), func(life h.Life) bool { return isLimited(life.Pod) })
}

func isLimited(pod *v1.Pod) bool {
	return h.Condition(pod, v1.PodScheduled).Reason == v1alpha1.ReasonConcurrencyLimited
}

// running lists the pods of a task that run now.
func (r run) running(task string) (pods scenario.Pods) {
	for _, life := range r.lives() {
		if life.Pod.Labels[labelTask] == task && life.Pod.Status.Phase == v1.PodRunning && life.Ended.IsZero() {
			pods = append(pods, life.Pod)
		}
	}
	return pods
}

// runs waits until a pod of the task runs, and returns it.
func (r run) runs(task string) *v1.Pod {
	r.s.T.Helper()
	var pods scenario.Pods
	r.s.await(fmt.Sprint(r, " runs ", task), func() bool {
		pods = r.running(task)
		return len(pods) > 0
	})
	return pods[0]
}

// exits ends a running pod with a code, and waits until the watch has shown it.
func (s story) exits(pod *v1.Pod, code int32) {
	s.T.Helper()
	s.Report(func(pod *v1.Pod) { h.Exit(pod, code, time.Now()) }, pod)
	s.await(pod.Name+" has stopped", func() bool { return !s.History.Of(pod.UID).Ended.IsZero() })
}

// does has a task run and succeed.
func (r run) does(task string) {
	r.s.T.Helper()
	r.s.exits(r.runs(task), 0)
}

// ends waits until the engine says that the run is over.
func (r run) ends(want outcome) {
	r.s.T.Helper()
	var got outcome
	r.s.await(fmt.Sprint(r, " ends"), func() bool {
		got = r.s.engine.outcome(r.current())
		return got != unfinished
	})
	if got != want {
		r.s.T.Fatalf("%s has %s, and should have %s", r, got, want)
	}
}

// completes has the tasks succeed in turn, and then the run.
func (r run) completes(tasks ...string) {
	r.s.T.Helper()
	for _, task := range tasks {
		r.does(task)
	}
	r.ends(succeeded)
}

// isCancelled waits until the run has been asked to end, and checks how.
func (r run) isCancelled(wantGracefully bool) {
	r.s.T.Helper()
	var asked, gracefully bool
	r.s.await(fmt.Sprint(r, " is cancelled"), func() bool {
		asked, gracefully = r.s.engine.cancellation(r.current())
		return asked
	})
	if gracefully != wantGracefully {
		r.s.T.Fatalf("%s was cancelled gracefully: %t, want %t", r, gracefully, wantGracefully)
	}
}

// lostTo checks that the run has failed, and that its record and an Event give the reason and name the other run.
func (r run) lostTo(other run, reason string) {
	r.s.T.Helper()
	r.ends(failed)
	r.s.Record(r.String(), func(status v1alpha1.RunRecordStatus) bool {
		return status.Phase == v1alpha1.PhaseFinished && status.Reason == reason && strings.Contains(status.Message, other.String())
	})
	r.s.Event(reason, other.String())
}

// stillWait checks that none of the runs starts, for a while.
func (s story) stillWait(runs ...run) {
	s.T.Helper()
	s.Stays(scenario.AWhile, fmt.Sprint(runs, " wait"), func() bool { return !slices.ContainsFunc(runs, run.started) })
}

// neverBound checks that no pod of the runs has had a node.
func (s story) neverBound(runs ...run) {
	s.T.Helper()
	for _, r := range runs {
		for _, life := range r.lives() {
			if !life.Bound.IsZero() {
				s.T.Errorf("%s of %s was bound", life.Pod.Name, r)
			}
		}
	}
}

// wentInTurn checks that each run had its first pod bound only when every bound pod of those before it had stopped.
// A pod that is being deleted has not stopped.
func (s story) wentInTurn(runs ...run) {
	s.T.Helper()
	var earlier []h.Life
	for _, r := range runs {
		bound := slices.DeleteFunc(r.lives(), func(life h.Life) bool { return life.Bound.IsZero() })
		if len(bound) == 0 {
			s.T.Errorf("%s never started", r)
		}
		for _, life := range bound {
			for _, other := range earlier {
				if other.Ended.IsZero() || other.Ended.After(life.Bound) {
					s.T.Errorf("%s was bound before %s had stopped", life.Pod.Name, other.Pod.Name)
				}
			}
		}
		earlier = append(earlier, bound...)
	}
}
