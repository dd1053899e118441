package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// plugin times each command five times through kubectl, over all namespaces.
func plugin(t *trial) (figures, error) {
	const running, waiting, finished = 500, 125, 20_000
	groups, pods := t.gangs("gang", running+waiting, 8)
	if err := t.startWith(append(groups, nodes("gpu", running, 8)...), pods); err != nil {
		return nil, err
	}
	if err := cmp.Or(t.await(func() bool { return t.history.Bindings() == 8*running }), t.finishRecords(finished)); err != nil {
		return nil, err
	}
	_, err := t.spent()
	var results figures
	// Each must print a line for everything that there is.
	for _, c := range []struct {
		command string
		lines   int
	}{{"queue", waiting}, {"top", running}, {"top nodes", running}, {"explain gang-99", 5}} {
		var seconds []float64
		for i := 0; i < 5 && err == nil; i++ {
			start, out := time.Now(), ""
			out, err = t.Kubectl(t.ctx, slices.Concat([]string{"muster"}, strings.Fields(c.command), []string{"-A"})...)
			if seconds = append(seconds, time.Since(start).Seconds()); err == nil && strings.Count(out, "\n") < c.lines {
				err = fmt.Errorf("%s printed only:\n%s", c.command, out)
			}
		}
		results = append(results, figure{strings.TrimSuffix(c.command, " gang-99") + " s", percentile(seconds, 50)})
	}
	return results, err
}

// finishRecords leaves those of runs of ten tasks.
func (t *trial) finishRecords(n int) error {
	accounts := v1alpha1.Accounts{Usage: &v1alpha1.Usage{Pods: 1, Resources: map[v1.ResourceName]v1alpha1.ResourceUsage{v1.ResourceCPU: {Amount: 0.5, Unit: "core-hours"}}}}
	status := v1alpha1.RunRecordStatus{Phase: v1alpha1.PhaseFinished, Reason: v1alpha1.ReasonSucceeded, Run: &v1alpha1.RunStatus{Pipeline: "ci"}, Accounts: accounts}
	for i := range 10 {
		status.Tasks = append(status.Tasks, v1alpha1.TaskAccounts{Name: fmt.Sprint("task-", i), Accounts: accounts})
	}
	var records []client.Object
	for i := range n {
		name := fmt.Sprint("old-", i)
		records = append(records, &v1alpha1.RunRecord{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec:       v1alpha1.RunRecordSpec{Subject: v1alpha1.Subject{Kind: "PipelineRun", Name: name, UID: types.UID(name)}},
		})
	}
	return cmp.Or(t.create(records...), t.write(records, func(object client.Object) error {
		object.(*v1alpha1.RunRecord).Status = status
		return t.Client.Status().Update(t.ctx, object)
	}))
}
