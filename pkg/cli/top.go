package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
)

// consumer is a gang, a run or a pod, with what its pods on nodes request.
type consumer struct {
	Namespace string      `json:"namespace"`
	Kind      string      `json:"kind"`
	Name      string      `json:"name"`
	Pods      int         `json:"pods"`
	GPUs      int64       `json:"gpus"`
	CPUs      float64     `json:"cpus"`
	Priority  int32       `json:"priority"`
	Since     metav1.Time `json:"since"`
	// Quota is Borrowing if it holds some of what its namespace borrows, and so may be reclaimed. NamespaceQuota has the numbers.
	Quota          standing `json:"quota,omitempty"`
	NamespaceQuota string   `json:"namespaceQuota,omitempty"`

	millicores int64
}

func (c *consumer) add(other consumer) {
	c.Pods, c.GPUs, c.millicores = c.Pods+other.Pods, c.GPUs+other.GPUs, c.millicores+other.millicores
	c.CPUs, c.Since.Time = float64(c.millicores)/1000, alarm.Earliest(c.Since.Time, other.Since.Time)
}

func topCommand(e *env) *cobra.Command {
	cmd := listing(e, &cobra.Command{Use: "top", Short: "List the gangs, runs and pods that run, with the GPUs and CPUs that they request"}, func() ([]consumer, error) {
		pods, err := e.bound(e.namespace)
		d, devicesErr := e.visibleDRA(e.namespace)
		t, teamsErr := e.visibleTeams(e.namespace)
		return consumersOf(pods, d.count(e.ctx), t), cmp.Or(err, devicesErr, teamsErr)
	}, e.printConsumers)
	cmd.AddCommand(topNodesCommand(e))
	return cmd
}

// consumersOf sorts them by namespace, and then the largest first.
func consumersOf(pods []*v1.Pod, devices counts, t teams) []consumer {
	byName := map[namespaced]consumer{}
	for _, pod := range pods {
		key, requests := namespaced{pod.Namespace, namesOf(pod)[0]}, devices.takes(pod)
		c := cmp.Or(byName[key], consumer{Namespace: key.namespace, Kind: key.Kind, Name: key.Name, Priority: corehelpers.PodPriority(pod)})
		c.add(consumer{Pods: 1, GPUs: requests.GPUs(), millicores: requests[v1.ResourceCPU], Since: metav1.NewTime(podstate.BoundAt(pod))})
		if own := t.byNamespace[pod.Namespace]; own != nil && own.enforced && len(own.Named()) > 0 && c.NamespaceQuota == "" {
			c.NamespaceQuota = own.summary(own.Named())
		}
		if c.Quota != borrowing {
			c.Quota = cmp.Or(t.standingOf(pod), c.Quota)
		}
		byName[key] = c
	}
	all := slices.AppendSeq([]consumer{}, maps.Values(byName))
	slices.SortFunc(all, func(a, b consumer) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(b.GPUs, a.GPUs), cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return all
}

// standingOf is for a pod that has a node.
func (t teams) standingOf(pod *v1.Pod) (s standing) {
	own := t.holding(pod)
	if own == nil {
		return ""
	}
	for name, amount := range t.ledger.Holds(pod.UID) {
		if amount > 0 && own.borrowed(name) > 0 {
			return borrowing
		} else if amount > 0 && own.Lends(name) {
			s = withinMin
		}
	}
	return s
}

// printConsumers ends each namespace that has several with their sum, and the table with the quotas.
func (e *env) printConsumers(all []consumer) error {
	var rows [][]string
	row := func(c consumer, priority, age string) {
		rows = append(rows, []string{c.Namespace, c.Kind, c.Name, fmt.Sprint(c.Pods), fmt.Sprint(c.GPUs), strconv.FormatFloat(c.CPUs, 'f', -1, 64), priority, string(c.Quota), age})
	}
	var total consumer
	var quotas []string
	for i, c := range all {
		row(c, fmt.Sprint(c.Priority), span(e.now.Sub(c.Since.Time)))
		if total.add(c); i+1 < len(all) && all[i+1].Namespace == c.Namespace {
			continue
		}
		if c.NamespaceQuota != "" {
			quotas = append(quotas, plain(fmt.Sprintf("Namespace %s %s.", c.Namespace, c.NamespaceQuota)))
		}
		if total.Namespace, total.Name = c.Namespace, "(total)"; total.Pods > c.Pods {
			row(total, "", "")
		}
		total = consumer{}
	}
	err := e.table([]string{"NAMESPACE", "KIND", "NAME", "PODS", "GPUS", "CPUS", "PRIORITY", "QUOTA", "AGE"}, rows,
		map[string]bool{"NAMESPACE": !e.all, "PRIORITY": e.format != "wide", "QUOTA": len(quotas) == 0}, "Nothing runs "+e.scope()+".")
	if len(quotas) > 0 {
		fmt.Fprintf(e.out, "\n%s\n", strings.Join(quotas, "\n"))
	}
	return err
}
