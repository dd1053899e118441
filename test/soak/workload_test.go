package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
)

// mostOfDB is the most that the edited limit allows.
const mostOfDB = 4

// workload is what the submitted work draws on.
type workload struct {
	dice   *rand.Rand
	serial int
	// timed is true if most pods say when they will end, so that held room is lent.
	timed bool
	// low is for work that runs until it is preempted.
	low, normal, high h.PodOption
	// db is edited, pool counts by team, and builds counts runs.
	db                    *v1alpha1.ConcurrencyLimit
	inDB, inPool, inBuild h.PodOption
	teams                 []*team

	pending []work
	// pipelineRuns is what the engine has seen of them.
	pipelineRuns cache.Store
	// claims has a store of ResourceClaims and one of PersistentVolumeClaims.
	claims []cache.Store
	// gangs lists those that were submitted, the hopeless included.
	gangs, hopeless []*gang
}

func (s *soak) prepare() {
	s.playTekton()
	s.installDrivers()
	s.T.Cleanup(s.deleteWork)
	for i := range nodes {
		s.Create(machine(i))
	}
	s.Adopt(s.StartDefaultScheduler())
	s.low, s.normal, s.high = s.Priority(0), s.Priority(10), s.Priority(20)
	s.db, s.inDB = s.Limit("db", 2)
	_, s.inPool = s.Limit("pool", 3, func(spec *v1alpha1.LimitSpec) { spec.GroupBy = []v1alpha1.LabelKey{"team"} })
	_, s.inBuild = s.Limit("builds", 2, func(spec *v1alpha1.LimitSpec) { spec.Unit = v1alpha1.UnitRuns })
}

func (s *soak) name(kind string) string {
	s.serial++
	return fmt.Sprint(kind, s.serial)
}

func (s *soak) chance(percent int) bool { return s.dice.IntN(100) < percent }

// traits draws a priority, a duration, a way to exit, and perhaps a limit and an expected end.
func (s *soak) traits(limited bool) []h.PodOption {
	options := []h.PodOption{s.normal, h.RunFor(time.Duration(200+s.dice.IntN(1300)) * time.Millisecond)}
	if s.chance(15) {
		options[0] = s.high
	}
	options = append(options, s.exits()...)
	// Some outlive what they say, and some say far too much.
	if expected := []int{1, 2, 2, 3, 5, 10, 600}[s.dice.IntN(7)]; s.timed && s.chance(95) {
		options = append(options, h.Expects(expected, 2))
	}
	if db, pool := s.chance(20), s.chance(30); limited && db {
		options = append(options, s.inDB)
	} else if limited && pool {
		options = append(options, s.inPool, h.Label("team", fmt.Sprint(s.dice.IntN(2))))
	}
	return options
}

func (s *soak) newGang(kind string, minMember, size int, options ...h.PodOption) *gang {
	name := s.name(kind)
	g := &gang{soak: s, group: h.PodGroup(s.Namespace, name, minMember), members: tasks(name, size, options...)}
	s.gangs = append(s.gangs, g)
	return g
}

func (s *soak) submit(g *gang) {
	s.Create(g.group)
	s.pending = append(s.pending, g)
}

// open submits the gangs that every soak has: two that can never start, and would preempt if they could.
func (s *soak) open() {
	s.hopeless = []*gang{s.newGang("huge", nodes+1, nodes+1, s.high, h.GPUs(gpusPerNode), h.Tolerates(spot)), s.newGang("short", 3, 2, s.high, s.inDB)}
	for _, g := range s.hopeless {
		s.Create(s.equip(g).group)
	}
}

// arrive submits what comes in one beat.
func (s *soak) arrive(beat int) {
	s.pending = append(s.pending, &plain{s, task{name: s.name("pod"), options: slices.Concat(s.traits(true), s.needs(), s.ownClaims()), eager: s.chance(50)}})
	if s.chance(25) {
		theirs := append(s.exits(), s.low, h.Scheduler(v1.DefaultSchedulerName), h.RunFor(time.Duration(200+s.dice.IntN(600))*time.Millisecond))
		s.pending = append(s.pending, &plain{s, task{name: s.name("theirs"), options: append(theirs, s.needs()...), eager: true}})
	}
	if beat == beats/5 {
		s.submit(s.equip(s.newGang("big", nodes-1, nodes-1, s.normal, h.GPUs(gpusPerNode), h.Tolerates(spot), h.RunFor(time.Second))))
	}
	switch roll, size := s.dice.IntN(100), 2+s.dice.IntN(4); {
	case roll < 20:
		s.submit(s.equip(s.shape(s.newGang("gang", size, size+s.dice.IntN(4)/3, append(s.traits(size <= 3), h.GPUs(1+s.dice.IntN(2)))...))))
	case roll < 26:
		g := s.equip(s.shape(s.newGang("endless", size, size+s.dice.IntN(2), append(s.exits(), s.low)...)))
		g.endless = true
		s.submit(g)
	case roll < 30:
		g := s.equip(s.newGang("stuck", size, size, s.traits(false)...))
		g.fixedAt, g.group.Annotations = time.Now().Add(6*time.Second), map[string]string{
			v1alpha1.AnnotationPodsReadyTimeout: "1s", v1alpha1.AnnotationBackoffBase: "3s", v1alpha1.AnnotationBackoffMax: "5s",
		}
		s.submit(g)
	case roll < 39:
		s.pending = append(s.pending, s.newBuild(size))
	}
	s.arriveInLines(beat)
	s.arriveInTeams(beat)
}

// reconcile gives every controller a turn.
func (s *soak) reconcile() {
	s.pending = slices.DeleteFunc(s.pending, work.reconcile)
	for _, g := range s.hopeless {
		g.reconcile()
	}
}
