package cli

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

const gpu = "nvidia.com/gpu"

// sharedCluster is what the API server holds of some teams. Each object is a second younger than the last.
type sharedCluster struct {
	t *testing.T
	quotaInputs
	nodes   []*v1.Node
	unbound []*v1.Pod
	records []*v1alpha1.RunRecord
	clock   time.Time
}

func newSharedCluster(t *testing.T, nodes int) *sharedCluster {
	c := &sharedCluster{t: t, clock: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	for i := range nodes {
		c.nodes = append(c.nodes, &v1.Node{ObjectMeta: c.meta("", fmt.Sprint("node-", i)), Status: v1.NodeStatus{
			Allocatable: v1.ResourceList{gpu: resource.MustParse("8"), v1.ResourceCPU: resource.MustParse("64"), v1.ResourcePods: resource.MustParse("110")},
		}})
	}
	return c
}

func (c *sharedCluster) meta(namespace, name string) metav1.ObjectMeta {
	c.clock = c.clock.Add(time.Second)
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + "/" + name), CreationTimestamp: metav1.NewTime(c.clock)}
}

// quota adds one that a scheduler has seen. In the spec, GPU is short for the resource.
func (c *sharedCluster) quota(namespace, name, spec string) *unstructured.Unstructured {
	quota := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: scheduling.x-k8s.io/v1alpha1, kind: ElasticQuota, spec: {%s}, status: {used: {GPU: 0}}}", spec)
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "GPU", gpu)), quota); err != nil {
		c.t.Fatal(err)
	}
	quota.SetNamespace(namespace)
	quota.SetName(name)
	quota.SetCreationTimestamp(c.meta(namespace, name).CreationTimestamp)
	c.quotas = append(c.quotas, quota)
	return quota
}

func (c *sharedCluster) pod(namespace, name string, gpus int64) *v1.Pod {
	requests := v1.ResourceList{gpu: *resource.NewQuantity(gpus, resource.DecimalSI), v1.ResourceCPU: resource.MustParse("1")}
	return &v1.Pod{ObjectMeta: c.meta(namespace, name), Spec: v1.PodSpec{
		SchedulerName: "muster", Containers: []v1.Container{{Resources: v1.ResourceRequirements{Requests: requests}}},
	}}
}

func (c *sharedCluster) runs(namespace, name string, gpus int64, node int) *v1.Pod {
	pod := c.pod(namespace, name, gpus)
	pod.Spec.NodeName, c.bound = c.nodes[node].Name, append(c.bound, pod)
	return pod
}

var noRoom = reason.Wait{Reason: v1alpha1.ReasonUnschedulable, Message: "short of " + gpu}

func (c *sharedCluster) waits(namespace, name string, gpus int64, why reason.Wait) *v1.Pod {
	pod := c.pod(namespace, name, gpus)
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: why.Reason, Message: why.Message}}
	c.unbound = append(c.unbound, pod)
	return pod
}

// gangWaits adds a member for each number of GPUs.
func (c *sharedCluster) gangWaits(namespace, name string, minMember int32, why reason.Wait, gpus ...int64) {
	record := &v1alpha1.RunRecord{ObjectMeta: c.meta(namespace, name), Spec: v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Kind: v1alpha1.KindPodGroup, Name: name}}}
	record.Status.Gang, record.Status.QueueTimestamp = &v1alpha1.GangStatus{MinMember: minMember}, new(metav1.NewMicroTime(c.clock))
	reason.Report(&record.Status, v1alpha1.PhaseWaiting, why.Parsed())
	c.records = append(c.records, record)
	for i, each := range gpus {
		c.waits(namespace, fmt.Sprint(name, "-", i), each, why).Labels = map[string]string{pgv1alpha1.PodGroupLabel: name}
	}
}

// env reads the cluster through fake clients, an hour later.
func (c *sharedCluster) env() *env {
	kube := fake.NewClientset(slices.Concat(runtimeObjects(c.nodes), runtimeObjects(c.classes), runtimeObjects(c.claims), runtimeObjects(c.slices), runtimeObjects(c.bound))...)
	dynamic := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(),
		map[schema.GroupVersionResource]string{elasticquota.Resource: "ElasticQuotaList"})
	for _, quota := range c.quotas {
		if err := dynamic.Tracker().Create(elasticquota.Resource, quota, quota.GetNamespace()); err != nil {
			c.t.Fatal(err)
		}
	}
	kube.Resources = []*metav1.APIResourceList{{GroupVersion: elasticquota.Resource.GroupVersion().String(), APIResources: []metav1.APIResource{{Name: elasticquota.Resource.Resource}}}}
	out := new(bytes.Buffer)
	return &env{
		Client: &client.Client{Kube: kube, Dynamic: dynamic}, ctx: c.t.Context(), now: c.clock.Add(time.Hour), profiles: []string{"muster"},
		printer: printer{out: out, err: out}, all: true,
	}
}

