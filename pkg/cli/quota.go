package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-scheduler/muster/pkg/internal/core/quota"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/elasticquota"
)

// quotaState says whether a quota does what it says.
type quotaState string

const (
	stateEnforced    quotaState = "Enforced"
	stateNotEnforced quotaState = "NotEnforced"
	stateInvalid     quotaState = "Invalid"
	stateIgnored     quotaState = "Ignored"
)

// quotaRow is one resource of one ElasticQuota. An amount that does not apply is nil.
type quotaRow struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	Resource  v1.ResourceName    `json:"resource,omitempty"`
	Used      *resource.Quantity `json:"used,omitempty"`
	Min       *resource.Quantity `json:"min,omitempty"`
	Max       *resource.Quantity `json:"max,omitempty"`
	Borrowed  *resource.Quantity `json:"borrowed,omitempty"`
	// Waiting counts the gangs, runs and pods that wait and ask for the resource, and Pending is how much they ask for.
	Waiting int                `json:"waiting"`
	Pending *resource.Quantity `json:"pending,omitempty"`
	State   quotaState         `json:"state"`
	Message string             `json:"message,omitempty"`
}

func quotaCommand(e *env) *cobra.Command {
	return listing(e, &cobra.Command{
		Use: "quota", Aliases: []string{"quotas"}, Short: "Show each team's use, min, max, borrowing and waiting work",
	}, func() ([]quotaRow, error) {
		t, err := e.teamsIn(e.namespace)
		if len(t.byNamespace) == 0 {
			if err == nil && e.lacksQuotaCRD() {
				e.warn("the cluster lacks the CRD " + elasticquota.Resource.GroupResource().String() + "; run kubectl apply -f manifests/crds")
			}
			return []quotaRow{}, err
		}
		waiting, err := e.unbound(e.namespace)
		if t.classesHidden && hasClaims(waiting) {
			e.warn("you may not see DeviceClasses, so the waiting work may ask for more devices than this shows")
		}
		return t.rows(waiting), err
	}, e.printQuotas)
}

func (t teams) rows(waiting []*v1.Pod) (rows []quotaRow) {
	byOwner := map[string]map[name][]*v1.Pod{}
	for namespace := range t.byNamespace {
		byOwner[namespace] = map[name][]*v1.Pod{}
	}
	for _, pod := range waiting {
		if owners := byOwner[pod.Namespace]; owners != nil && slices.Contains(t.profiles, pod.Spec.SchedulerName) {
			owners[namesOf(pod)[0]] = append(owners[namesOf(pod)[0]], pod)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(t.byNamespace)) {
		own := t.byNamespace[namespace]
		rows = append(rows, t.rowsOf(namespace, byOwner[namespace])...)
		for _, spec := range own.ignored {
			rows = append(rows, quotaRow{Namespace: namespace, Name: spec.Name, State: stateIgnored, Message: "a namespace has one ElasticQuota, and the older " + own.Name + " applies"})
		}
	}
	return rows
}

// rowsOf is for the quota that applies to a namespace.
func (t teams) rowsOf(namespace string, waiting map[name][]*v1.Pod) (rows []quotaRow) {
	own := t.byNamespace[namespace]
	if len(own.Named()) == 0 {
		return []quotaRow{{Namespace: namespace, Name: own.Name, State: stateNotEnforced, Message: "it names no resource in min or max"}}
	}
	need := func(pods []*v1.Pod) capacity.Resources {
		return t.ledger.Need(t.ledger.With(quota.Request{Holder: types.NamespacedName{Namespace: namespace}}, pods...))
	}
	pending, askers := need(slices.Concat(slices.Collect(maps.Values(waiting))...)), map[v1.ResourceName]int{}
	for _, pods := range waiting {
		for name, amount := range need(pods) {
			askers[name] += int(min(amount, 1))
		}
	}
	for _, name := range own.Named() {
		row := quotaRow{
			Namespace: namespace, Name: own.Name, Resource: name, State: stateEnforced, Waiting: askers[name],
			Used: quantityOf(own.used, name), Min: quantityOf(own.Min, name), Max: quantityOf(own.Max, name), Pending: quantityOf(pending, name),
		}
		switch problem := own.Invalid[name]; {
		case problem != "" && own.enforced:
			row.State, row.Message = stateInvalid, problem+", so the pods that ask for it are held"
		case problem != "":
			row.State, row.Message = stateInvalid, problem
		case !own.enforced:
			row.State, row.Message = stateNotEnforced, unenforced
		}
		if own.Lends(name) {
			row.Borrowed = quantityOf(capacity.Resources{name: own.borrowed(name)}, name)
		}
		rows = append(rows, row)
	}
	return rows
}

const unenforced = "it has no status.used; does a scheduler run with a profile that enables CapacityScheduling?"

// quantityOf is nil for a resource that is not named.
func quantityOf(amounts capacity.Resources, name v1.ResourceName) *resource.Quantity {
	if quantity, named := amounts.List()[name]; named {
		return &quantity
	}
	return nil
}

func (e *env) printQuotas(quotas []quotaRow) error {
	text := func(amount *resource.Quantity) string {
		if amount == nil {
			return ""
		}
		return amount.String()
	}
	var rows [][]string
	problem := ""
	for _, q := range quotas {
		waiting := ""
		if q.Pending != nil {
			waiting = fmt.Sprint(q.Waiting)
		}
		rows = append(rows, []string{
			q.Namespace, q.Name, string(q.Resource), text(q.Used), text(q.Min), text(q.Max), text(q.Borrowed), waiting, text(q.Pending), string(q.State), q.Message,
		})
		problem = cmp.Or(problem, q.Message)
	}
	return e.table([]string{"NAMESPACE", "NAME", "RESOURCE", "USED", "MIN", "MAX", "BORROWED", "WAITING", "PENDING", "STATE", "MESSAGE"}, rows,
		map[string]bool{"NAMESPACE": !e.all && e.format != "wide", "STATE": problem == "" && e.format != "wide", "MESSAGE": problem == ""}, "No ElasticQuota applies "+e.scope()+".")
}
