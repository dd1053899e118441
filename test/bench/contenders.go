package main

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

// qps is every scheduler's client rate, high enough not to be the limit.
const qps = "5000"

// contender is a scheduler, and the way its gangs are written.
type contender struct {
	name    string
	cluster harness.Options
	start   func(*trial) (*harness.Process, error)
	// gang returns a gang's group object, or nil, and what marks its pods.
	gang      func(name string, size int) (client.Object, harness.PodOption)
	scheduler string
}

func labelledGang(name string, size int) (client.Object, harness.PodOption) {
	return harness.PodGroup(namespace, name, size), harness.In(name)
}

func noGang(string, int) (client.Object, harness.PodOption) { return nil, func(*v1.Pod) {} }

var rate = []string{"--kube-api-qps=" + qps, "--kube-api-burst=" + qps}

var muster = contender{
	name: "muster", scheduler: "muster", gang: labelledGang,
	start: func(t *trial) (*harness.Process, error) {
		return t.StartScheduler(t.ctx, harness.SchedulerOptions{Flags: rate})
	},
}

var stock = contender{
	name: "stock", scheduler: v1.DefaultSchedulerName, gang: noGang,
	start: func(t *trial) (*harness.Process, error) { return t.startKubeScheduler() },
}

func (t *trial) startKubeScheduler(flags ...string) (*harness.Process, error) {
	return t.Run(harness.Binary("kube-scheduler"), nil,
		slices.Concat([]string{"--kubeconfig", t.Kubeconfig, "--leader-elect=false", "--secure-port=0"}, rate, flags)...)
}
