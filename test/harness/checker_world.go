package harness

import (
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
)

// world is the cluster as the streams show it now, with GPUs as its one resource.
type world struct {
	CheckOptions
	nodes map[string]int
	// pods holds those that exist and have not finished.
	pods  map[types.UID]*v1.Pod
	gangs map[types.NamespacedName]*gang
}

type gang struct {
	key types.NamespacedName
	// uid and minMember are the latest PodGroup's, and recreated is true if one of this name was ever deleted.
	uid       types.UID
	minMember int
	recreated bool
	// waiting and alive hold members. succeeded counts all that ever did, and starts how often one came alive alone.
	waiting, alive    map[types.UID]*v1.Pod
	succeeded, starts int
	// timestamp is the stored one, or else the earliest member's creation.
	timestamp time.Time
}

func newWorld(options CheckOptions) *world {
	return &world{CheckOptions: options, nodes: map[string]int{}, pods: map[types.UID]*v1.Pod{}, gangs: map[types.NamespacedName]*gang{}}
}

func (w *world) gang(namespace, name string) *gang {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	if w.gangs[key] == nil {
		w.gangs[key] = &gang{key: key, waiting: map[types.UID]*v1.Pod{}, alive: map[types.UID]*v1.Pod{}}
	}
	return w.gangs[key]
}

// gangOf is nil for a plain pod.
func (w *world) gangOf(pod *v1.Pod) *gang {
	if name := pod.Labels[pgv1alpha1.PodGroupLabel]; name != "" {
		return w.gang(pod.Namespace, name)
	}
	return nil
}

func (w *world) node(node *v1.Node, deleted bool, _ time.Time) {
	w.nodes[node.Name] = int(node.Status.Allocatable.Name(GPU, "").Value())
	if deleted {
		delete(w.nodes, node.Name)
	}
}

func (w *world) podGroup(group *pgv1alpha1.PodGroup, deleted bool) {
	g := w.gang(group.Namespace, group.Name)
	g.uid, g.minMember, g.recreated = group.UID, int(group.Spec.MinMember), g.recreated || deleted
}

func (w *world) pod(e Event) {
	pod := e.Pod()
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
	if e.IsBinding() && len(g.alive) == 0 {
		g.starts++
	}
	if succeeds(e) {
		g.succeeded++
	}
	delete(g.waiting, pod.UID)
	delete(g.alive, pod.UID)
	if isAlive(e.New) {
		g.alive[pod.UID] = pod
	} else if waits(e.New) {
		g.waiting[pod.UID] = pod
	}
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

func gpusOf(pod *v1.Pod) int {
	return int(pod.Spec.Containers[0].Resources.Requests.Name(GPU, "").Value())
}

// sample is one of the members that wait, or nil.
func (g *gang) sample() *v1.Pod {
	for _, pod := range g.waiting {
		return pod
	}
	return nil
}

// fits reports whether so many pods like one fit beside the bound pods that stay.
func (w *world) fits(n int, like *v1.Pod, stays func(*v1.Pod) bool) bool {
	free := maps.Clone(w.nodes)
	for _, pod := range w.pods {
		if isAlive(pod) && stays(pod) {
			free[pod.Spec.NodeName] -= gpusOf(pod)
		}
	}
	for _, gpus := range free {
		n -= max(0, gpus) / max(1, gpusOf(like))
	}
	return n <= 0
}
