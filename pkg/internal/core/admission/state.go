// Package admission joins gangs, the waitlist, reservations, limits, quotas and usage into one State, and decides what becomes of a gang.
//
// Events and the time go in, and Effects come out. The State is not safe for concurrent use.
package admission

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/core/reservation"
	"github.com/muster-scheduler/muster/pkg/internal/core/usage"
	"github.com/muster-scheduler/muster/pkg/internal/core/waitlist"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// State is all that Muster knows. Its parts do not know one another: it passes values between them.
type State struct {
	config  Config
	records usage.Records
	unread  unread
	// open is false until this process leads and has rebuilt the state.
	open  bool
	nodes Nodes

	gangs        *podgroup.Manager
	waitlist     *waitlist.List
	reservations *reservation.Book
	runs         *pipeline.Registry
	quotas       *quota.Ledger
	usage        *usage.Book

	cycle cycle
	// gated holds the pods whose cycle Muster has ended, until kube-scheduler is done with it.
	gated sets.Set[types.UID]
	// refusedNearest holds the members whose nearest node has refused them, until their next cycle.
	refusedNearest sets.Set[types.UID]
	// recovering lists the gangs for which an earlier process may have had capacity reserved.
	recovering []podgroup.Key
	// overdue rings when a gang has waited long enough for a reservation.
	overdue alarm.Set[podgroup.Key]
	// mayPreempt rings when a gang's backoff after a preemption ends.
	mayPreempt alarm.Set[podgroup.Key]
	// overtaken holds the overdue gangs that wait for slots, and unchecked those of them to decide next.
	overtaken map[podgroup.Key]*overtaken
	unchecked []podgroup.Key
	// estimates holds those of the gangs with a reservation against starvation, and estimateDue rings when one is old.
	estimates   map[podgroup.Key]*estimated
	estimateDue alarm.Set[podgroup.Key]
	recheck     recheck
	// jobDeadlines holds those of all Jobs, by UID, and overrun the pods that were warned of outliving their end.
	jobDeadlines map[types.UID]time.Time
	overrun      sets.Set[types.UID]
	// lentTo holds the reservations that each waiting pod's latest cycle let it into.
	lentTo map[types.UID][]*reservation.Reservation
	// backfilled holds when gangs and runs were lent capacity, until their records have that.
	backfilled map[subject.ID]time.Time
	// behindAttempt holds the single pods that may preempt an attempt's members once they are bound, and awaitingVictims
	// those that have preempted.
	behindAttempt, awaitingVictims map[types.UID]*v1.Pod
	// confined holds the further members that found no node in their domains.
	confined map[types.UID]*v1.Pod
	// teams holds the pods that wait for their quota, and starting the gangs under one that are about to start.
	teams    teamQueues
	starting map[podgroup.Key]startingGang
	// hopeful holds the single pods that have looked for victims under quotas. They do so again at retryAt, which like
	// unshieldAt, when a pod that was too young may be reclaimed, is zero if nothing is due. Without retryAll, only
	// those do that max holds.
	hopeful             map[types.UID]*v1.Pod
	retryAt, unshieldAt time.Time
	retryAll            bool
	// claimants holds the Claimants of past decisions, which may go another way without them.
	claimants sets.Set[types.UID]
	effects   Effects
}

// NewState returns a State that is closed: it takes events, and decides nothing until Opened.
func NewState(config Config, records usage.Records) *State {
	return &State{
		config: config, records: records, unread: newUnread(), gated: sets.New[types.UID](), refusedNearest: sets.New[types.UID](),
		overtaken: map[podgroup.Key]*overtaken{}, behindAttempt: map[types.UID]*v1.Pod{}, awaitingVictims: map[types.UID]*v1.Pod{},
		confined:  map[types.UID]*v1.Pod{},
		estimates: map[podgroup.Key]*estimated{}, jobDeadlines: map[types.UID]time.Time{}, overrun: sets.New[types.UID](),
		lentTo: map[types.UID][]*reservation.Reservation{}, backfilled: map[subject.ID]time.Time{},
		quotas: quota.NewLedger(), teams: newTeamQueues(), starting: map[podgroup.Key]startingGang{}, hopeful: map[types.UID]*v1.Pod{}, claimants: sets.New[types.UID](),
		gangs: podgroup.NewManager(config.Gangs), waitlist: waitlist.New(), reservations: reservation.NewBook(),
		runs: pipeline.NewRegistry(config.Runs), usage: usage.NewBook(config.Usage, records),
	}
}

// NextAlarm is when a Tick has work to do, or zero.
func (s *State) NextAlarm() time.Time {
	return alarm.Earliest(s.gangs.NextAlarm(), s.waitlist.NextAlarm(), s.reservations.NextAlarm(), s.overdue.Next(), s.mayPreempt.Next(), s.estimateDue.Next(), s.recheck.due, s.runs.NextAlarm(),
		s.teams.grantEnds.Next(), s.retryAt, s.unshieldAt)
}

// gangOf names a pod's gang, if it has one and its profile has Coscheduling.
func (s *State) gangOf(pod *v1.Pod) (podgroup.Key, bool) {
	if !s.config.GangProfiles.Has(pod.Spec.SchedulerName) {
		return podgroup.Key{}, false
	}
	return subject.GangOf(pod)
}
