package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	v1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/manifests"
	"github.com/muster-scheduler/muster/test/harness"
)

// qps is every scheduler's client rate, high enough not to be the limit.
const qps = 5000

// contender is a scheduler, and the way its gangs are written.
type contender struct {
	name    string
	cluster harness.Options
	start   func(*trial) (*harness.Process, error)
	// gang returns a gang's group object, or nil, and what marks its pods.
	gang      func(name string, size int) (client.Object, harness.PodOption)
	scheduler string
	// config is Muster's, unless it is the shipped one.
	config string
	// size is how large the scale and queue workloads are.
	size int
	// teams is how many namespaces the gangs are in, and quotas is true if each has one.
	teams  int
	quotas bool
	// binary is the build of Muster that a baseline runs, and baselineOf names the contender that it is a copy of.
	binary, baselineOf string
}

func labelledGang(name string, size int) (client.Object, harness.PodOption) {
	return harness.PodGroup(namespace, name, size), harness.In(name)
}

func nativeGang(name string, size int) (client.Object, harness.PodOption) {
	group := &schedulingv1beta1.PodGroup{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	group.Spec.SchedulingPolicy.Gang = &schedulingv1beta1.GangSchedulingPolicy{MinCount: int32(size)}
	return group, func(pod *v1.Pod) { pod.Spec.SchedulingGroup = &v1.PodSchedulingGroup{PodGroupName: &name} }
}

func noGang(string, int) (client.Object, harness.PodOption) { return nil, func(*v1.Pod) {} }

var rate = []string{fmt.Sprint("--kube-api-qps=", qps), fmt.Sprint("--kube-api-burst=", qps)}

var (
	muster   = contender{name: "muster", scheduler: "muster", gang: labelledGang, start: (*trial).startMuster}
	unpacked = contender{
		name: "muster without Packing", scheduler: "muster", gang: labelledGang, start: (*trial).startMuster, config: harness.ConfigWithoutPacking(),
	}
	coscheduling = contender{name: "coscheduling", scheduler: v1.DefaultSchedulerName, gang: labelledGang, start: (*trial).startCoscheduling}
	native       = contender{
		name: "native", scheduler: v1.DefaultSchedulerName, gang: nativeGang, cluster: harness.Options{NativeGangs: true},
		start: func(t *trial) (*harness.Process, error) {
			return t.startKubeScheduler("--feature-gates=GenericWorkload=true")
		},
	}
	stock = contender{
		name: "stock", scheduler: v1.DefaultSchedulerName, gang: noGang,
		start: func(t *trial) (*harness.Process, error) { return t.startKubeScheduler() },
	}
	floor = contender{name: "floor", scheduler: "floor", gang: noGang, start: (*trial).startFloor}
)

// musterOnFake is for what would keep a real API server busier than Muster.
func musterOnFake() contender {
	c := muster
	c.cluster = harness.Options{Fake: true}
	return c
}

// musterAt is Muster on a fake API server, with records that go as soon as they finish.
func musterAt(name string, size int) contender {
	c := musterOnFake()
	c.name, c.size = name, size
	c.config = harness.ConfigWith("{recordRetentionSeconds: 1}", "{}")
	return c
}

// startMuster gives it the administrator's credentials, as the others have.
func (t *trial) startMuster() (*harness.Process, error) {
	flags := append([]string{"--kubeconfig", t.Kubeconfig}, rate...)
	if t.endpoint != nil {
		flags = append(flags, t.endpoint.Flags...)
	}
	return t.StartScheduler(t.ctx, harness.SchedulerOptions{
		Binary: t.contender.binary, Config: t.config(), Flags: flags,
	})
}

func (t *trial) config() string {
	return cmp.Or(t.contender.config, string(manifests.SchedulerConfig()))
}

func (t *trial) startKubeScheduler(flags ...string) (*harness.Process, error) {
	return t.Run(harness.Binary("kube-scheduler"), nil,
		slices.Concat([]string{"--kubeconfig", t.Kubeconfig, "--leader-elect=false", "--secure-port=0"}, rate, flags)...)
}

// startCoscheduling enables the plugin as upstream's own manifests do, and leaves its arguments at their defaults.
func (t *trial) startCoscheduling() (*harness.Process, error) {
	config, err := t.WriteFile("coscheduling-*.yaml", fmt.Appendf(nil, `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {leaderElect: false}
clientConnection: {kubeconfig: %q, qps: %d, burst: %[2]d}
profiles:
  - plugins:
      multiPoint: {enabled: [{name: Coscheduling}]}
      queueSort: {enabled: [{name: Coscheduling}], disabled: [{name: "*"}]}
`, t.Kubeconfig, qps))
	if err != nil {
		return nil, err
	}
	return t.Run(harness.Binary("coscheduling"), nil, "--config", config, "--secure-port=0")
}

func (t *trial) startFloor() (*harness.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return t.Run(self, nil, "-floor", t.Kubeconfig)
}
