package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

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

const kindPod = "Pod"

// kinds gives the kind for each word that a user may write.
var kinds = func() map[string]string {
	words := map[string]string{"po": kindPod, "pg": v1alpha1.KindPodGroup, "gang": v1alpha1.KindPodGroup, "pr": "PipelineRun", "wf": "Workflow", "lws": workload.KindLWS}
	for _, kind := range []string{kindPod, v1alpha1.KindPodGroup, workload.KindJob, workload.KindJobSet, workload.KindLWS, "PipelineRun", "Workflow", "Run"} {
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
		return name{}, fmt.Errorf("unknown kind %q; use pod, podgroup, job, jobset, lws, pipelinerun, workflow or run", word)
	}
	return name{kinds[short], rest}, nil
}

// gangOf and runOf name a pod's gang and run, or are empty.
func gangOf(pod *v1.Pod) name {
	key, member := subject.GangOf(pod)
	if kind, object, implied := strings.Cut(key.Name, "/"); implied {
		return name{kind, object}
	} else if member {
		return name{v1alpha1.KindPodGroup, key.Name}
	}
	return name{}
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
	names := []name{gangOf(pod), run, {workload.KindJob, pod.Labels[batchv1.JobNameLabel]}, {kindPod, pod.Name}}
	return slices.DeleteFunc(names, func(n name) bool { return n.Name == "" })
}

func (e *env) records(namespace string) ([]*v1alpha1.RunRecord, error) {
	return listAll[*v1alpha1.RunRecord](e, e.RunRecords(namespace).List)
}

func (e *env) pods(namespace string) ([]*v1.Pod, error) {
	return listAll[*v1.Pod](e, e.Kube.CoreV1().Pods(namespace).List)
}

func listAll[T, L runtime.Object](e *env, page func(context.Context, metav1.ListOptions) (L, error)) ([]T, error) {
	var items []T
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return page(ctx, options)
	}).
		EachListItem(e.ctx, metav1.ListOptions{}, func(item runtime.Object) error {
			items = append(items, item.(T))
			return nil
		})
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w; is Muster installed? Try kubectl muster doctor", err)
	}
	return items, err
}

// target is what a user asked about.
type target struct {
	name
	namespace string
	pods      []*v1.Pod
	// record is the subject's own, or its gang's or run's. It may be nil.
	record *v1alpha1.RunRecord
	// records are those that it was picked from.
	records []*v1alpha1.RunRecord
}

// find looks a subject up among the pods and the records.
func (e *env) find(args []string) (*target, error) {
	asked, err := parseName(args)
	if err != nil {
		return nil, err
	}
	pods, podsErr := e.pods(e.namespace)
	records, recordsErr := e.records(e.namespace)
	if err := cmp.Or(podsErr, recordsErr); err != nil {
		return nil, err
	}
	found := map[string]*target{}
	add := func(namespace string, n name) *target {
		key := fmt.Sprintf("%s/%s in %s", strings.ToLower(n.Kind), n.Name, namespace)
		found[key] = cmp.Or(found[key], &target{name: n, namespace: namespace})
		return found[key]
	}
	for _, pod := range pods {
		if names := namesOf(pod); slices.ContainsFunc(names, asked.matches) {
			s := add(pod.Namespace, names[slices.IndexFunc(names, asked.matches)])
			s.pods = append(s.pods, pod)
		}
	}
	for _, record := range records {
		if asked.matches(nameOf(record)) {
			add(record.Namespace, nameOf(record))
		}
	}
	keys := slices.Sorted(maps.Keys(found))
	switch len(keys) {
	case 0:
		return nil, fmt.Errorf("%s has no pod and no RunRecord %s", asked, e.scope())
	case 1:
		found[keys[0]].pickRecord(records)
		return found[keys[0]], nil
	default:
		return nil, fmt.Errorf("%s could be %s; give its kind and namespace", asked, strings.Join(keys, " or "))
	}
}

// pickRecord prefers the subject's own record, and of those under a reused name the newest.
func (s *target) pickRecord(records []*v1alpha1.RunRecord) {
	s.records = records
	names := []name{s.name}
	if len(s.pods) > 0 {
		names = append(names, namesOf(s.pods[0])...)
	}
	for _, n := range names {
		for _, record := range records {
			if record.Namespace == s.namespace && nameOf(record) == n && (s.record == nil || newer(record, s.record)) {
				s.record = record
			}
		}
		if s.record != nil {
			return
		}
	}
}

func newer(a, b *v1alpha1.RunRecord) bool {
	if a.CreationTimestamp.Equal(&b.CreationTimestamp) {
		return b.Status.Phase == v1alpha1.PhaseFinished
	}
	return b.CreationTimestamp.Before(&a.CreationTimestamp)
}
