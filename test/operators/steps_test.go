package operators

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
	"github.com/muster-scheduler/muster/test/internal/thirdparty"
)

const (
	page = "workloads.md"
	// patience outlasts the controllers' own backoffs on a loaded machine, and not the flush that would hide a lost wake-up.
	patience = 2 * time.Minute
	// outsider names the one pod that is no member.
	outsider = "urgent"
)

func (s *story) await(what string, done func() bool) {
	s.T.Helper()
	s.Within(patience, what, func() bool {
		if s.operator.Exited() {
			s.T.Fatalf("the operator ended before %s", what)
		}
		return done()
	})
}

// apply is strict, so that a field which the operator does not know fails the recipe.
func (s *story) apply() {
	path, err := s.WriteFile("recipe-*.yaml", []byte(thirdparty.Recipe(s.Scenario, page, cmp.Or(s.kind, s.name))))
	s.Must(err)
	s.Run("apply", "--validate=strict", "--filename", path)
	s.applied = path
}

func (s *story) remove() {
	s.Run("delete", "--timeout", patience.String(), "--filename", s.applied)
	s.await("all that it owned is gone", func() bool {
		return s.Run("get", "pods,jobs,statefulsets,services,podgroups.scheduling.x-k8s.io", "--field-selector=metadata.name!="+outsider, "--output=name") == ""
	})
}

// shows waits until the fields of an object have a value.
func (s *story) shows(object, jsonPath, want string) {
	s.T.Helper()
	var got string
	if s.Poll(patience, func() bool {
		got = s.Run("get", object, "--output=jsonpath="+jsonPath)
		return got == want
	}) != nil {
		s.T.Fatalf("%s has %q in %s, want %q", object, got, jsonPath, want)
	}
}

func (s *story) lives() []h.Life {
	return slices.DeleteFunc(s.History.All(), func(life h.Life) bool { return life.Pod.Name == outsider })
}

// bound lists the members that have ever had a node, in the order of their bindings.
func (s *story) bound() []h.Life {
	lives := slices.DeleteFunc(s.lives(), func(life h.Life) bool { return life.Bound.IsZero() })
	slices.SortFunc(lives, func(a, b h.Life) int { return cmp.Compare(a.Rank, b.Rank) })
	return lives
}

func (s *story) isGone(pod *v1.Pod) bool {
	life := s.History.Of(pod.UID)
	return !life.Ended.IsZero() || life.Pod.DeletionTimestamp != nil
}

// live lists the members that have not ended and are not terminating, by name. A leader comes first, and a worker last.
func (s *story) live() (pods []*v1.Pod) {
	for _, life := range s.lives() {
		if !s.isGone(life.Pod) {
			pods = append(pods, life.Pod.DeepCopy())
		}
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int {
		return cmp.Or(cmp.Compare(gpusOf(a), gpusOf(b)), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

func gpusOf(pod *v1.Pod) int64 {
	amount := pod.Spec.Containers[0].Resources.Limits[h.GPU]
	return amount.Value()
}

func says(reason, text string) func(*v1.Pod) bool {
	return func(pod *v1.Pod) bool {
		c := h.Condition(pod, v1.PodScheduled)
		return c.Reason == reason && strings.Contains(c.Message, text)
	}
}

// all reports whether a whole gang is live, and each of its members passes a test.
func (s *story) all(test func(*v1.Pod) bool) bool {
	pods := s.live()
	return len(pods) == members && !slices.ContainsFunc(pods, func(pod *v1.Pod) bool { return !test(pod) })
}

// waitsForRoom checks that a step leaves a whole gang waiting, and that no member is bound on the way.
func (s *story) waitsForRoom(step func()) {
	s.T.Helper()
	before := len(s.bound())
	noneBound := func() bool { return len(s.bound()) == before }
	step()
	s.await("a whole gang waits for room", func() bool { return !noneBound() || s.all(says(v1alpha1.ReasonUnschedulable, "waits for room")) })
	s.Stays(scenario.AWhile, "no member is bound while one does not fit", noneBound)
}

// runs checks that a step starts the gang, once.
func (s *story) runs(step func()) {
	s.T.Helper()
	before := len(s.bound())
	step()
	s.await("a whole gang runs", func() bool { return s.all(func(pod *v1.Pod) bool { return pod.Status.Phase == v1.PodRunning }) })
	s.recorded("runs", scenario.InPhase(v1alpha1.PhaseRunning))
	if n := len(s.bound()) - before; n != members {
		s.T.Fatalf("%d pods were bound to start %d", n, members)
	}
}

// recorded waits until the record of the present workload passes a test.
func (s *story) recorded(what string, test func(v1alpha1.RunRecordStatus) bool) (status v1alpha1.RunRecordStatus) {
	s.T.Helper()
	if s.Poll(patience, func() bool {
		return slices.ContainsFunc(s.Records(s.gang), func(record v1alpha1.RunRecord) bool {
			status = record.Status
			return record.UID != s.earlier && test(status)
		})
	}) != nil {
		s.T.Fatalf("no record says that the gang %s:\n%s", what, s.Run("get", "runrecords", "--output=yaml"))
	}
	return status
}