func runtimeObjects[T runtime.Object](list []T) (objects []runtime.Object) {
	for _, object := range list {
		objects = append(objects, object)
	}
	return objects
}

// refuse has a fake client answer a resource's lists with an error.
func refuse(f *clienttesting.Fake, resource string, err error) {
	f.PrependReactor("list", resource, func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, err })
}

func (c *sharedCluster) teams(e *env) teams {
	t, err := e.rankedTeams("")
	if err != nil {
		c.t.Fatal(err)
	}
	return t
}

// claim gives a pod a ResourceClaim of a class that stands for GPUs.
func (c *sharedCluster) claim(pod *v1.Pod, name string, count int64) {
	c.classes = []*resourceapi.DeviceClass{{ObjectMeta: c.meta("", "gpus"), Spec: resourceapi.DeviceClassSpec{ExtendedResourceName: new(gpu)}}}
	pod.Spec.ResourceClaims = []v1.PodResourceClaim{{Name: "gpus", ResourceClaimName: &name}}
	if !slices.ContainsFunc(c.claims, func(claim *resourceapi.ResourceClaim) bool { return claim.Name == name }) {
		c.claims = append(c.claims, &resourceapi.ResourceClaim{ObjectMeta: c.meta(pod.Namespace, name), Spec: resourceapi.ResourceClaimSpec{Devices: resourceapi.DeviceClaim{
			Requests: []resourceapi.DeviceRequest{{Exactly: &resourceapi.ExactDeviceRequest{DeviceClassName: "gpus", Count: count}}},
		}}})
	}
}

func TestQuotaAndTopShowEachTeam(t *testing.T) {
	c := newSharedCluster(t, 4)
	c.quota("vision", "team", "min: {GPU: 8}, max: {GPU: 24, cpu: 1500m}")
	c.quota("vision", "second", "max: {GPU: 1}")
	c.runs("vision", "large", 8, 0)
	c.runs("vision", "foreign", 4, 1).Spec.SchedulerName = "default-scheduler"
	c.gangWaits("vision", "next", 2, noRoom, 8, 8)
	c.waits("vision", "notebook", 0, noRoom)
	c.quota("speech", "team", "min: {GPU: 8}")
	c.claim(c.runs("speech", "first", 0, 2), "shared", 4)
	c.claim(c.runs("speech", "second", 0, 2), "shared", 4)
	c.quota("broken", "team", `min: {GPU: 9, "\e[2J": -1}, max: {GPU: 8}`)
	c.quota("empty", "team", "")
	delete(c.quota("unseen", "team", "min: {GPU: 1}").Object, "status")
	c.runs("default", "stray", 1, 3)
	live := c.env()
	all := c.teams(live)
	golden(t, "quota.txt", func(e *env) error {
		e.now = live.now
		for _, pod := range c.bound {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp}}
		}
		return errors.Join(e.printQuotas(all.rows(c.unbound)), e.printConsumers(consumersOf(c.bound, counts{}, all)))
	}, "")
	golden(t, "quota.yaml", func(e *env) error {
		_, err := structured(&e.printer, all.rows(c.unbound))
		return err
	}, "yaml")
}

func TestQueueGoesByMinThenPriorityThenBorrowing(t *testing.T) {
	c := newSharedCluster(t, 4)
	for _, namespace := range []string{"much", "little", "owner"} {
		c.quota(namespace, "team", "min: {GPU: 4}, max: {GPU: 16}")
	}
	c.runs("much", "running", 8, 0)
	c.runs("little", "running", 6, 1)
	c.waits("much", "oldest", 1, noRoom)
	c.waits("little", "older", 1, noRoom)
	c.waits("little", "capped", 11, reason.OverQuota("team", gpu, "11", "16", false))
	c.waits("free", "no-quota", 1, noRoom)
	c.waits("much", "urgent", 1, noRoom).Spec.Priority = new(int32(10))
	c.gangWaits("owner", "above-min", 2, noRoom, 4, 4)
	c.gangWaits("owner", "with-spare", 2, noRoom, 8, 2, 2)
	e := c.env()
	var got []string
	for _, entry := range e.queueOf(c.records, c.unbound, nil, c.teams(e)) {
		got = append(got, strings.TrimSpace(entry.Name+" "+string(entry.Quota)))
	}
	want := []string{"with-spare WithinMin", "urgent Borrowing", "no-quota", "above-min Borrowing", "older Borrowing", "capped Held", "oldest Borrowing"}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
