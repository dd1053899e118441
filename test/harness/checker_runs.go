package harness

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// AnnotationUserStatus tells a user's cancellation from Muster's: the user's patch sets it to the new spec.status.
const AnnotationUserStatus = "simulate.muster.dev/user-status"

// pipelineRun is what the checker reads of one.
type pipelineRun struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Status string `json:"status"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// runs is the story of each PipelineRun. Their limits, keys and policies must not be edited.
type runs struct {
	byUID map[string]*runStory
	// events numbers the pods' events. One stream has them all, so their order is the true one.
	events int
}

type runStory struct {
	name string
	// annotations and pipeline are the object's, or until that is seen a pod's.
	namespace, pipeline string
	annotations         map[string]string
	// created is the object's creation time, joined when its first pod came, and ended when it ended or was deleted.
	created, joined, ended time.Time
	// first is the event that bound its first pod other than one that cleans up, or 0. last is the latest in which a pod stopped.
	first, last int
	// running holds the pods that are bound and have not stopped, and stopped is when the last of the others did.
	running map[types.UID]bool
	stopped time.Time
	// status is spec.status, and cancellations are the values that no user set.
	status        string
	cancellations []cancellation
}

type cancellation struct {
	status string
	at     time.Time
}

func cleansUp(pod *v1.Pod) bool {
	return pod.Labels["tekton.dev/memberOf"] == "finally" || pod.Labels["workflows.argoproj.io/on-exit"] == "true"
}

func (r *runs) story(uid, name string, from metav1.Object) *runStory {
	if r.byUID[uid] == nil {
		r.byUID[uid] = &runStory{
			namespace: from.GetNamespace(), name: name, pipeline: from.GetLabels()["tekton.dev/pipeline"], annotations: from.GetAnnotations(),
			running: map[types.UID]bool{},
		}
	}
	return r.byUID[uid]
}

func (r *runs) pod(e Event) {
	pod := e.Pod()
	name := pod.Labels["tekton.dev/pipelineRun"]
	if name == "" {
		return
	}
	r.events++
	run := r.story(cmp.Or(pod.Labels["tekton.dev/pipelineRunUID"], runOf(pod)), name, pod)
	// On a busy machine the stream of pods can be seconds behind that of runs. A creation time is cut to the second.
	run.joined = cmp.Or(run.joined, slices.MinFunc([]time.Time{e.At, pod.CreationTimestamp.Add(time.Second)}, time.Time.Compare))
	if run.first == 0 && pod.Spec.NodeName != "" && !cleansUp(pod) {
		run.first = r.events
	}
	if holdsSlot(e.New) {
		run.running[pod.UID] = true
	} else if run.running[pod.UID] {
		delete(run.running, pod.UID)
		run.last, run.stopped = r.events, e.At
	}
}

func (r *runs) object(object *pipelineRun, deleted bool, at time.Time) {
	run := r.story(string(object.UID), object.Name, object)
	run.annotations, run.created = object.Annotations, object.CreationTimestamp.Time
	if deleted || slices.ContainsFunc(object.Status.Conditions, func(c metav1.Condition) bool { return c.Status != metav1.ConditionUnknown }) {
		run.ended = cmp.Or(run.ended, at)
	}
	if status := object.Spec.Status; status != run.status && status != object.Annotations[AnnotationUserStatus] {
		run.cancellations = append(run.cancellations, cancellation{status, at})
	}
	run.status = object.Spec.Status
}

// lines lists the runs that share each pipeline or key, by name.
func (r *runs) lines() [][]*runStory {
	lines := map[string][]*runStory{}
	for _, run := range slices.SortedFunc(maps.Values(r.byUID), func(a, b *runStory) int { return cmp.Compare(a.name, b.name) }) {
		line := run.namespace + " pipeline " + run.pipeline
		if key := run.annotations[v1alpha1.AnnotationConcurrencyKey]; key != "" {
			line = run.namespace + " key " + key
		}
		lines[line] = append(lines[line], run)
	}
	return slices.Collect(maps.Values(lines))
}

func (s *runStory) String() string { return s.namespace + "/" + s.name }

func (s *runStory) policy() v1alpha1.ConcurrencyPolicy {
	return v1alpha1.ConcurrencyPolicy(s.annotations[v1alpha1.AnnotationConcurrencyPolicy])
}

// limit is how many runs this one allows in its line.
func (s *runStory) limit() (most int, limited bool) {
	if most, err := strconv.Atoi(s.annotations[v1alpha1.AnnotationMaxConcurrentRuns]); err == nil {
		return most, true
	}
	return 1, s.policy() != ""
}

func (s *runStory) began() bool { return s.first > 0 }
