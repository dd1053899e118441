package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/engine/argo"
	"github.com/muster-scheduler/muster/pkg/engine/labelled"
	"github.com/muster-scheduler/muster/pkg/engine/tekton"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

var engines = []engine.Adapter{tekton.Adapter{}, argo.Adapter{}, labelled.Adapter{}}

const kindPod, kindTaskRun = "Pod", "TaskRun"

// kinds gives the kind for each word that a user may write.
var kinds = func() map[string]string {
	words := map[string]string{"po": kindPod, "pg": v1alpha1.KindPodGroup, "gang": v1alpha1.KindPodGroup, "pr": "PipelineRun", "tr": kindTaskRun, "wf": "Workflow", "lws": workload.KindLWS}
	for _, kind := range []string{kindPod, v1alpha1.KindPodGroup, workload.KindJob, workload.KindJobSet, workload.KindLWS, "PipelineRun", kindTaskRun, "Workflow", "Run"} {
		words[strings.ToLower(kind)], words[strings.ToLower(kind)+"s"] = kind, kind
	}
	return words
}()

// name is a kind and a name. The kind is empty if the user gave none.
type name struct{ Kind, Name string }

func (n name) String() string { return strings.TrimSpace(n.Kind + " " + n.Name) }

func (n name) matches(other name) bool {
	return n.Name == other.Name && (n.Kind == "" || n.Kind == other.Kind)
}

// namespaced is a name in a namespace.
type namespaced struct {
	namespace string
	name
}

func titleOf(n name, namespace, home string) string {
	if namespace != home {
		n.Name = namespace + "/" + n.Name
	}
	return n.String()
}

func nameOf(record *v1alpha1.RunRecord) name {
	return name{record.Spec.Subject.Kind, record.Spec.Subject.Name}
}

// parseName reads NAME, KIND/NAME or KIND NAME.
func parseName(args []string) (name, error) {
	word, rest, found := strings.Cut(strings.Join(args, "/"), "/")
	if !found {
		return name{Name: word}, nil
	}
	short, _, _ := strings.Cut(strings.ToLower(word), ".")
	if kinds[short] == "" {
		return name{}, fmt.Errorf("unknown kind %q; use pod, podgroup, job, jobset, lws, pipelinerun, taskrun, workflow or run", word)
	}
	return name{kinds[short], rest}, nil
}

// gangOf and runOf name a pod's gang and run, or are empty.
func gangOf(pod *v1.Pod) name {
	if key, member := subject.GangOf(pod); member {
		return gangNamed(key.Name)
	}
	return name{}
}

// gangNamed reads the scheduler's name for a gang.
func gangNamed(gang string) name {
	if kind, object, implied := strings.Cut(gang, "/"); implied {
		return name{kind, object}
	}
	return name{v1alpha1.KindPodGroup, gang}
}

func runOf(pod *v1.Pod) (name, engine.Task) {
	task, kind := pipeline.Identify(engines, pod)
	if task.Run.Name == "" {
		return name{}, task
	}
	return name{kind, task.Run.Name}, task
}

// namesOf lists what a pod can be asked about as, the most useful first.
func namesOf(pod *v1.Pod) []name {
	run, _ := runOf(pod)
	names := []name{gangOf(pod), run, {workload.KindJob, pod.Labels[batchv1.JobNameLabel]}, {kindTaskRun, pod.Labels[tekton.LabelTaskRun]}, {kindPod, pod.Name}}
	return slices.DeleteFunc(names, func(n name) bool { return n.Name == "" })
}

// target is what a user asked about.
type target struct {
	name
	namespace string
	pods      []*v1.Pod
	// record is the subject's own, or its gang's or run's. It may be nil.
	record *v1alpha1.RunRecord
	// owners are the names under which to look for that, and neighbours all pods of its namespace.
	owners     []name
	neighbours []*v1.Pod
	// teams and queue are set once the subject is known to wait.
	teams teams
	queue []queueEntry
}

// find looks a subject up among the pods and the records, and last among the Jobs.
func (e *env) find(args []string) (*target, error) {
	asked, err := parseName(args)
	if err != nil {
		return nil, err
	}
	pods, podsErr := e.pods(e.namespace)
	records, recordsErr := e.recordsNamed(e.namespace, asked.Name)
	if err := cmp.Or(podsErr, recordsErr); err != nil {
		return nil, err
	}
	found := map[string]*target{}
	add := func(namespace string, n name) *target {
		key := fmt.Sprintf("%s/%s in %s", strings.ToLower(n.Kind), n.Name, namespace)
		found[key] = cmp.Or(found[key], &target{name: n, namespace: namespace, owners: []name{n}})
		return found[key]
	}
	for _, pod := range pods {
		if names := namesOf(pod); slices.ContainsFunc(names, asked.matches) {
			s := add(pod.Namespace, names[slices.IndexFunc(names, asked.matches)])
			s.pods, s.owners = append(s.pods, pod), append(s.owners[:1], names...)
		}
	}
	for _, record := range records {
		if asked.matches(nameOf(record)) {
			add(record.Namespace, nameOf(record))
		}
	}
	if len(found) == 0 && asked.matches(name{workload.KindJob, asked.Name}) {
		for _, member := range e.jobTemplates(asked.Name) {
			s := add(member.Namespace, name{workload.KindJob, asked.Name})
			s.owners = append(s.owners, gangOf(member))
		}
	}
	keys := slices.Sorted(maps.Keys(found))
	switch len(keys) {
	case 0:
		return nil, fmt.Errorf("%s has no pod and no RunRecord %s", asked, e.scope())
	case 1:
		s := found[keys[0]]
		s.neighbours = matching(pods, func(pod *v1.Pod) bool { return pod.Namespace == s.namespace })
		return s, e.findRecord(s)
	default:
		return nil, fmt.Errorf("%s could be %s; give its kind and namespace", asked, strings.Join(keys, " or "))
	}
}

// jobTemplates has a pod like those of each Job of a name that is in a gang.
func (e *env) jobTemplates(jobName string) (members []*v1.Pod) {
	for _, object := range e.workloadsNamed(workload.KindJob, e.namespace, jobName) {
		if _, member, err := workload.ReadJob(object); err == nil && gangOf(member).Name != "" {
			members = append(members, member)
		}
	}
	return members
}

func (e *env) findRecord(s *target) error {
	for _, owner := range s.owners {
		records, err := e.recordsNamed(s.namespace, owner.Name)
		if s.record = recordOf(namespaced{s.namespace, owner}, records); s.record != nil || err != nil {
			return err
		}
	}
	return nil
}

// recordOf takes the newest of those under a reused name. It is nil if there is none.
func recordOf(subject namespaced, records []*v1alpha1.RunRecord) (found *v1alpha1.RunRecord) {
	for _, record := range records {
		if (namespaced{record.Namespace, nameOf(record)}) == subject && (found == nil || newer(record, found)) {
			found = record
		}
	}
	return found
}

func newer(a, b *v1alpha1.RunRecord) bool {
	if a.CreationTimestamp.Equal(&b.CreationTimestamp) {
		return b.Status.Phase == v1alpha1.PhaseFinished
	}
	return b.CreationTimestamp.Before(&a.CreationTimestamp)
}
