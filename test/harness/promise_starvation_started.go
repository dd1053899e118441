package harness

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// started tells which bindings carry on work that has started. P5 lets only those into held room, since the work
// that the hold waits for may need them in order to end.
type started struct {
	world *world
	whole *whole
	// runs holds those that have had a pod bound and have not ended, and finished the records that say so of a run.
	runs     sets.Set[string]
	finished sets.Set[types.UID]
	starts   map[*gang]*gangStart
}

// gangStart is the bindings of one quorum. They are one decision, so the first does not excuse the rest.
type gangStart struct {
	// siblings waited at the first binding, and the quorum lacks so many of them.
	siblings     sets.Set[types.UID]
	lacks        int
	inStartedRun bool
}

func newStarted(w *world, whole *whole) *started {
	return &started{world: w, whole: whole, runs: sets.New[string](), finished: sets.New[types.UID](), starts: map[*gang]*gangStart{}}
}

// record notes the end of a run. The pods cannot show it: between two tasks there are none.
func (s *started) record(record *v1alpha1.RunRecord, deleted bool) {
	switch {
	case deleted || record.Status.Run == nil || record.Status.Phase != v1alpha1.PhaseFinished:
		s.finished.Delete(record.UID)
	case !s.finished.Has(record.UID):
		s.finished.Insert(record.UID)
		s.runs.Delete(record.Namespace + "/" + record.Spec.Subject.Name)
	}
}

// pod takes every event, after the world has, and reports whether it is a binding that carries on started work.
func (s *started) pod(e Event) (carriesOn bool) {
	pod := e.Pod()
	inStartedRun := false
	if pipelineRunOf(pod) != "" {
		inStartedRun = s.runs.Has(runOf(pod))
		if e.IsBinding() || e.Old == nil && pod.Spec.NodeName != "" {
			s.runs.Insert(runOf(pod))
		}
	}
	if !e.IsBinding() {
		return false
	}
	if g := s.world.gangOf(pod); g != nil {
		return s.member(g, pod, inStartedRun)
	}
	return inStartedRun
}

func (s *started) member(g *gang, pod *v1.Pod, inStartedRun bool) (carriesOn bool) {
	if start := s.starts[g]; start != nil && start.lacks > 0 && start.siblings.Has(pod.UID) {
		start.lacks--
		return start.inStartedRun
	}
	if others := sets.KeySet(g.alive).Delete(pod.UID); len(others) > 0 {
		return true
	}
	credit := s.whole.gang(g.key.Namespace, g.key.Name).succeeded[ownerOf(pod)]
	s.starts[g] = &gangStart{siblings: sets.KeySet(g.waiting), lacks: g.minMember - credit - 1, inStartedRun: inStartedRun}
	return inStartedRun
}
