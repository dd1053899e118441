package podgroup

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/backoff"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// badNodesKept bounds the nodes that a retry avoids.
const badNodesKept = 256

// requeue is a gang's run of evictions for not getting ready.
type requeue struct {
	count int32
	// at is when the backoff ends, and cause is the reason for the last eviction.
	at    time.Time
	cause reason.Wait
	// exhausted is true once the limit is passed, until the user resumes the gang.
	exhausted bool
	// badNodes are where members did not get ready, in the latest attempt and then the earlier ones.
	badNodes  []string
	latestBad int
	// stored holds the digests of the victims that an earlier process chose.
	stored sets.Set[string]
	// announced is true once the eviction has had its Event.
	announced bool
	// storeBy, if set, is when the victims are deleted even if they are not stored.
	storeBy time.Time
}

// expireReadiness evicts a gang whose time to get ready is up.
func (m *Manager) expireReadiness(g *queuedPodGroup, now time.Time) {
	if by := g.readyBy(); by.IsZero() || now.Before(by) {
		return
	}
	policy, r := g.spec.Ready, &g.requeue
	m.adoptLeftovers(g)
	culprit, nodes := g.diagnose()
	waited := "within " + policy.Timeout.String()
	if g.started {
		waited = "again within " + policy.RecoveryTimeout.String()
	}
	cause := reason.Waitf(v1alpha1.ReasonPodsReadyTimeout, "%d of %d members were ready %s; %s", g.ready, g.mustBeReady(), waited, culprit)
	r.blame(nodes)
	r.exhausted = policy.Limit >= 0 && r.count >= policy.Limit
	if !r.exhausted {
		r.count = max(r.count, r.count+1) // stays at the largest int32
		r.at = now.Add(backoff.Jitter(policy.Backoff.Delay(r.count), fmt.Sprint(g.spec.Subject.UID, r.count)))
		if !policy.KeepPlace {
			g.renewTimestamp(r.at)
		}
	}
	m.totals.TimedOut++
	m.evict(g, cause)
}

// adoptLeftovers makes members of the pods of an earlier PodGroup that stood in for a part of the quorum. They are waited
// for like members, so without them the eviction would take only their replacements.
func (m *Manager) adoptLeftovers(g *queuedPodGroup) {
	owners := sets.New[types.UID]()
	for _, mem := range g.at(stage.placed) {
		owners.Insert(mem.owner)
	}
	for _, mem := range g.at(leftover.is) {
		if mem.owner != "" && owners.Has(mem.owner) {
			mem.former = false
			m.setStage(mem, stageOf(mem))
		}
	}
}

func (r *requeue) blame(nodes []string) {
	latest := sets.New(nodes...)
	all := append(sets.List(latest), slices.DeleteFunc(r.badNodes, latest.Has)...)
	r.badNodes, r.latestBad = all[:min(len(all), badNodesKept)], min(len(latest), badNodesKept)
}

// avoidances lists the sets of nodes to do without, largest first.
func (r *requeue) avoidances() []sets.Set[string] {
	var list []sets.Set[string]
	if len(r.badNodes) > 0 {
		list = append(list, sets.New(r.badNodes...))
	}
	if r.latestBad > 0 && r.latestBad < len(r.badNodes) {
		list = append(list, sets.New(r.badNodes[:r.latestBad]...))
	}
	return list
}
