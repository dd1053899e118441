package main

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/test/harness"
)

var (
	musterWithQuotas    = musterAmong(muster.name, 100, true)
	musterWithoutQuotas = musterAmong("muster without quotas", 100, false)
	musterWithManyTeams = musterAmong(muster.name, 1000, true)
	musterWithFewTeams  = musterAmong("muster with 100 teams", 100, true)
)

func musterAmong(name string, teams int, quotas bool) contender {
	c := muster
	c.name, c.teams, c.quotas = name, teams, quotas
	return c
}

// burstInTeams deals the gangs out to namespaces in turn. Every other team's min is twice what it asks for. The rest have
// a min of half of that, and so borrow.
func burstInTeams(t *trial, machines, gangs, size int) (figures, error) {
	teams := t.contender.teams / *shrink
	machines, gangs = machines / *shrink, gangs / *shrink
	if teams == 0 || gangs%teams != 0 {
		return nil, fmt.Errorf("-shrink %d leaves %d gangs for %d teams", *shrink, gangs, teams)
	}
	var namespaces, quotas []client.Object
	for i := range teams {
		name, asks := fmt.Sprint("team-", i), gangs/teams*size
		namespaces = append(namespaces, &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		if t.contender.quotas {
			quotas = append(quotas, harness.ElasticQuota(name, harness.GPU, []int{2 * asks, asks / 2}[i%2], 2*asks))
		}
	}
	groups, pods := t.gangs("gang", gangs, size)
	for i, group := range groups {
		for _, object := range append([]client.Object{group}, pods[i*size:(i+1)*size]...) {
			object.SetNamespace(namespaces[i%teams].GetName())
		}
	}
	if err := t.create(namespaces...); err != nil {
		return nil, err
	}
	result, err := t.bindAtOnce(slices.Concat(quotas, groups, nodes("gpu", machines, 8)), pods)
	if err != nil {
		return nil, err
	}
	charged, borrowers, err := t.readQuotas()
	if err == nil && t.contender.quotas && charged != t.history.Bindings() {
		err = fmt.Errorf("the quotas are charged for %d of the %d pods that were bound", charged, t.history.Bindings())
	}
	return append(result, figure{"teams that borrow", float64(borrowers)}), err
}

// readQuotas adds up the GPUs in their statuses, and counts those that are above their min.
func (t *trial) readQuotas() (charged, borrowers int, err error) {
	var list pgv1alpha1.ElasticQuotaList
	err = t.Client.List(t.ctx, &list)
	for _, quota := range list.Items {
		used := quota.Status.Used[harness.GPU]
		if charged += int(used.Value()); used.Cmp(quota.Spec.Min[harness.GPU]) > 0 {
			borrowers++
		}
	}
	return charged, borrowers, err
}
