package main

import (
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/test/harness"
)

// shapes is how many different requests the waiting gangs have.
const shapes = 10

var musterAtOne = musterAt("muster at a tenth", 1)

func scaleTargets() (targets []target) {
	for _, step := range []string{"wait", "pass", "start", "delete"} {
		targets = append(targets, target{figure: step + " ms/pod", against: musterAtOne.name, atMost: 1.25})
	}
	return targets
}

// scale takes a scheduler through four steps. Gangs of 2 come and wait for a label that no node has. Gangs of 8 come
// and pass them. The nodes get the label, and the waiting gangs start. Everything but the nodes is deleted.
func scale(t *trial) (figures, error) {
	size := t.contender.size
	machines := nodes("gpu", 500*size, 8)
	var waitingGroups, waiting []client.Object
	for shape := range shapes {
		groups, pods := t.gangs(fmt.Sprint("waiting-", shape), 1000*size/shapes, 2, harness.CPU(fmt.Sprint(1+shape, "00m")),
			func(pod *v1.Pod) { pod.Spec.NodeSelector = map[string]string{"open": "true"} })
		waitingGroups, waiting = append(waitingGroups, groups...), append(waiting, pods...)
	}
	passingGroups, passing := t.gangs("passing", 3000*size/8, 8)
	everything := slices.Concat(waiting, passing, waitingGroups, passingGroups)

	m := &meter{trial: t}
	m.step("", 0, 0, func() error { return t.startWith(machines, nil) })
	empty := m.heap
	m.step("wait", len(waiting), 0, func() error { return errors.Join(t.create(waitingGroups...), t.create(waiting...)) })
	m.step("pass", len(passing), len(passing), func() error { return errors.Join(t.create(passingGroups...), t.create(passing...)) })
	full := m.heap
	m.step("start", len(waiting), len(passing)+len(waiting), func() error {
		label := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"open": "true"}}}`))
		return t.write(machines, func(node client.Object) error { return t.Client.Patch(t.ctx, node, label) })
	})
	m.step("delete", len(passing)+len(waiting), 0, func() error {
		return t.write(everything, func(object client.Object) error { return t.Client.Delete(t.ctx, object) })
	})
	// kube-scheduler's snapshot of the nodes keeps their pods until its next cycle.
	m.step("", 0, len(passing)+len(waiting)+1, func() error { return t.create(t.pod("last")) })
	pods := float64(len(passing) + len(waiting))
	return append(m.figures, figures{
		{writesPerPod, m.cost.writes / pods}, {"KiB/pod", 1024 * (full - empty) / pods}, {"MiB before", empty}, {"MiB full", full}, {"MiB after", m.heap},
	}...), m.err
}

// meter measures a trial step by step. After an error it does nothing.
type meter struct {
	*trial
	figures figures
	cost    cost
	heap    float64
	err     error
}

// step acts, waits until so many pods have been bound and the scheduler is quiet, and notes the CPU time for each of
// the step's pods.
func (m *meter) step(name string, pods, bindings int, act func() error) {
	before := m.cost
	for _, do := range []func() error{
		act,
		func() error { return m.process.AwaitLog(m.ctx, harness.Scheduling) },
		func() error { return m.await(func() bool { return m.history.Bindings() >= bindings }) },
		func() (err error) { m.cost, err = m.spent(); return err },
		func() (err error) { m.heap, err = m.heapMiB(); return err },
	} {
		if m.err == nil {
			m.err = do()
		}
	}
	if m.err == nil && m.history.Bindings() < bindings {
		m.err = fmt.Errorf("step %s bound %d of %d pods within the time limit", name, m.history.Bindings(), bindings)
	}
	if pods > 0 {
		m.figures = append(m.figures, figure{name + " ms/pod", 1000 * (m.cost.cpuSeconds - before.cpuSeconds) / float64(pods)})
	}
}
