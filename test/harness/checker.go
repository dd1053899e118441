package harness

import (
	"context"
	"errors"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

const (
	// skew is how far two watch streams may be apart.
	skew = time.Second
	// inFlight is how long a binding may come after its decision, with its retries.
	inFlight = 3 * time.Second
)

// CheckOptions say what a Checker may take for granted. The zero value has it test P1, P7 and P10, for a scheduler that hears
// of everything at once.
type CheckOptions struct {
	// Lag is how long the scheduler may not know of an event, unless the streams show that it does.
	Lag time.Duration
	// Model says that the nodes are few enough to try every placement, that pods ask only for what this package's
	// options can say, and that every run with max-concurrent-runs has an object. P3, P5, P6, P8 and topologies are then
	// tested too.
	Model bool
	// ReserveAfter is the scheduler's setting, and Overtaking is for how many seconds after it a gang may be passed.
	ReserveAfter time.Duration
	Overtaking   int
}

// rule tests one promise. It sees each event after the world has.
type rule interface {
	pod(Event)
	violations(now time.Time) []string
}

// Checker tests Muster's promises. It judges from watch streams, and shares no code with the scheduler.
type Checker struct {
	mu        sync.Mutex
	world     *world
	whole     *whole
	neverOver *neverOver
	durable   *durable
	started   *started
	runLocks  *runLocks
	rules     []rule
}

func newChecker(options CheckOptions) *Checker {
	options.Lag = max(options.Lag, skew)
	w := newWorld(options)
	k := &Checker{world: w, whole: newWhole(w), neverOver: &neverOver{lag: options.Lag}, durable: newDurable(w)}
	k.started, k.runLocks = newStarted(w), newRunLocks(options.Lag)
	k.rules = []rule{k.neverOver, underMax{w}, &shared{world: w}}
	if options.Model {
		k.rules = append(k.rules, newDeadWeight(w), newStarvation(w, k.started), newEvictions(w), k.durable, k.runLocks, &together{w, map[types.UID]string{}})
	}
	return k
}

// Check starts a Checker that runs until ctx ends. It must start before the pods that it judges exist.
func (c *Cluster) Check(ctx context.Context, history *History) (*Checker, error) {
	return c.CheckWith(ctx, history, CheckOptions{})
}

// CheckWith is Check with options.
func (c *Cluster) CheckWith(ctx context.Context, history *History, options CheckOptions) (*Checker, error) {
	k := newChecker(options)
	history.Subscribe(func(e Event) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.pod(e)
	})
	err := errors.Join(
		watchKind(ctx, c, k, pgv1alpha1.SchemeGroupVersion.WithResource("podgroups"), k.podGroup),
		watchKind(ctx, c, k, pgv1alpha1.SchemeGroupVersion.WithResource("elasticquotas"), k.world.quota),
		watchKind(ctx, c, k, batchv1.SchemeGroupVersion.WithResource("jobs"), k.world.job),
		watchKind(ctx, c, k, v1alpha1.GroupVersion.WithResource("concurrencylimits"), k.neverOver.limit),
		watchKind(ctx, c, k, v1alpha1.GroupVersion.WithResource("clusterconcurrencylimits"), k.neverOver.limit),
	)
	if err == nil && options.Model {
		err = errors.Join(
			watchKind(ctx, c, k, v1.SchemeGroupVersion.WithResource("nodes"), k.world.node),
			watchKind(ctx, c, k, v1alpha1.GroupVersion.WithResource("runrecords"), k.record),
		)
	}
	return k, err
}

// CheckPipelineRuns has a Checker with the model read the PipelineRuns too, and judge who cancels them. Their CRD must
// be installed, and none must exist yet.
func (c *Cluster) CheckPipelineRuns(ctx context.Context, k *Checker) error {
	return watchKind(ctx, c, k, PipelineRuns, k.runLocks.object)
}

// CheckClaims has a Checker read the ResourceClaims and PersistentVolumeClaims too, and judge the pods' devices and
// volumes. The claim controllers must run, and no pod with a claim must be bound yet.
func (c *Cluster) CheckClaims(ctx context.Context, k *Checker) error {
	r := k.addClaimRules()
	return errors.Join(
		watchKind(ctx, c, k, v1.SchemeGroupVersion.WithResource("nodes"), r.node),
		watchKind(ctx, c, k, v1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), r.volumeClaim),
		watchKind(ctx, c, k, resourceapi.SchemeGroupVersion.WithResource("resourceclaims"), r.resourceClaim),
	)
}

// LeaderStopped tells the Checker what no stream shows: a leader has stopped, perhaps before deleting victims that it had marked.
func (k *Checker) LeaderStopped(at time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.world.stays.leaderStops = append(k.world.stays.leaderStops, at)
}

func (k *Checker) addClaimRules() *claimRules {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := newClaimRules(k.world)
	k.rules, k.world.quotas.claims = append(k.rules, r), r.devices
	return r
}

func (k *Checker) pod(e Event) {
	k.whole.pod(e)
	k.world.pod(e)
	for _, r := range k.rules {
		r.pod(e)
	}
}

func (k *Checker) podGroup(group *pgv1alpha1.PodGroup, deleted bool, at time.Time) {
	k.world.podGroup(group, deleted)
	k.whole.podGroup(group, deleted, at)
}

func (k *Checker) record(record *v1alpha1.RunRecord, deleted bool, at time.Time) {
	k.started.record(record, deleted)
	k.durable.record(record, deleted, at)
}

// watchKind passes each version of each object of a kind to seen, under the checker's lock. One that does not
// decode is passed over.
func watchKind[T any](ctx context.Context, c *Cluster, k *Checker, resource schema.GroupVersionResource, seen func(object *T, deleted bool, at time.Time)) error {
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(client, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	return follow(ctx, informer, func(old, current *unstructured.Unstructured) {
		deleted := current == nil
		if deleted {
			current = old
		}
		current = current.DeepCopy()
		unstructured.RemoveNestedField(current.Object, "spec", "minResources")
		var object T
		if runtime.DefaultUnstructuredConverter.FromUnstructured(current.Object, &object) == nil {
			k.mu.Lock()
			defer k.mu.Unlock()
			seen(&object, deleted, time.Now())
		}
	})
}

// Violations lists the promises broken so far. A gang that is being bound at this moment shows as one, and so do
// usage that is about to be stored and a claim that is about to be used or freed.
func (k *Checker) Violations() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.violations(time.Now())
}

func (k *Checker) violations(now time.Time) []string {
	found := k.whole.violations(now)
	for _, r := range k.rules {
		found = append(found, r.violations(now)...)
	}
	return found
}

// Excuse lets a gang stay short, for a test that keeps its bindings from ever succeeding.
func (k *Checker) Excuse(namespace, gang string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.whole.gang(namespace, gang).excused = true
}
