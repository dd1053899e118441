// Package admission joins gangs, limits and usage into one State, and decides what becomes of a gang.
//
// Events and the time go in, and Effects come out. The State is not safe for concurrent use.
package admission

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/limit"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// State is all that Muster knows. Its parts do not know one another: it passes values between them.
type State struct {
	config  Config
	records usage.Records
	// open is false until this process leads and has rebuilt the state.
	open bool

	gangs *podgroup.Manager
	runs  *pipeline.Registry
	usage *usage.Book

	cycle cycle
	// gated holds the pods whose cycle Muster has ended, until kube-scheduler is done with it.
	gated sets.Set[types.UID]
	// recovering lists the gangs for which an earlier process may have had capacity reserved.
	recovering []podgroup.Key
	effects    Effects
}

// NewState returns a State that is closed: it takes events, and decides nothing until Opened.
func NewState(config Config, records usage.Records) *State {
	s := &State{config: config, records: records, usage: usage.NewBook(config.Usage, records), gated: sets.New[types.UID]()}
	s.runs = pipeline.NewRegistry(config.Runs, func(key podgroup.Key) limit.GangNeed { return s.gangs.SlotNeed(key) })
	config.Gangs.HasSlots, config.Gangs.ReserveAfter, config.Gangs.ReserveFor = s.runs.Slots.HasSlots, config.Policy.ReserveAfter, config.Policy.ReserveFor
	s.gangs = podgroup.NewManager(config.Gangs)
	return s
}

// Effects is what the caller must do. Two sets can overtake one another, so each is harmless when late or repeated.
type Effects struct {
	// Reject lists pods to turn away from Permit, and Activate those to put in the active queue unless they are gated.
	Reject   []types.UID
	Activate []*v1.Pod
	Evict    []podgroup.Eviction
	// Records, Gangs and Limits list whose status may differ from what was last written.
	Records []subject.Change
	Gangs   []podgroup.Key
	Limits  []types.NamespacedName
	// Explain lists single pods whose reason for waiting has changed.
	Explain  []*v1.Pod
	Warnings []pipeline.Warning
	// Verify lists pods whose binding needs a live read, and Lookup kinds whose runs do.
	Verify []*v1.Pod
	Lookup []string
	// Decisions and Transitions are for the log.
	Decisions   []Decision
	Transitions []podgroup.Transition
}

// Effects returns those of all calls since the last. While the State is closed it keeps them.
func (s *State) Effects(now time.Time) Effects {
	if !s.open {
		return Effects{}
	}
	s.settle(now)
	out := s.effects
	s.effects = Effects{}
	out.Records, out.Transitions = append(out.Records, s.usage.Drain()...), s.gangs.Transitions()
	return out
}

// settle passes each part's changes to the others, until none has more.
func (s *State) settle(now time.Time) {
	for out := &s.effects; ; {
		gangs := s.gangs.Drain()
		for _, change := range gangs.Changed {
			s.runs.Slots.GangChanged(change.Key)
			out.Gangs = append(out.Gangs, change.Key)
			if change.Subject.UID != "" {
				out.Records = append(out.Records, change.Change)
			}
		}
		runs := s.runs.Drain(now)
		out.Activate, out.Reject, out.Evict = slices.Concat(out.Activate, gangs.Wake, runs.Wake), append(out.Reject, gangs.Reject...), append(out.Evict, gangs.Evict...)
		out.Records, out.Limits, out.Explain = append(out.Records, runs.Records...), append(out.Limits, runs.Limits...), append(out.Explain, runs.Explain...)
		out.Warnings, out.Verify, out.Lookup = append(out.Warnings, runs.Warnings...), append(out.Verify, runs.Verify...), append(out.Lookup, runs.Lookup...)
		if len(runs.Gangs) == 0 {
			return
		}
		for _, gang := range runs.Gangs {
			s.gangs.SetLimited(gang.Key, gang.Wait, now)
		}
	}
}

// NextAlarm is when a Tick has work to do, or zero.
func (s *State) NextAlarm() time.Time { return alarm.Earliest(s.gangs.NextAlarm(), s.runs.NextAlarm()) }

// gangOf names a pod's gang, if it has one and its profile has Coscheduling.
func (s *State) gangOf(pod *v1.Pod) (podgroup.Key, bool) {
	if !s.config.GangProfiles.Has(pod.Spec.SchedulerName) {
		return podgroup.Key{}, false
	}
	return subject.GangOf(pod)
}
