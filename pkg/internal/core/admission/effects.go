package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Effects is what the caller must do. Two sets can overtake one another, so each is harmless when late or repeated.
type Effects struct {
	// Reject lists pods to turn away from Permit, and Activate those to put in the active queue unless they are gated.
	Reject   []types.UID
	Activate []*v1.Pod
	Evict    []podgroup.Eviction
	Claims   []ClaimWrites
	// Cancel lists the runs that have a Cancellation to carry out.
	Cancel []subject.ID
	// Records, Gangs and Limits list whose status may differ from what was last written.
	Records []subject.Change
	Gangs   []podgroup.Key
	Limits  []types.NamespacedName
	// Quotas lists the namespaces whose ElasticQuota's status may.
	Quotas []string
	// Explain lists single pods whose reason for waiting has changed, and Nominate members whose Nomination has.
	Explain, Nominate []*v1.Pod
	Warnings          []pipeline.Warning
	Notices           []podgroup.Notice
	// Verify lists pods whose binding needs a live read, and Lookup kinds whose runs do.
	Verify []*v1.Pod
	Lookup []string
	// Decisions, Transitions and Reservations are for the log, and some Transitions for Events.
	Decisions    []Decision
	Transitions  []podgroup.Transition
	Reservations []reservation.Change
}

// Effects returns those of all calls since the last. While the State is closed it keeps them.
func (s *State) Effects(now time.Time) Effects {
	if !s.open {
		return Effects{}
	}
	s.settle(now)
	out := s.effects
	s.effects = Effects{}
	s.deferReads(out.Records)
	out.Records, out.Transitions = append(out.Records, s.usage.Drain()...), s.gangs.Transitions()
	return out
}
