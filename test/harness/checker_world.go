package harness

import (
	"cmp"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// world is the cluster as the streams show it now.
type world struct {
	CheckOptions
	nodes map[string]*v1.Node
	jobs  map[types.UID]*batchv1.Job
	// pods holds those that exist and have not finished.
	pods    map[types.UID]*v1.Pod
	gangs   map[types.NamespacedName]*gang
	demands map[*v1.Pod]demand
	quotas  *quotas
	stays   *stays
	// version grows with each change to what fits.
	version int
}

type gang struct {
	key types.NamespacedName
	// uid and minMember are the latest PodGroup's, and recreated is true if one of this name was ever deleted.
	uid       types.UID
	minMember int
	recreated bool
	// leftovers holds the pods that were alive then. They are no members of a later one, and are evicted one by one.
	leftovers []types.UID
	// waiting and alive hold members. succeeded counts all that ever earned credit, and starts how often one came alive alone.
	waiting, alive    map[types.UID]*v1.Pod
	succeeded, starts int
	// firstBinding is the revision of its first start.
	firstBinding int64
	// admitted is true from a binding until no member is alive. A member that was created with a node is no binding.
	admitted bool
	// timestamp is the stored one, or else the earliest member's creation.
	timestamp time.Time
}

func newWorld(options CheckOptions) *world {
	return &world{
		CheckOptions: options, nodes: map[string]*v1.Node{}, jobs: map[types.UID]*batchv1.Job{},
		pods: map[types.UID]*v1.Pod{}, gangs: map[types.NamespacedName]*gang{}, demands: map[*v1.Pod]demand{},
		quotas: newQuotas(), stays: newStays(),
	}
}

func (w *world) gang(namespace, name string) *gang {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if w.gangs[key] == nil {
		w.gangs[key] = &gang{key: key, waiting: map[types.UID]*v1.Pod{}, alive: map[types.UID]*v1.Pod{}}
	}
	return w.gangs[key]
}

func groupOf(pod *v1.Pod) string { return pod.Labels[pgv1alpha1.PodGroupLabel] }

// gangOf is nil for a plain pod.
func (w *world) gangOf(pod *v1.Pod) *gang {
	if name := groupOf(pod); name != "" {
		return w.gang(pod.Namespace, name)
	}
	return nil
}

func (w *world) node(node *v1.Node, deleted bool, _ time.Time) {
	w.version++
	w.nodes[node.Name] = node
	if deleted {
		delete(w.nodes, node.Name)
	}
}

func (w *world) job(job *batchv1.Job, deleted bool, _ time.Time) {
	w.jobs[job.UID] = job
	if deleted {
		delete(w.jobs, job.UID)
	}
}

func (w *world) podGroup(group *pgv1alpha1.PodGroup, deleted bool) {
	w.version++
	g := w.gang(group.Namespace, group.Name)
	g.uid, g.minMember, g.recreated = group.UID, int(group.Spec.MinMember), g.recreated || deleted
	if deleted {
		g.leftovers = slices.Collect(maps.Keys(g.alive))
	}
}

func (w *world) quota(quota *pgv1alpha1.ElasticQuota, deleted bool, at time.Time) {
	if !w.quotas.isTeam(quota.Namespace) {
		w.version++
	}
	w.quotas.quota(quota, deleted, at)
}

func (w *world) pod(e Event) {
	pod := e.Pod()
	w.stays.pod(e)
	if waits(e.Old) != waits(e.New) || isAlive(e.Old) != isAlive(e.New) || succeeds(e) {
		w.version++
	}
	delete(w.demands, e.Old)
	w.pods[pod.UID] = pod
	if e.New == nil || Finished(pod) {
		delete(w.pods, pod.UID)
	}
	g := w.gangOf(pod)
	if g == nil {
		return
	}
	if g.timestamp.IsZero() {
		g.timestamp = pod.CreationTimestamp.Time
	}
	if e.IsBinding() && !g.admitted {
		g.starts, g.firstBinding = g.starts+1, cmp.Or(g.firstBinding, revisionOf(pod))
	}
	if w.earns(e) {
		g.succeeded++
	}
	delete(g.waiting, pod.UID)
	delete(g.alive, pod.UID)
	if isAlive(e.New) {
		g.alive[pod.UID] = pod
	} else if waits(e.New) {
		g.waiting[pod.UID] = pod
	}
	g.admitted = len(g.alive) > 0 && (g.admitted || e.IsBinding())
}

func isLive(pod *v1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && !Finished(pod)
}
func isAlive(pod *v1.Pod) bool { return isLive(pod) && pod.Spec.NodeName != "" }
func waits(pod *v1.Pod) bool {
	return isLive(pod) && pod.Spec.NodeName == "" && len(pod.Spec.SchedulingGates) == 0
}

func succeeds(e Event) bool {
	return e.New != nil && e.New.Status.Phase == v1.PodSucceeded && (e.Old == nil || !Finished(e.Old))
}

// isMusters reports whether the pod names one of the shipped profiles.
func isMusters(pod *v1.Pod) bool {
	return pod.Spec.SchedulerName == "muster" || pod.Spec.SchedulerName == "scheduler-plugins-scheduler"
}

func (g *gang) waiters() []*v1.Pod { return slices.Collect(maps.Values(g.waiting)) }

// sample is one of the members that wait, or nil.
func (g *gang) sample() *v1.Pod {
	for _, pod := range g.waiting {
		return pod
	}
	return nil
}
