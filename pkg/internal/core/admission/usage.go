package admission

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// Heartbeat comes every usage.HeartbeatPeriod, and has one record say that a scheduler still saw its pods run.
type Heartbeat struct{}

func (Heartbeat) apply(s *State, now time.Time) { s.usage.Heartbeat(now) }

// account charges a pod that is in both a run and a gang to the run alone, and one in neither to its namespace.
func (s *State) account(pod *v1.Pod, now time.Time) {
	name := pod.Spec.SchedulerName
	if !s.config.Usage.Enabled || pod.Spec.NodeName == "" || !s.config.GangProfiles.Has(name) && !s.config.LimitProfiles.Has(name) {
		return
	}
	charge, inRun := s.runs.ChargeOf(pod.UID)
	if !inRun {
		charge.Payer = cmp.Or(s.gangs.PayerOf(pod.UID), s.unreadPayerOf(pod))
		// Until the state is complete, a member's gang may be yet to come.
		if _, member := s.gangOf(pod); charge.Payer == (subject.ID{}) && (s.open || !member) {
			charge.Payer = usage.PlainPayer(pod)
		}
	}
	s.usage.SetPod(pod, charge, now)
}

// accountUnclaimed tries the pods whose payer depended on a run's object, since one that runs may not change again for days.
func (s *State) accountUnclaimed(key pipeline.ObjectKey, now time.Time) {
	for _, pod := range s.usage.UnclaimedAmong(s.runs.PodsUnder(key)) {
		s.account(pod, now)
	}
}
