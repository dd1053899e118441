package cli

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/model/workload"
)

// lister lists objects of one kind in a namespace, or in all if it is empty.
type lister[T runtime.Object] func(namespace string) ([]T, error)

// records lists those of gangs and runs.
func (e *env) records(namespace string) ([]*v1alpha1.RunRecord, error) {
	records, err := listAll[*v1alpha1.RunRecord](e, e.RunRecords(namespace).List, "")
	return slices.DeleteFunc(records, ofPlainPods), err
}

// ofPlainPods is true for a record that holds nothing but usage.
func ofPlainPods(record *v1alpha1.RunRecord) bool {
	return record.Spec.Subject.Kind == v1alpha1.KindPods
}

// unfinished has the API server leave out the finished records, which are most.
func (e *env) unfinished(namespace string) ([]*v1alpha1.RunRecord, error) {
	return e.selectRecords(namespace, fields.OneTermNotEqualSelector("status.phase", string(v1alpha1.PhaseFinished)))
}

// selectRecords selects by itself under the CRD of an earlier release, which has no selectable fields.
func (e *env) selectRecords(namespace string, selector fields.Selector) ([]*v1alpha1.RunRecord, error) {
	records, err := listAll[*v1alpha1.RunRecord](e, e.RunRecords(namespace).List, selector.String())
	if apierrors.IsBadRequest(err) {
		records, err = e.records(namespace)
	}
	return slices.DeleteFunc(records, func(record *v1alpha1.RunRecord) bool {
		return ofPlainPods(record) || !selector.Matches(fields.Set{"status.phase": string(record.Status.Phase), "spec.subject.name": record.Spec.Subject.Name})
	}), err
}

func (e *env) recordsNamed(namespace, subject string) ([]*v1alpha1.RunRecord, error) {
	return e.selectRecords(namespace, fields.OneTermEqualSelector("spec.subject.name", subject))
}

// workloadsNamed gives none to a user who may not list them.
func (e *env) workloadsNamed(kind, namespace, name string) []*unstructured.Unstructured {
	objects := e.Dynamic.Resource(workload.Resources[kind]).Namespace(namespace)
	found, _ := listAll[*unstructured.Unstructured](e, objects.List, fields.OneTermEqualSelector("metadata.name", name).String())
	return found
}

func (e *env) pods(namespace string) ([]*v1.Pod, error) {
	return listAll[*v1.Pod](e, e.Kube.CoreV1().Pods(namespace).List, "")
}

const notFinished = "status.phase!=Succeeded,status.phase!=Failed"

// bound lists the pods that take room on a node, and unbound those that have yet to.
func (e *env) bound(namespace string) ([]*v1.Pod, error) {
	return listAll[*v1.Pod](e, e.Kube.CoreV1().Pods(namespace).List, "spec.nodeName!=,"+notFinished)
}

func (e *env) unbound(namespace string) ([]*v1.Pod, error) {
	pods, err := listAll[*v1.Pod](e, e.Kube.CoreV1().Pods(namespace).List, "spec.nodeName=,"+notFinished)
	return oldestFirst(slices.DeleteFunc(pods, func(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil })), err
}

func (e *env) nodes() ([]*v1.Node, error) {
	return listAll[*v1.Node](e, e.Kube.CoreV1().Nodes().List, "")
}

func listAll[T, L runtime.Object](e *env, page func(context.Context, metav1.ListOptions) (L, error), fieldSelector string) ([]T, error) {
	// Each page of a filtered list has the API server go through the objects again.
	const pageSize = 10_000
	var items []T
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return page(ctx, options)
	}).
		EachListItem(e.ctx, metav1.ListOptions{FieldSelector: fieldSelector, Limit: pageSize}, func(item runtime.Object) error {
			items = append(items, item.(T))
			return nil
		})
	if apierrors.IsNotFound(err) {
		err = fmt.Errorf("%w; is Muster installed? Try kubectl muster doctor", err)
	}
	return items, err
}

// visible lists things in every namespace if the user may. Else it lists those of one, and says so.
func visible[T runtime.Object](e *env, namespace string, list lister[T]) ([]T, error) {
	items, err := list(metav1.NamespaceAll)
	if !apierrors.IsForbidden(err) || namespace == metav1.NamespaceAll {
		return items, err
	}
	e.partial = true
	e.warn("you may not see other namespaces, so their work is in no position or list here; it may be ahead of yours")
	return list(namespace)
}

func oldestFirst(pods []*v1.Pod) []*v1.Pod {
	slices.SortStableFunc(pods, func(a, b *v1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods
}

// matching returns a new slice.
func matching(pods []*v1.Pod, test func(*v1.Pod) bool) []*v1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !test(pod) })
}

func takesRoom(pod *v1.Pod) bool { return pod.Spec.NodeName != "" && !podstate.Finished(pod) }

func wantsNode(pod *v1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !podstate.Finished(pod)
}
