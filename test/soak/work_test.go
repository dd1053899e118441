package soak

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

// work is something that a user submitted, together with the controller that sees it through.
type work interface {
	// reconcile reports whether the work is done.
	reconcile() bool
	fmt.Stringer
}

// task keeps a pod until one has succeeded that was not being deleted.
type task struct {
	name    string
	options []h.PodOption
	// eager replaces a pod as soon as it terminates, as a Job does. Otherwise the next waits to have the same name.
	eager    bool
	replaced int
	pod      *v1.Pod
	done     bool
}

func (s *soak) keep(t *task, more ...h.PodOption) (done bool) {
	var life h.Life
	if t.pod != nil {
		life = s.History.Of(t.pod.UID)
	}
	switch {
	case t.done || t.pod != nil && life.Pod == nil:
	case t.pod == nil:
		s.create(t, more)
	case life.Pod.Status.Phase == v1.PodSucceeded && life.Pod.DeletionTimestamp == nil:
		t.done = true
	case !life.Deleted.IsZero() || t.eager && life.Pod.DeletionTimestamp != nil:
		t.replaced++
		s.create(t, more)
	case len(life.Pod.Spec.SchedulingGates) > 0 && time.Since(life.Created) > gatedFor:
		pod := life.Pod.DeepCopy()
		pod.Spec.SchedulingGates = nil
		s.writeOnce(pod, func() error { return s.Client.Update(s.Ctx, pod) })
	}
	return t.done
}

func (s *soak) create(t *task, more []h.PodOption) {
	pod := h.Pod(s.Namespace, t.name, slices.Concat(t.options, more)...)
	if t.eager && t.replaced > 0 {
		pod.Name = fmt.Sprint(t.name, "-again", t.replaced)
	}
	if err := s.Client.Create(s.Ctx, pod); !apierrors.IsAlreadyExists(err) {
		s.Must(err)
		t.pod = pod
	}
}

func (s *soak) deletePod(t *task) {
	if t.pod != nil {
		s.ignoreRace(s.Client.Delete(s.Ctx, t.pod, client.Preconditions{UID: &t.pod.UID}))
		t.pod = nil
	}
}

func (s *soak) keepAll(tasks []*task, more ...h.PodOption) (done bool) {
	done = true
	for _, t := range tasks {
		done = s.keep(t, more...) && done
	}
	return done
}

func tasks(prefix string, n int, options ...h.PodOption) []*task {
	var list []*task
	for i := range n {
		list = append(list, &task{name: fmt.Sprint(prefix, "-", i), options: options})
	}
	return list
}

// plain is a pod on its own.
type plain struct {
	*soak
	task
}

func (p *plain) String() string { return p.task.name }

func (p *plain) reconcile() bool { return p.keep(&p.task) }

// gang is a Job with a PodGroup.
type gang struct {
	*soak
	group   *pgv1alpha1.PodGroup
	members []*task
	// created is how many of the members it has begun to create, one at each turn.
	created int
	// owners counts the Jobs that it has had, and recreated is true once its PodGroup is not its first.
	owners    int
	recreated bool
	// fixedAt is when its image can be pulled.
	fixedAt time.Time
	// endless members run until the faults are over.
	endless bool
}

func (g *gang) String() string { return g.group.Name }

func (g *gang) reconcile() bool {
	options := []h.PodOption{h.In(g.group.Name), scenario.OwnedBy("Job", fmt.Sprint(g.group.Name, "-", g.owners))}
	if time.Now().Before(g.fixedAt) {
		options = append(options, func(pod *v1.Pod) { pod.Spec.Containers[0].Image = h.MissingImage })
	}
	g.created = min(g.created+2, len(g.members))
	done, lacking := g.keepAll(g.members[:g.created], options...) && g.created == len(g.members), false
	for _, t := range g.members[:g.created] {
		if t.done || t.pod == nil {
			continue
		}
		pod := g.Now(t.pod)
		lacking = lacking || h.Condition(pod, v1.PodScheduled).Reason == v1alpha1.ReasonWaitingForMembers
		if g.calm && pod.Status.StartTime != nil && pod.DeletionTimestamp == nil {
			g.finish(pod)
		}
	}
	// A new PodGroup has no credit for the members that succeeded, so its user must start over.
	if g.recreated && lacking && slices.ContainsFunc(g.members, func(t *task) bool { return t.done }) {
		g.startOver()
	}
	return done
}

// finish ends a member that would not end by itself.
func (g *gang) finish(pod *v1.Pod) {
	if stalled := pod.Status.Phase != v1.PodRunning; !h.Finished(pod) && (g.endless || stalled) {
		pod = pod.DeepCopy()
		h.Exit(pod, 0, time.Now())
		g.writeOnce(pod, func() error { return g.Client.Status().Update(g.Ctx, pod) })
	}
}

// startOver replaces the Job, with pods of the same names.
func (g *gang) startOver() {
	for _, t := range g.members {
		g.deletePod(t)
		t.done = false
	}
	g.owners++
}

func (g *gang) recreateGroup() {
	g.Must(g.Client.Delete(g.Ctx, g.group))
	g.group.ObjectMeta = metav1.ObjectMeta{Namespace: g.group.Namespace, Name: g.group.Name, Annotations: g.group.Annotations}
	g.Create(g.group)
	g.recreated = true
}

// writeOnce acts once on each version of an object. A watch that is behind would otherwise be put further behind.
func (s *soak) writeOnce(seen client.Object, write func() error) {
	s.T.Helper()
	if s.written[seen.GetUID()] != seen.GetResourceVersion() {
		s.written[seen.GetUID()] = seen.GetResourceVersion()
		s.ignoreRace(write())
	}
}

// ignoreRace is Must for a write to a pod that may have changed or gone.
func (s *soak) ignoreRace(err error) {
	s.T.Helper()
	if !apierrors.IsConflict(err) {
		s.Must(client.IgnoreNotFound(err))
	}
}
