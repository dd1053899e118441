package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

// The figures of the queue workload, each in milliseconds of CPU time.
const (
	perClaim     = "a PVC"
	perSmallPod  = "a small pod"
	perStart     = "a start"
	perSpareNode = "10 s after a spare node"
)

var (
	musterBehindMany = musterBehind(muster.name, 1000)
	musterBehindFew  = musterBehind("muster with 100 waiting", 100)

	queueWorkload = workload{
		name: "queue", description: "CPU ms for an event, while 1,000 unlike gangs of 2 have long waited for 200 full nodes",
		contenders: []contender{musterBehindMany, musterBehindFew}, run: queue,
		targets: []target{
			{figure: perClaim, against: musterBehindFew.name, atMost: 2}, {figure: perSmallPod, against: musterBehindFew.name, atMost: 2},
			{figure: perStart, against: musterBehindFew.name, atMost: 2}, {figure: perSpareNode, against: musterBehindFew.name, atMost: 2},
		},
	}
)

func musterBehind(name string, gangs int) contender {
	c := muster
	c.name, c.size, c.config = name, gangs, harness.ConfigWith("{reserveAfterSeconds: 1}", "{}")
	return c
}

// asking is a request for GPUs and thousandths of a CPU.
func asking(gpus, milliCPUs int) harness.PodOption {
	return harness.Requests(v1.ResourceList{
		harness.GPU: *resource.NewQuantity(int64(gpus), resource.DecimalSI), v1.ResourceCPU: *resource.NewMilliQuantity(int64(milliCPUs), resource.DecimalSI),
	})
}

// queue spaces its events out, so that the scheduler cannot take several as one. Last it frees a node that no gang can use
// alone, which changes the numbers in every message.
func queue(t *trial) (figures, error) {
	const machines = 200
	objects, running := nodes("gpu", machines, 8), make([]client.Object, machines)
	for i, node := range objects {
		running[i] = t.pod(fmt.Sprint("running-", i), harness.GPUs(8), harness.On(node.GetName()))
	}
	var pods []client.Object
	for i := range t.contender.size {
		groups, members := t.gangs(fmt.Sprint("gang-", i), 1, 2, asking(8, 1+i))
		objects, pods = append(objects, groups...), append(pods, members...)
	}
	if err := t.startWith(objects, append(pods, running...)); err != nil {
		return nil, err
	}
	var results figures
	err := t.require("every pod says why it waits", func() bool { return t.told() >= len(pods) })
	each := func(name string, n int, pause time.Duration, event func(i int) error) {
		before, beforeErr := t.spent()
		for i := 0; i < n && err == nil; i++ {
			err = event(i)
			t.sleep(pause)
		}
		measure := t.spent
		if n == 1 {
			measure = t.spentSoFar
		}
		after, afterErr := measure()
		results, err = append(results, figure{name, 1000 * (after.cpuSeconds - before.cpuSeconds) / float64(n)}), cmp.Or(err, beforeErr, afterErr)
	}
	each(perClaim, 500, 5*time.Millisecond, func(i int) error {
		defer t.own.Add(-1) // claims are not among the writes that are counted
		return t.create(harness.VolumeClaim(namespace, fmt.Sprint("claim-", i)))
	})
	each(perSmallPod, 100, 20*time.Millisecond, func(i int) error {
		pod, bindings := t.pod(fmt.Sprint("small-", i), harness.CPU("1")), t.history.Bindings()
		return cmp.Or(t.create(pod), t.requireBindings(bindings+1), t.remove(pod))
	})
	each(perStart, 20, 1500*time.Millisecond, func(i int) error {
		bindings := t.history.Bindings()
		return cmp.Or(t.remove(running[2*i:2*i+2]...), t.requireBindings(bindings+2))
	})
	each(perSpareNode, 1, 10*time.Second, func(int) error { return t.remove(running[machines/2]) })
	return results, err
}

// told counts the waiting pods that say why.
func (t *trial) told() int {
	return len(slices.DeleteFunc(t.history.All(), func(life harness.Life) bool {
		return harness.Condition(life.Pod, v1.PodScheduled).Status != v1.ConditionFalse
	}))
}

func (t *trial) requireBindings(n int) error {
	return t.require(fmt.Sprint(n, " pods are bound"), func() bool { return t.history.Bindings() >= n })
}

// remove deletes objects at once, as a kubelet does when a pod has stopped.
func (t *trial) remove(objects ...client.Object) error {
	return t.write(objects, func(object client.Object) error { return t.Client.Delete(t.ctx, object, client.GracePeriodSeconds(0)) })
}
