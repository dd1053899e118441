package harness

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// started tells when the work began that a binding belongs to. P5 lets work into held room only if it began before the
// hold, which may be waiting for it to end.
type started struct {
	world *world
	// runs holds when each run that has not ended had its first pod bound, and finished the records that say it has.
	runs     map[string]time.Time
	finished sets.Set[types.UID]
	// gangs holds when each gang's latest attempt had its first member bound, and starts which attempt that was.
	gangs  map[*gang]time.Time
	starts map[*gang]int
}

func newStarted(w *world) *started {
	return &started{world: w, runs: map[string]time.Time{}, finished: sets.New[types.UID](), gangs: map[*gang]time.Time{}, starts: map[*gang]int{}}
}

// record notes the end of a run. The pods cannot show it: between two tasks there are none.
func (s *started) record(record *v1alpha1.RunRecord, deleted bool) {
	switch {
	case deleted || record.Status.Run == nil || record.Status.Phase != v1alpha1.PhaseFinished:
		s.finished.Delete(record.UID)
	case !s.finished.Has(record.UID):
		s.finished.Insert(record.UID)
		delete(s.runs, record.Namespace+"/"+record.Spec.Subject.Name)
	}
}

// pod takes every event, after the world has. For a binding, it returns when the pod's run or gang began.
func (s *started) pod(e Event) (began time.Time) {
	pod, g := e.Pod(), s.world.gangOf(e.Pod())
	if !e.IsBinding() && (e.Old != nil || pod.Spec.NodeName == "") {
		return e.At
	}
	if g != nil && s.starts[g] != g.starts {
		s.gangs[g], s.starts[g] = e.At, g.starts
	}
	began = cmp.Or(s.gangs[g], e.At)
	if pipelineRunOf(pod) == "" {
		return began
	}
	s.runs[runOf(pod)] = cmp.Or(s.runs[runOf(pod)], e.At)
	return slices.MinFunc([]time.Time{began, s.runs[runOf(pod)]}, time.Time.Compare)
}
