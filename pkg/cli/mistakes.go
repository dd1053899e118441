package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
	"github.com/muster-scheduler/muster/pkg/internal/model/subject"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// eachObject visits the objects of a resource, which need not be installed.
func (d *doctor) eachObject(resource schema.GroupVersionResource, visit func(*unstructured.Unstructured) error) error {
	return client.IgnoreNotFound(pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return d.Dynamic.Resource(resource).Namespace(d.namespace).List(ctx, options)
	}).EachListItem(d.ctx, metav1.ListOptions{}, func(item runtime.Object) error { return visit(item.(*unstructured.Unstructured)) }))
}

func (d *doctor) titleOfObject(object *unstructured.Unstructured) string {
	return titleOf(name{object.GetKind(), object.GetName()}, object.GetNamespace(), d.namespace)
}

func prefixed(title string, problems []string) []string {
	for i := range problems {
		problems[i] = title + ": " + problems[i]
	}
	return problems
}

// eachOwner reports a problem once for each gang, run or Job that has it.
func (d *doctor) eachOwner(problemsOf func(*v1.Pod) []string) sets.Set[string] {
	found := sets.New[string]()
	for _, pod := range d.live {
		found.Insert(prefixed(titleOf(namesOf(pod)[0], pod.Namespace, d.namespace), problemsOf(pod))...)
	}
	return found
}

func (d *doctor) otherSchedulers() ([]string, error) {
	found := sets.New[string]()
	for _, run := range d.runs {
		for _, pod := range run.pods {
			keys := slices.Concat(slices.Collect(maps.Keys(run.live)), slices.Collect(maps.Keys(pod.Annotations)), slices.Collect(maps.Keys(pod.Labels)))
			keys = slices.DeleteFunc(keys, func(key string) bool {
				return !strings.HasPrefix(key, v1alpha1.Prefix) && key != pgv1alpha1.PodGroupLabel
			})
			if len(keys) > 0 && !slices.Contains(d.profiles, pod.Spec.SchedulerName) {
				found.Insert(fmt.Sprintf("%s: has %s, and schedulerName %s", run.title, slices.Min(keys), pod.Spec.SchedulerName))
			}
		}
	}
	return sets.List(found), d.podsErr
}

func (d *doctor) unknownKeys() ([]string, error) {
	found := d.eachOwner(func(pod *v1.Pod) []string { return annotation.Unknown(pod, subject.PlaceOf(pod)) })
	for _, run := range d.runs {
		found.Insert(run.unknown...)
	}
	err := d.eachObject(client.PodGroups, func(group *unstructured.Unstructured) error {
		found.Insert(prefixed(d.titleOfObject(group), annotation.Unknown(group, annotation.OnPodGroup))...)
		return nil
	})
	for _, kind := range slices.Sorted(maps.Keys(workload.Resources)) {
		err = cmp.Or(err, d.eachObject(workload.Resources[kind], func(object *unstructured.Unstructured) error {
			found.Insert(prefixed(d.titleOfObject(object), workload.UnknownKeys(object))...)
			return nil
		}))
	}
	return sets.List(found), cmp.Or(d.runsErr, err)
}

// ineffectiveLimits has from the records what only the scheduler knows: whether it may cancel.
func (d *doctor) ineffectiveLimits() ([]string, error) {
	found := sets.New[string]()
	for _, run := range d.runs {
		// A run whose object the user may not list can have any limit there.
		if run.object != nil || d.runsErr == nil {
			found.Insert(prefixed(run.title, run.review())...)
		}
	}
	records, err := d.unfinished(d.namespace)
	for _, record := range records {
		if ignored := meta.FindStatusCondition(record.Status.Conditions, v1alpha1.ConditionPolicyIgnored); ignored != nil {
			found.Insert(titleOf(nameOf(record), record.Namespace, d.namespace) + ": " + ignored.Message)
		}
	}
	return sets.List(found), cmp.Or(d.runsErr, err)
}

func (d *doctor) oversizedGangs() ([]string, error) {
	return d.oversized(v1alpha1.ReasonConcurrencyLimited)
}

// oversized lists the work that waits for a reason, and is too large for that ever to end.
func (d *doctor) oversized(why string) ([]string, error) {
	// A user who may not read the records still has the pods' sentences.
	records, _ := d.unfinished(d.namespace)
	records = slices.DeleteFunc(records, func(r *v1alpha1.RunRecord) bool { return r.Status.Reason != why })
	return sets.List(d.eachOwner(func(pod *v1.Pod) []string {
		if told := toldWithFacts(pod, recordOf(namespaced{pod.Namespace, gangOf(pod)}, records)); told.Oversized && told.Reason == why {
			return []string{told.Message}
		}
		return nil
	})), d.podsErr
}

func (d *doctor) jobsWithoutFailurePolicy() (found []string, err error) {
	err = d.eachObject(workload.Resources[workload.KindJob], func(object *unstructured.Unstructured) error {
		job, pod, _ := workload.ReadJob(object) // what cannot be read makes no gang
		if d.isOurMember(pod) && job.FailurePolicyWarning() != "" {
			found = append(found, d.titleOfObject(object)+": "+job.FailurePolicyWarning())
		}
		return nil
	})
	err = cmp.Or(err, d.eachObject(workload.Resources[workload.KindJobSet], func(object *unstructured.Unstructured) error {
		if warning := workload.JobSetFailurePolicyWarning(object, d.isOurMember); warning != "" {
			found = append(found, d.titleOfObject(object)+": "+warning)
		}
		return nil
	}))
	return found, err
}
