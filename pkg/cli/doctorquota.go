package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// quotaChecks is empty for a cluster that has no quota.
func (d *doctor) quotaChecks() []check {
	t, allErr := d.teamsIn(metav1.NamespaceAll)
	ownErr := allErr
	if apierrors.IsForbidden(allErr) && !d.all {
		t, ownErr = d.teamsIn(d.namespace)
	}
	if len(t.byNamespace) == 0 && ownErr == nil {
		return nil
	}
	nodes, nodesErr := d.nodes()
	devices, devicesErr := d.dra(d.namespace)
	s := d.supplyOf(nodes, devices)
	unless := func(err error, find func() []string) func() ([]string, error) {
		return func() ([]string, error) {
			if err != nil {
				return nil, err
			}
			return find(), nil
		}
	}
	return []check{
		{"Every ElasticQuota is valid and enforced " + d.scope(), unless(ownErr, func() []string { return t.faults(d.namespace) }), "warning"},
		{"Every resource that a quota names exists", unless(cmp.Or(ownErr, nodesErr, devicesErr), func() []string { return t.unknownResources(d.namespace, s) }), "warning"},
		{"No gang or pod is larger than its quota's max", func() ([]string, error) { return d.oversized(v1alpha1.ReasonQuotaExceeded) }, "warning"},
		{"The cluster has room for all minimums at once", unless(cmp.Or(allErr, nodesErr, devicesErr), func() []string { return t.overcommitted(s) }), "warning"},
		{"Only namespaces with a quota use what a min names", unless(allErr, t.neverReclaimed), "warning"},
	}
}

// supply is what the cluster has.
type supply struct {
	// total has every resource that a node or a DeviceClass has, also those of which there is none now.
	total capacity.Resources
	// extended gives the extended resource of each class that has one.
	extended map[v1.ResourceName]v1.ResourceName
}

func (e *env) supplyOf(nodes []*v1.Node, devices dra) supply {
	// Devices that belong to no one node count as those of a node with no name.
	devices.slices = slices.Clone(devices.slices)
	for i, slice := range devices.slices {
		devices.slices[i] = &resourceapi.ResourceSlice{Spec: slice.Spec}
		devices.slices[i].Spec.NodeName = cmp.Or(slice.Spec.NodeName, new(""))
	}
	counted := devices.count(e.ctx)
	s := supply{sum(nil, counted.byNode[""]), map[v1.ResourceName]v1.ResourceName{}}
	for _, node := range nodes {
		s.total.Add(counted.offers(node))
		for name := range node.Status.Allocatable {
			s.total[name] += 0
		}
	}
	for _, class := range devices.classes {
		s.total[capacity.OfClass(class.Name)] += 0
		if name := elasticquota.ExtendedResource(class); name != "" {
			s.total[name] += 0
			s.extended[capacity.OfClass(class.Name)] = name
		}
	}
	return s
}

func (t teams) in(namespace string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.byNamespace)), func(other string) bool { return namespace != metav1.NamespaceAll && other != namespace })
}

func quotaTitle(quota, namespace, home string) string {
	return titleOf(name{"ElasticQuota", quota}, namespace, home)
}

// faults are those that kubectl muster quota shows.
func (t teams) faults(namespace string) (found []string) {
	for _, row := range t.rows(nil) {
		problem := quotaTitle(row.Name, row.Namespace, namespace) + ": " + row.Message
		if row.State != stateEnforced && cmp.Or(namespace, row.Namespace) == row.Namespace && !slices.Contains(found, problem) {
			found = append(found, problem)
		}
	}
	return found
}

func (t teams) unknownResources(home string, s supply) (found []string) {
	for _, namespace := range t.in(home) {
		own := t.byNamespace[namespace]
		for _, resource := range own.Named() {
			if _, exists := s.total[resource]; exists {
				continue
			}
			problem := fmt.Sprintf("%s: no node or DeviceClass has %s", quotaTitle(own.Name, namespace, home), resource)
			// A ResourceQuota writes requests.cpu.
			bare := strings.TrimPrefix(strings.TrimPrefix(string(resource), v1.DefaultResourceRequestsPrefix), "limits.")
			if meant := nearest(v1.ResourceName(bare), sets.KeySet(s.total)); meant != "" {
				problem += fmt.Sprintf("; did you mean %s?", meant)
			}
			found = append(found, problem)
		}
	}
	return found
}

// overcommitted adds up the two names of a class's devices as one.
func (t teams) overcommitted(s supply) (found []string) {
	minimums := capacity.Resources{}
	for _, own := range t.byNamespace {
		least := capacity.Resources{}
		for resource, amount := range own.Min {
			resource = cmp.Or(s.extended[resource], resource)
			least[resource] = max(least[resource], amount)
		}
		minimums.Add(least)
	}
	for _, resource := range slices.Sorted(maps.Keys(minimums)) {
		if total, exists := s.total[resource]; exists && minimums[resource] > total {
			found = append(found, fmt.Sprintf("the minimums of %s add up to %s, and the cluster has %s, so a min can go unmet",
				resource, capacity.Format(resource, minimums[resource]), capacity.Format(resource, total)))
		}
	}
	return found
}

func (t teams) neverReclaimed() (found []string) {
	guaranteed := capacity.Resources{}
	for _, own := range t.byNamespace {
		guaranteed.Add(own.Min)
	}
	uses := t.ledger.Uses()
	for _, namespace := range slices.Sorted(maps.Keys(uses)) {
		used := uses[namespace].Used
		maps.DeleteFunc(used, func(resource v1.ResourceName, amount int64) bool { return amount == 0 || guaranteed[resource] == 0 })
		if uses[namespace].Spec == nil && len(used) > 0 {
			found = append(found, fmt.Sprintf("namespace %s has no ElasticQuota and uses %s, which no team can reclaim", namespace, amounts(used)))
		}
	}
	return found
}
