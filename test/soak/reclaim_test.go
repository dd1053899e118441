package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	h "github.com/muster-scheduler/muster/test/harness"
)

// stillFor is how long nothing must be bound or evicted. It would also show a hot loop of writes.
const stillFor = 5 * time.Second

// tenant is a gang or a plain pod that never ends, and is created again whenever it is evicted. Each pod has one GPU,
// and can go on any node.
type tenant struct {
	*team
	work
	tasks  []*task
	quorum int
}

// shareTheCluster has one team fill the cluster, and the others come for their min and for more, at any priority, while
// writes fail. The mins add up to the cluster and no other work runs, so whatever is within min can have its room.
func (s *soak) shareTheCluster() {
	teams, unshared := s.teams[:otherTeams], allGPUs
	for i, t := range teams {
		least := unshared
		if i+1 < len(teams) {
			least = allGPUs/len(teams) - s.dice.IntN(4)
		}
		s.setQuota(t, least, allGPUs)
		unshared -= least
	}
	tenants := s.borrowEverything(teams[0])
	before := s.reclaims()
	for _, t := range teams[1:] {
		tenants = append(tenants, s.moveIn(t, t.least+4)...)
	}
	if s.chance(50) {
		s.story.add("FAULT fail writes")
		s.failWrites(s.dice)
	}

	arrived, changes, changed := time.Now(), 0, time.Now()
	s.until("the owners have started, and evictions have stopped", func() bool {
		if now := s.History.Bindings() + len(s.victims()); now != changes {
			changes, changed = now, time.Now()
		}
		switch owed := slices.DeleteFunc(slices.Clone(tenants), func(t tenant) bool { return !s.owes(t) }); {
		case changed.Sub(arrived) > patience:
			s.Must(fmt.Errorf("P10: pods are still bound or evicted %v after the last arrival", patience))
		case len(owed) == 0:
			return time.Since(changed) > stillFor
		case time.Since(arrived) > patience:
			s.Must(fmt.Errorf("P10: %v have waited within their min for %v", owed, patience))
		}
		return false
	})
	s.T.Logf("the teams settled %v after the last arrival; %d pods were reclaimed then, and %d before", changed.Sub(arrived).Round(time.Second), s.reclaims()-before, before)
}

// borrowEverything has a team ask for the whole cluster, and raises its max once that holds the rest of its pods. The quota
// is a new one, whose first status shows the checker that it is in force.
func (s *soak) borrowEverything(t *team) []tenant {
	quota := h.ElasticQuota(t.namespace, h.GPU, 0, 0)
	s.deleteQuota(t)
	s.setQuota(t, t.least, allGPUs/2)
	s.until("a new quota has a status", func() bool {
		s.Must(s.Client.Get(s.Ctx, client.ObjectKeyFromObject(quota), quota))
		return len(quota.Status.Used) > 0
	})
	tenants := s.moveIn(t, allGPUs)
	s.until("max holds all of a team's pods that do not run", func() bool {
		return allGPUs == len(slices.DeleteFunc(s.unfinished(), func(pod *v1.Pod) bool {
			return pod.Namespace != t.namespace || !runs(pod) && h.Condition(pod, v1.PodScheduled).Reason != v1alpha1.ReasonQuotaExceeded
		}))
	})
	s.setQuota(t, t.least, allGPUs)
	s.until("one team has borrowed the whole cluster", func() bool { return s.useOf(t) == allGPUs })
	return tenants
}

// moveIn submits tenants that ask for so many GPUs in all.
func (s *soak) moveIn(t *team, gpus int) (tenants []tenant) {
	for gpus > 0 {
		size := min(gpus, []int{1, 1, 2, 3, 4, 5}[s.dice.IntN(6)])
		options := append(s.exits(), h.Tolerates(spot), []h.PodOption{s.low, s.normal, s.high}[s.dice.IntN(3)])
		if gpus -= size; size == 1 {
			p := s.newPodOf(t, options...)
			s.pending, tenants = append(s.pending, p), append(tenants, tenant{t, p, []*task{&p.task}, 1})
			continue
		}
		g, eager := s.newGangOf(t, size-s.dice.IntN(2), size, options...), s.chance(50)
		for _, member := range g.members {
			member.eager = eager
		}
		s.submit(g)
		tenants = append(tenants, tenant{t, g, g.members, int(g.group.Spec.MinMember)})
	}
	return tenants
}

// useOf counts a team's pods that have a node and are not being deleted.
func (s *soak) useOf(t *team) int {
	return len(slices.DeleteFunc(s.unfinished(), func(pod *v1.Pod) bool { return pod.Namespace != t.namespace || !runs(pod) }))
}

func runs(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil }

// owes reports whether a tenant lacks pods of its quorum, which its team's min has room for.
func (s *soak) owes(t tenant) bool {
	lacks := t.quorum
	for _, member := range t.tasks {
		if member.pod != nil && s.History.Of(member.pod.UID).Ended.IsZero() && runs(s.Now(member.pod)) {
			lacks--
		}
	}
	return lacks > 0 && s.useOf(t.team)+lacks <= t.least
}

// victims lists what each pod was told that has been preempted.
func (s *soak) victims() (messages []string) {
	for _, life := range s.History.All() {
		if c := h.Condition(life.Pod, v1.DisruptionTarget); c.Reason == v1.PodReasonPreemptionByScheduler {
			messages = append(messages, c.Message)
		}
	}
	return messages
}

func (s *soak) reclaims() int {
	return len(slices.DeleteFunc(s.victims(), func(message string) bool { return !strings.Contains(message, "reclaims") }))
}
