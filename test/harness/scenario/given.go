package scenario

import (
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/test/harness"
)

// Pods are pods as they were created. What became of them is in the history.
type Pods = []*v1.Pod

// Nodes adds a node for each number of GPUs, and returns their names.
func (s *Scenario) Nodes(gpus ...int) []string {
	s.T.Helper()
	return s.addNodes(nil, gpus)
}

// NodesIn is Nodes for nodes that have a label.
func (s *Scenario) NodesIn(key, value string, gpus ...int) []string {
	s.T.Helper()
	return s.addNodes(map[string]string{key: value}, gpus)
}

func (s *Scenario) addNodes(labels map[string]string, gpus []int) []string {
	s.T.Helper()
	var names []string
	for _, n := range gpus {
		node := harness.Node(fmt.Sprint("node-", s.nodes), n)
		maps.Copy(node.Labels, labels)
		s.nodes++
		s.Create(node)
		names = append(names, node.Name)
	}
	return names
}

// Slots adds nodes that fit one pod each.
func (s *Scenario) Slots(n int) []string {
	s.T.Helper()
	return s.Nodes(slices.Repeat([]int{1}, n)...)
}

// Group creates a PodGroup.
func (s *Scenario) Group(name string, minMember int, edits ...func(*pgv1alpha1.PodGroup)) *pgv1alpha1.PodGroup {
	s.T.Helper()
	group := harness.PodGroup(s.Namespace, name, minMember)
	for _, edit := range edits {
		edit(group)
	}
	s.Create(group)
	return group
}

// Pod creates a pod.
func (s *Scenario) Pod(name string, options ...harness.PodOption) *v1.Pod {
	s.T.Helper()
	pod := harness.Pod(s.Namespace, name, options...)
	s.Create(pod)
	return pod
}

// Pods creates pods named prefix-0 and so on.
func (s *Scenario) Pods(prefix string, n int, options ...harness.PodOption) Pods {
	s.T.Helper()
	pods := make(Pods, n)
	for i := range pods {
		pods[i] = s.Pod(fmt.Sprint(prefix, "-", i), options...)
	}
	return pods
}

// Members creates pods of a gang.
func (s *Scenario) Members(gang string, n int, options ...harness.PodOption) Pods {
	s.T.Helper()
	return s.Pods(gang, n, append(slices.Clone(options), harness.In(gang))...)
}

// Gang creates a PodGroup and all its members.
func (s *Scenario) Gang(name string, size int, options ...harness.PodOption) Pods {
	s.T.Helper()
	s.Group(name, size)
	return s.Members(name, size, options...)
}

// Priority gives pods a priority.
func (s *Scenario) Priority(value int32) harness.PodOption {
	s.T.Helper()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("priority-", value)}, Value: value}
	s.Must(client.IgnoreAlreadyExists(s.Client.Create(s.Ctx, class)))
	option := func(pod *v1.Pod) { pod.Spec.PriorityClassName = class.Name }
	s.Eventually("the API server's admission knows "+class.Name, func() bool {
		return s.Client.Create(s.Ctx, harness.Pod(s.Namespace, "dry-run", option), client.DryRunAll) == nil
	})
	return option
}

// OwnedBy gives pods a controlling owner, which need not exist.
func OwnedBy(kind, name string) harness.PodOption {
	apiVersion := map[string]string{"Job": "batch/v1", "Workflow": "argoproj.io/v1alpha1", "TaskRun": "tekton.dev/v1"}[kind]
	if apiVersion == "" {
		apiVersion = "apps/v1"
	}
	return func(pod *v1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, UID: types.UID("uid-" + name), Controller: new(true)}}
	}
}

// InNamespace puts pods in another namespace than the test's first.
func InNamespace(namespace string) harness.PodOption {
	return func(pod *v1.Pod) { pod.Namespace = namespace }
}

