// Package sim runs the real Admitter and the real planner with no API server, on one goroutine and a virtual clock.
//
// It imitates only what is around them: the API server, kube-scheduler's queue, cycle and binding, and the writers.
// Every event arrives at once and a cycle takes no time. The same calls give the same decisions.
package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	schedconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/admitter"
	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/core/podgroup"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

// SchedulerName is the profile that has all of Muster's plugins. A pod that names another has a second scheduler,
// which binds it wherever it fits and never preempts.
const SchedulerName = "muster"

// Epoch is when every simulation starts.
var Epoch = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

// Cluster is the API server's objects, and a scheduler that works on them.
type Cluster struct {
	// Cycles and Plans count the scheduling cycles and the requests put to the planner.
	Cycles, Plans int
	// Requeued counts the pods that left the queue with a stale Share, and had no cycle.
	Requeued int
	// Refuse, if set, picks the Writes, Evicts and Cancels that the API server refuses.
	Refuse func(Work) bool
	// DuringPlan, if set, is called as a plan begins. What it changes is not in the plan's snapshot.
	DuringPlan func()
	// CannotCancel, if not empty, is why the scheduler finds that it may not cancel runs.
	CannotCancel string
	// Warnings lists those that would be Events.
	Warnings []pipeline.Warning
	// WatchObjects, if set, hears of each SetObject. It may change the cluster only through After.
	WatchObjects func(metav1.Object)

	ctx    context.Context
	config admission.Config
	clock  *clocktesting.FakeClock
	agenda alarm.Set[*func()]
	// version is the latest resource version.
	version int
	// err is the first error. After one, no result counts.
	err error

	nodes    map[string]*v1.Node
	pods     map[types.UID]*v1.Pod
	gangs    map[podgroup.Key]*podgroup.Spec
	limits   map[types.NamespacedName]*pipeline.LimitObject
	quotas   map[string]*elasticquota.Spec
	jobs     map[types.UID]admission.JobChanged
	runs     map[pipeline.ObjectKey]*unstructured.Unstructured
	records  records
	watchers []func(old, pod *v1.Pod)
	// hasObjects is true from the first SetObject on.
	hasObjects bool

	*kubeScheduler
	*process
}

// New returns an empty cluster that lasts until ctx ends. Its scheduler has the first of the profiles that enable
// Coscheduling. Decisions go to the logger of ctx.
func New(ctx context.Context, s *settings.Settings, engines []engine.Adapter) (*Cluster, error) {
	config := s.Admission(engines)
	first := firstWithGangs(s, config)
	if first < 0 {
		return nil, errors.New("no profile enables Coscheduling")
	}
	config.GangProfiles, config.LimitProfiles, config.QuotaProfiles = sets.New(SchedulerName), sets.New(SchedulerName), sets.New(SchedulerName)
	stock, err := newKubeScheduler(ctx, s.Profiles[first].DeepCopy(), ptr.Deref(s.PercentageOfNodesToScore, 0))
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		ctx: ctx, config: config, clock: clocktesting.NewFakeClock(Epoch), kubeScheduler: stock, records: records{}, jobs: map[types.UID]admission.JobChanged{},
		runs: map[pipeline.ObjectKey]*unstructured.Unstructured{}, quotas: map[string]*elasticquota.Spec{},
		nodes: map[string]*v1.Node{}, pods: map[types.UID]*v1.Pod{}, gangs: map[podgroup.Key]*podgroup.Spec{}, limits: map[types.NamespacedName]*pipeline.LimitObject{},
	}
	c.start()
	stock.nominations.counts = c.countsNomination
	return c, nil
}

func firstWithGangs(s *settings.Settings, config admission.Config) int {
	return slices.IndexFunc(s.Profiles, func(p schedconfig.KubeSchedulerProfile) bool { return config.GangProfiles.Has(p.SchedulerName) })
}

// EnforcesQuotas reports whether the profile that New takes enables CapacityScheduling. SetQuota works either way.
func EnforcesQuotas(s *settings.Settings) bool {
	config := s.Admission(nil)
	first := firstWithGangs(s, config)
	return first >= 0 && config.QuotaProfiles.Has(s.Profiles[first].SchedulerName)
}

