package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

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
		return consumersOf(pods, d.count(e.ctx)), cmp.Or(err, devicesErr)
	}, e.printConsumers)
	cmd.AddCommand(topNodesCommand(e))
	return cmd
}

// consumersOf sorts them by namespace, and then the largest first.
func consumersOf(pods []*v1.Pod, devices counts) []consumer {
	byName := map[namespaced]consumer{}
	for _, pod := range pods {
		key, requests := namespaced{pod.Namespace, namesOf(pod)[0]}, devices.takes(pod)
		c := cmp.Or(byName[key], consumer{Namespace: key.namespace, Kind: key.Kind, Name: key.Name, Priority: corehelpers.PodPriority(pod)})
		c.add(consumer{Pods: 1, GPUs: requests.GPUs(), millicores: requests[v1.ResourceCPU], Since: metav1.NewTime(podstate.BoundAt(pod))})
		byName[key] = c
	}
	all := slices.AppendSeq([]consumer{}, maps.Values(byName))
	slices.SortFunc(all, func(a, b consumer) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(b.GPUs, a.GPUs), cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return all
}

// printConsumers ends each namespace that has several with their sum.
func (e *env) printConsumers(all []consumer) error {
	var rows [][]string
	row := func(c consumer, priority, age string) {
		rows = append(rows, []string{c.Namespace, c.Kind, c.Name, fmt.Sprint(c.Pods), fmt.Sprint(c.GPUs), strconv.FormatFloat(c.CPUs, 'f', -1, 64), priority, age})
	}
	var total consumer
	for i, c := range all {
		row(c, fmt.Sprint(c.Priority), span(e.now.Sub(c.Since.Time)))
		if total.add(c); i+1 < len(all) && all[i+1].Namespace == c.Namespace {
			continue
		}
		if total.Namespace, total.Name = c.Namespace, "(total)"; total.Pods > c.Pods {
			row(total, "", "")
		}
		total = consumer{}
	}
	return e.table([]string{"NAMESPACE", "KIND", "NAME", "PODS", "GPUS", "CPUS", "PRIORITY", "AGE"}, rows,
		map[string]bool{"NAMESPACE": !e.all, "PRIORITY": e.format != "wide"}, "Nothing runs "+e.scope()+".")
}
