package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	h "github.com/muster-scheduler/muster/test/harness"
)

// fault is one kind of thing that goes wrong. It draws its choices from dice of its own, so that what it finds to
// act on does not shift the rest of the seed.
type fault struct {
	name string
	// weight is its share of the faults, and most how often it may happen.
	weight, most int
	// early faults end a process. They stop halfway, so that the last leader lives long enough to leak.
	early  bool
	inject func(*soak, *rand.Rand)
}

var faults = []fault{
	{name: "kill the leader", weight: 4, most: 2, early: true, inject: (*soak).killLeader},
	{name: "restart the API server", weight: 2, most: 1, early: true, inject: func(s *soak, _ *rand.Rand) { s.Must(s.server.Restart()) }},
	{name: "cut watches", weight: 3, most: 4, inject: (*soak).cutWatches},
	{name: "fail writes", weight: 4, most: beats, inject: (*soak).failWrites},
	{name: "remove a node", weight: 2, most: beats, inject: (*soak).removeNode},
	{name: "delete pods", weight: 5, most: beats, inject: (*soak).deletePods},
	{name: "recreate a PodGroup", weight: 3, most: beats, inject: (*soak).recreateGroup},
	{name: "cancel a run", weight: 7, most: beats, inject: (*soak).cancelRun},
	{name: "delete a run", weight: 3, most: beats, inject: (*soak).deleteRun},
	{name: "pause a gang", weight: 3, most: beats, inject: (*soak).pauseGang},
	{name: "promote a run", weight: 3, most: beats, inject: (*soak).promoteRun},
	{name: "edit a quota", weight: 6, most: beats, inject: (*soak).editQuota},
	{name: "edit a limit", weight: 3, most: beats, inject: func(s *soak, dice *rand.Rand) { s.setDB(dice.IntN(mostOfDB + 1)) }},
}

// disturb lets one fault happen, or none.
func (s *soak) disturb(beat int) {
	var deck []fault
	for _, f := range faults {
		if s.happened[f.name] < f.most && (!f.early || beat < beats/2) {
			deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	if f, dice := deck[s.dice.IntN(len(deck))], rand.New(rand.NewPCG(s.dice.Uint64(), 0)); s.chance(55) {
		s.happened[f.name]++
		s.story.add("FAULT " + f.name)
		f.inject(s, dice)
	}
}

func (s *soak) killLeader(*rand.Rand) {
	if r := s.leader(); r != nil {
		r.killed = true
		r.process.Kill()
	}
}

// cutWatches drops a replica's connections. Mostly its watches then fail for a while, and it must list again.
func (s *soak) cutWatches(dice *rand.Rand) {
	r := s.replicas[dice.IntN(len(s.replicas))]
	r.set(&r.blindUntil, time.Duration(dice.IntN(4))*time.Second)
	r.proxy.Cut()
}

// failWrites has bindings and other writes fail for a while, some before they commit and some after.
func (s *soak) failWrites(dice *rand.Rand) {
	d := time.Duration(500+dice.IntN(1500)) * time.Millisecond
	for _, r := range s.replicas {
		r.set(&r.flakyUntil, d)
	}
}

// removeNode takes one node away, and gives back the last one taken.
func (s *soak) removeNode(dice *rand.Rand) {
	s.restoreNode()
	s.removed = machine(dice.IntN(nodes))
	s.story.add("without " + s.removed.Name)
	s.Must(s.Client.Delete(s.Ctx, s.removed))
}

func (s *soak) restoreNode() {
	if s.removed != nil {
		s.Create(s.removed)
		s.removed = nil
	}
}

// collectGarbage deletes the pods of a removed node, as kube-controller-manager would.
func (s *soak) collectGarbage() {
	for _, pod := range s.unfinished() {
		if s.removed != nil && pod.Spec.NodeName == s.removed.Name {
			s.deleteUnchanged(pod, client.GracePeriodSeconds(0))
		}
	}
}

func (s *soak) deletePods(dice *rand.Rand) {
	pods := s.unfinished()
	for range min(len(pods), 1+dice.IntN(4)) {
		s.deleteUnchanged(pods[dice.IntN(len(pods))], client.GracePeriodSeconds(30*dice.IntN(2)))
	}
}

// deleteUnchanged spares a pod that has just succeeded: one that is deleted while no scheduler runs earns no credit.
func (s *soak) deleteUnchanged(pod *v1.Pod, grace client.GracePeriodSeconds) {
	s.ignoreRace(s.Client.Delete(s.Ctx, pod, grace, client.Preconditions{ResourceVersion: &pod.ResourceVersion}))
}

func (s *soak) unfinished() []*v1.Pod {
	var pods []*v1.Pod
	for _, life := range s.History.All() {
		if life.Ended.IsZero() {
			pods = append(pods, life.Pod)
		}
	}
	return pods
}

// recreateGroup replaces the PodGroup of an unfinished gang, and half the time its pods too.
func (s *soak) recreateGroup(dice *rand.Rand) {
	gangs := slices.DeleteFunc(slices.Clone(s.gangs), func(g *gang) bool { return !slices.Contains(s.pending, work(g)) })
	if len(gangs) == 0 {
		return
	}
	g := gangs[dice.IntN(len(gangs))]
	if dice.IntN(2) == 0 {
		g.startOver()
	}
	s.story.add("new PodGroup " + g.group.Name)
	g.recreateGroup()
}

// abandon picks a run that its user gives up, or nil. Half the time it is one that has begun.
func (s *soak) abandon(dice *rand.Rand) *run {
	var runs []*run
	begun := dice.IntN(2) == 0
	for _, w := range s.pending {
		if r, ok := w.(*run); ok && r.object != nil && !r.spared && (!begun || r.hasBegun()) {
			runs = append(runs, r)
		}
	}
	if len(runs) == 0 {
		return nil
	}
	r := runs[dice.IntN(len(runs))]
	r.spared = true
	return r
}

func (s *soak) cancelRun(dice *rand.Rand) {
	if r := s.abandon(dice); r != nil {
		r.setStatus([]string{h.Cancelled, h.Cancelled, h.CancelledRunFinally, h.CancelledRunFinally, h.StoppedRunFinally}[dice.IntN(5)])
	}
}

func (s *soak) deleteRun(dice *rand.Rand) {
	if r := s.abandon(dice); r != nil {
		r.delete(time.Duration(dice.IntN(1000)) * time.Millisecond)
	}
}

func (s *soak) setDB(most int) {
	s.story.add(fmt.Sprint("db allows ", most))
	s.Patch(s.db, fmt.Sprintf(`{"spec": {"max": %d}}`, most))
}
