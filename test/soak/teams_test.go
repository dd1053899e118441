package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	h "github.com/muster-scheduler/muster/test/harness"
	"github.com/muster-scheduler/muster/test/harness/scenario"
)

const (
	// otherTeams is how many namespaces have a quota, beside the one with the limits, the claims and the pipelines.
	otherTeams = 3
	allGPUs    = nodes * gpusPerNode
	// claimEvery is how many beats lie between two gangs that are as large as their team's min.
	claimEvery = 10
)

// team is a namespace with a quota on GPUs.
type team struct {
	namespace string
	// least is its min, and deleted is true while it has no quota.
	least   int
	deleted bool
}

// formTeams gives the soak's first namespace a quota only in some seeds, so that the others have work without one.
func (s *soak) formTeams(withFirst bool) {
	for range otherTeams {
		s.teams = append(s.teams, &team{namespace: s.NewNamespace(), deleted: true})
	}
	if withFirst {
		s.teams = append(s.teams, &team{namespace: s.Namespace, deleted: true})
	}
	for _, t := range s.teams {
		s.drawQuota(t, s.dice)
	}
}

// drawQuota leaves the first namespace, which has most of the work, at least half of the cluster.
func (s *soak) drawQuota(t *team, dice *rand.Rand) {
	least := 2 + dice.IntN(allGPUs/4)
	most := least + dice.IntN(allGPUs/3)
	if t.namespace == s.Namespace {
		most += allGPUs / 2
	}
	s.setQuota(t, least, most)
}

func (s *soak) setQuota(t *team, least, most int) {
	s.story.add(fmt.Sprintf("%s has min %d and max %d", t.namespace, least, most))
	if quota := h.ElasticQuota(t.namespace, h.GPU, least, most); t.deleted {
		s.Create(quota)
	} else {
		s.Patch(quota, fmt.Sprintf(`{"spec": {"min": {%q: %d}, "max": {%[1]q: %[3]d}}}`, h.GPU, least, most))
	}
	t.least, t.deleted = least, false
}

func (s *soak) deleteQuota(t *team) {
	s.story.add(t.namespace + " has no quota")
	s.Must(s.Client.Delete(s.Ctx, h.ElasticQuota(t.namespace, h.GPU, 0, 0)))
	t.deleted = true
}

// editQuota gives a team other amounts, which now and then make no sense, or deletes its quota until the next edit.
func (s *soak) editQuota(dice *rand.Rand) {
	switch t, roll := s.teams[dice.IntN(len(s.teams))], dice.IntN(100); {
	case roll < 15 && !t.deleted:
		s.deleteQuota(t)
	case roll < 25 && t.namespace != s.Namespace:
		s.setQuota(t, 2, 1)
	default:
		s.drawQuota(t, dice)
	}
}

// raiseMaxes lets all work finish.
func (s *soak) raiseMaxes() {
	for _, t := range s.teams {
		s.setQuota(t, t.least, allGPUs)
	}
}

func (s *soak) newPodOf(t *team, options ...h.PodOption) *plain {
	return &plain{s, task{name: s.name("team-pod"), options: append(options, scenario.InNamespace(t.namespace)), eager: s.chance(50)}}
}

func (s *soak) newGangOf(t *team, minMember, size int, options ...h.PodOption) *gang {
	g := s.newGang("team-gang", minMember, size, append(options, scenario.InNamespace(t.namespace))...)
	g.group.Namespace = t.namespace
	return g
}

// arriveInTeams submits the other teams' work. The gangs that run until the faults are over keep some above their min,
// and the first team has one from the start. The others come for all of their min in turn.
func (s *soak) arriveInTeams(beat int) {
	if beat == 0 {
		s.setQuota(s.teams[0], 1, allGPUs/2)
		g := s.newGangOf(s.teams[0], 2, allGPUs/3, append(s.exits(), s.normal)...)
		g.endless = true
		s.submit(g)
	}
	if beat%claimEvery == claimEvery/2 {
		t := s.teams[1+beat/claimEvery%(otherTeams-1)]
		s.submit(s.newGangOf(t, t.least, t.least, append(s.traits(false), h.Tolerates(spot))...))
	}
	switch t, roll, size := s.teams[s.dice.IntN(otherTeams)], s.dice.IntN(100), 2+s.dice.IntN(3); {
	case roll < 15:
		s.pending = append(s.pending, s.newPodOf(t, slices.Concat(s.traits(false), s.needs(), []h.PodOption{h.GPUs(size - 1)})...))
	case roll < 22:
		s.submit(s.shape(s.newGangOf(t, size, size+s.dice.IntN(2), s.traits(false)...)))
	case roll < 26:
		g := s.shape(s.newGangOf(t, size, size+s.dice.IntN(2), append(s.exits(), []h.PodOption{s.low, s.normal}[s.dice.IntN(2)])...))
		g.endless = true
		s.submit(g)
	}
}

func (s *soak) deleteTeamsWork() {
	for _, t := range s.teams {
		for _, kind := range []client.Object{&v1.Pod{}, &pgv1alpha1.PodGroup{}} {
			s.Must(s.Client.DeleteAllOf(s.Ctx, kind, client.InNamespace(t.namespace), client.GracePeriodSeconds(0)))
		}
	}
}