func (c *Cluster) check(err error) { c.err = cmp.Or(c.err, err) }

func (c *Cluster) nextVersion() string {
	c.version++
	return strconv.Itoa(c.version)
}

// Watch has each later change of a pod reported, before the scheduler hears of it. old is nil for a new pod, and pod
// for one that is gone. The watcher may change the cluster only through After.
func (c *Cluster) Watch(watcher func(old, pod *v1.Pod)) { c.watchers = append(c.watchers, watcher) }

// SetNode adds or updates a node.
func (c *Cluster) SetNode(node *v1.Node) {
	if old := c.nodes[node.Name]; old == nil {
		c.cache.AddNode(quiet, node)
	} else {
		c.cache.UpdateNode(quiet, old, node)
	}
	c.nodes[node.Name] = node
	c.admitter.Step(allocatableOf(node))
	c.report(capacity.Change{Cause: capacity.NodeChanged, Node: node.Name})
}

func allocatableOf(node *v1.Node) admission.Event {
	return admission.AllocatableChanged{Node: node.Name, Allocatable: capacity.FromList(node.Status.Allocatable)}
}

// DeleteNode removes a node, and then its pods.
func (c *Cluster) DeleteNode(name string) {
	c.check(c.cache.RemoveNode(quiet, c.nodes[name]))
	delete(c.nodes, name)
	c.admitter.Step(admission.AllocatableChanged{Node: name})
	c.report(capacity.Change{Cause: capacity.NodeChanged, Node: name})
	for _, pod := range c.Pods() {
		if pod.Spec.NodeName == name {
			c.Remove(pod.UID)
		}
	}
}

// SetGang adds or edits a PodGroup. It fills in the spec's subject, creation time and version.
func (c *Cluster) SetGang(key podgroup.Key, spec podgroup.Spec) {
	spec.Version = c.nextVersion()
	spec.Subject, spec.Created = v1alpha1.Subject{Kind: v1alpha1.KindPodGroup, Name: key.Name, UID: types.UID(spec.Version)}, c.timestamp().Time
	if old := c.gangs[key]; old != nil {
		spec.Subject, spec.Created = old.Subject, old.Created
	}
	c.gangs[key] = &spec
	c.admitter.Step(admission.GangChanged{Key: key, Spec: &spec})
}

// DeleteGang removes a PodGroup.
func (c *Cluster) DeleteGang(key podgroup.Key) {
	delete(c.gangs, key)
	c.admitter.Step(admission.GangChanged{Key: key})
}

// SetJob says what a Job of a gang still needs, or with nil that it is gone.
func (c *Cluster) SetJob(gang podgroup.Key, uid types.UID, job *workload.Job) {
	c.jobs[uid] = admission.JobChanged{Gang: gang, UID: uid, Job: job}
	c.admitter.Step(c.jobs[uid])
}

// SetLimit adds or edits a ConcurrencyLimit, or with no namespace a ClusterConcurrencyLimit.
func (c *Cluster) SetLimit(key types.NamespacedName, spec v1alpha1.LimitSpec) {
	limit, err := pipeline.ReadLimit(v1alpha1.ClusterLimitSpec{LimitSpec: spec}, 1)
	if c.check(err); err == nil {
		c.limits[key] = limit
		c.admitter.Step(admission.LimitChanged{Key: key, Limit: limit})
	}
}

// SetQuota adds or edits a namespace's ElasticQuota, or with nil removes it.
func (c *Cluster) SetQuota(namespace string, spec *elasticquota.Spec) {
	if c.quotas[namespace] = spec; spec == nil {
		delete(c.quotas, namespace)
	}
	c.admitter.Step(admission.QuotaChanged{Namespace: namespace, Spec: spec})
}

// Record is that of a gang's present PodGroup, or nil.
func (c *Cluster) Record(key podgroup.Key) *v1alpha1.RunRecord {
	if spec := c.gangs[key]; spec != nil {
		return c.records[subject.ID{Namespace: key.Namespace, Subject: spec.Subject}]
	}
	return nil
}

// Admitter is that of the running scheduler, for questions.
func (c *Cluster) Admitter() *admitter.Admitter { return c.admitter }
