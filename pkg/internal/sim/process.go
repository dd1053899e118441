package sim

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/plan"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
)

// process is what a crash of the scheduler loses.
type process struct {
	admitter *admitter.Admitter
	memory   *memory
	queue
	// assumed holds the pods that have a node in the cache only, and inPermit those of them that wait for a quorum.
	assumed  map[types.UID]*v1.Pod
	inPermit sets.Set[types.UID]
	work     []Work
	// unwritten holds the records that are in work.
	unwritten sets.Set[subject.ID]
	// allocating holds the allocations of assumed pods, and writing those of the gangs that have claims under way.
	allocating map[types.UID][]*resourceapi.ResourceClaim
	writing    map[podgroup.Key][]*resourceapi.ResourceClaim
}

// Restart crashes the scheduler, with whatever work it has pending, and starts another.
func (c *Cluster) Restart() {
	for _, uid := range slices.Sorted(maps.Keys(c.assumed)) {
		c.check(c.cache.ForgetPod(quiet, c.assumed[uid]))
	}
	c.dropClaims()
	c.start()
}

// start rebuilds the state in the order in which the handlers do.
func (c *Cluster) start() {
	inMemory := newMemory(c.records)
	c.process = &process{
		admitter: admitter.New(klog.FromContext(c.ctx), c.clock, c.config, inMemory), memory: inMemory, queue: newQueue(),
		assumed: map[types.UID]*v1.Pod{}, inPermit: sets.New[types.UID](), unwritten: sets.New[subject.ID](),
		allocating: map[types.UID][]*resourceapi.ResourceClaim{}, writing: map[podgroup.Key][]*resourceapi.ResourceClaim{},
	}
	byName := func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) }
	for _, key := range slices.SortedFunc(maps.Keys(c.gangs), byName) {
		c.admitter.Step(admission.GangChanged{Key: key, Spec: c.gangs[key]})
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.limits), byName) {
		c.admitter.Step(admission.LimitChanged{Key: key, Limit: c.limits[key]})
	}
	c.reportQuotas()
	for _, run := range c.Runs() {
		c.reportRun(keyOf(run))
	}
	for _, uid := range slices.Sorted(maps.Keys(c.jobs)) {
		c.admitter.Step(c.jobs[uid])
	}
	c.loadRecords()
	for _, pod := range c.Pods() {
		c.reportPod(pod)
	}
	c.lookup()
	c.readUnread()
	c.admitter.Open(scheduler{c})
	c.resumeClaims()
	for _, pod := range c.Pods() {
		c.enqueue(pod.UID)
	}
}

// reportQuotas tells a new process of the quotas, and of what they are measured by.
func (c *Cluster) reportQuotas() {
	for _, namespace := range slices.Sorted(maps.Keys(c.quotas)) {
		c.admitter.Step(admission.QuotaChanged{Namespace: namespace, Spec: c.quotas[namespace]})
	}
	for _, node := range c.nodes {
		c.admitter.Step(allocatableOf(node))
	}
	claims, _ := c.ResourceClaims().List() // caches
	for _, stored := range claims {
		c.reportObject(stored, true)
	}
	classes, _ := c.DeviceClasses().List()
	for _, class := range classes {
		c.reportObject(class, true)
	}
}

// scheduler is the cluster as the Admitter sees it.
type scheduler struct{ *Cluster }

func (s scheduler) Prepare(request plan.Request) (plan.Problem, error) {
	if s.Plans++; s.DuringPlan != nil {
		s.DuringPlan()
	}
	return s.planner.Prepare(request)
}

func (s scheduler) Current(pod *v1.Pod) *v1.Pod { return s.pods[pod.UID] }
func (s scheduler) InPermit(uid types.UID) bool { return s.inPermit.Has(uid) }

func (s scheduler) Apply(e admission.Effects) {
	for _, attempt := range e.Claims {
		s.beginClaims(attempt)
	}
	for _, gang := range e.Gangs {
		s.writeClaimsSoon(gang)
	}
	for _, uid := range e.Reject {
		s.reject(uid)
	}
	for _, eviction := range e.Evict {
		for _, pod := range eviction.Pods {
			s.work = append(s.work, Work{Kind: Evict, Pod: pod.UID, cause: eviction.Cause})
		}
	}
	for _, change := range e.Records {
		s.markUnwritten(change.ID)
	}
	for _, run := range e.Cancel {
		s.work = append(s.work, Work{Kind: Cancel, record: run})
	}
	if work := (Work{Kind: Lookup}); len(e.Lookup) > 0 && !slices.Contains(s.work, work) {
		s.work = append(s.work, work)
	}
	s.Warnings = append(s.Warnings, e.Warnings...)
	for _, pod := range e.Verify {
		s.work = append(s.work, Work{Kind: Verify, Pod: pod.UID})
	}
	for _, pod := range e.Nominate {
		s.work = append(s.work, Work{Kind: Explain, Pod: pod.UID})
	}
	for i := 0; len(e.Gangs)+len(e.Explain) > 0 && i < len(s.nominations.pods); i++ {
		pod := s.nominations.pods[i].GetPod()
		node, _ := s.admitter.Nomination(pod)
		if work := (Work{Kind: Explain, Pod: pod.UID}); node != pod.Status.NominatedNodeName && s.admitter.Why(pod.UID).Reason != "" && !slices.Contains(s.work, work) {
			s.work = append(s.work, work)
		}
	}
	for _, pod := range e.Activate {
		s.enqueue(pod.UID)
	}
}