// NextSecond waits until what is created next has a later creation time than all before.
func (s *Scenario) NextSecond() {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + 10*time.Millisecond)))
}

// Patch applies a JSON merge patch.
func (s *Scenario) Patch(object client.Object, patch string) {
	s.T.Helper()
	s.Must(s.Client.Patch(s.Ctx, object.DeepCopyObject().(client.Object), client.RawPatch(types.MergePatchType, []byte(patch))))
}

// Delete removes pods at once.
func (s *Scenario) Delete(pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Must(client.IgnoreNotFound(s.Client.Delete(s.Ctx, pod, client.GracePeriodSeconds(0))))
	}
}

// Terminate deletes pods with their grace period, and waits until they have exited and are gone.
func (s *Scenario) Terminate(pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Must(s.Client.Delete(s.Ctx, pod))
	}
	for _, pod := range pods {
		s.Eventually(pod.Name+" is gone", func() bool { return !s.History.Of(pod.UID).Deleted.IsZero() })
	}
}

// Assign binds a pod to a node, as a scheduler would.
func (s *Scenario) Assign(pod *v1.Pod, node string) {
	s.T.Helper()
	s.Must(s.Kube.CoreV1().Pods(pod.Namespace).Bind(s.Ctx, &v1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: v1.ObjectReference{Kind: "Node", Name: node},
	}, metav1.CreateOptions{}))
}

// Report changes the status of pods, as their kubelet would.
func (s *Scenario) Report(change func(*v1.Pod), pods ...*v1.Pod) {
	s.T.Helper()
	for _, pod := range pods {
		s.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			var current v1.Pod
			if err := s.Client.Get(s.Ctx, client.ObjectKeyFromObject(pod), &current); err != nil {
				return err
			}
			change(&current)
			return s.Client.Status().Update(s.Ctx, &current)
		}))
	}
}

// Succeed ends pods well.
func (s *Scenario) Succeed(pods ...*v1.Pod) {
	s.T.Helper()
	s.Report(func(pod *v1.Pod) { harness.Exit(pod, 0, time.Now()) }, pods...)
}

// Fail ends pods badly.
func (s *Scenario) Fail(pods ...*v1.Pod) {
	s.T.Helper()
	s.Report(func(pod *v1.Pod) { harness.Exit(pod, 1, time.Now()) }, pods...)
}

// Parse reads an object from YAML. It is in the test's namespace unless it names another.
func (s *Scenario) Parse(text string) *unstructured.Unstructured {
	s.T.Helper()
	object := &unstructured.Unstructured{}
	s.Must(yaml.Unmarshal([]byte(text), object))
	if object.GetNamespace() == "" {
		object.SetNamespace(s.Namespace)
	}
	return object
}

// Limit creates a ConcurrencyLimit on the pods that have the label name=true, and returns it with that label.
func (s *Scenario) Limit(name string, maximum int32, edits ...func(*v1alpha1.LimitSpec)) (*v1alpha1.ConcurrencyLimit, harness.PodOption) {
	s.T.Helper()
	limit := &v1alpha1.ConcurrencyLimit{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name},
		Spec:       v1alpha1.LimitSpec{Max: maximum, Selector: &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{name: "true"}}},
	}
	for _, edit := range edits {
		edit(&limit.Spec)
	}
	s.Create(limit)
	// Limits and pods reach the scheduler by different watches.
	s.Eventually("the limit is in force", func() bool {
		s.Must(s.Client.Get(s.Ctx, client.ObjectKeyFromObject(limit), limit))
		return s.Scheduler == nil || s.Scheduler.Exited() || limit.Status.ObservedGeneration > 0
	})
	return limit, harness.Label(name, "true")
}

// InstallCRD installs an engine's kind, with no schema and no status subresource.
func (s *Scenario) InstallCRD(group, version, kind string) {
	s.T.Helper()
	s.Must(s.InstallKind(s.Ctx, group, version, kind))
}
