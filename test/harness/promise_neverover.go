package harness

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	pgv1alpha1 "sigs.k8s.io/scheduler-plugins/apis/scheduling/v1alpha1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// neverOver checks P7: no binding takes a limit above its maximum. It judges limit objects, and max-parallel-tasks on
// runs known by labels. For runs it counts those with a pod alive, which is at most those that hold a slot. A run
// that only ever cleans up needs none.
type neverOver struct {
	lag time.Duration
	// log lists when each pod took its slots and gave them up.
	log    []slotEvent
	limits map[types.UID][]limitVersion
	// maxTasks is the largest value seen in each run.
	maxTasks map[string]int
}

type slotEvent struct {
	Event
	delta int
}

type limitVersion struct {
	*v1alpha1.ClusterConcurrencyLimit
	at      time.Time
	deleted bool
}

func holdsSlot(pod *v1.Pod) bool {
	if pod == nil || pod.Spec.NodeName == "" || Finished(pod) || pod.Labels["app.kubernetes.io/component"] == "affinity-assistant" {
		return false
	}
	return !slices.ContainsFunc(pod.Status.ContainerStatuses, func(c v1.ContainerStatus) bool {
		return strings.HasPrefix(c.Name, "step-") && c.State.Terminated != nil
	})
}

// pipelineRunOf is empty for a pod in no pipeline run.
func pipelineRunOf(pod *v1.Pod) string {
	return cmp.Or(pod.Labels[v1alpha1.LabelRun], pod.Labels["tekton.dev/pipelineRun"], pod.Labels["workflows.argoproj.io/workflow"])
}

func runOf(pod *v1.Pod) string {
	return pod.Namespace + "/" + cmp.Or(pipelineRunOf(pod), pod.Labels[pgv1alpha1.PodGroupLabel], pod.Name)
}

func (n *neverOver) pod(e Event) {
	if value, err := strconv.Atoi(strings.TrimSpace(e.Pod().Annotations[v1alpha1.AnnotationMaxParallelTasks])); err == nil && e.Pod().Labels[v1alpha1.LabelRun] != "" {
		if n.maxTasks == nil {
			n.maxTasks = map[string]int{}
		}
		n.maxTasks[runOf(e.Pod())] = max(n.maxTasks[runOf(e.Pod())], value)
	}
	if before, after := holdsSlot(e.Old), holdsSlot(e.New); after && !before {
		n.log = append(n.log, slotEvent{e, +1})
	} else if before && !after {
		n.log = append(n.log, slotEvent{e, -1})
	}
}

func (n *neverOver) limit(limit *v1alpha1.ClusterConcurrencyLimit, deleted bool, at time.Time) {
	if n.limits == nil {
		n.limits = map[types.UID][]limitVersion{}
	}
	n.limits[limit.UID] = append(n.limits[limit.UID], limitVersion{limit, at, deleted})
}

// allowedAt is the largest maximum that the scheduler may have gone by for a binding at a time. A limit's status
// shows which generation it knew.
func (n *neverOver) allowedAt(versions []limitVersion, at time.Time) int {
	observedBy := func(by time.Time) (generation int64) {
		for _, v := range versions {
			if v.at.Before(by) {
				generation = max(generation, v.Status.ObservedGeneration)
			}
		}
		return generation
	}
	if versions[0].at.After(at.Add(-n.lag)) && versions[0].Status.ObservedGeneration == 0 && observedBy(at) == 0 {
		return math.MaxInt
	}
	allowed, known := 0, observedBy(at.Add(-inFlight))
	for i, v := range versions {
		switch {
		case v.at.After(at.Add(skew)) || v.Generation < known || i+1 < len(versions) && versions[i+1].at.Before(at.Add(-n.lag)):
		case v.deleted:
			return math.MaxInt
		default:
			allowed = max(allowed, int(v.Spec.Max))
		}
	}
	return allowed
}

// replay counts the holders in each group. classify returns an empty holder for a pod that is not counted.
func (n *neverOver) replay(name string, classify func(*v1.Pod) (group, holder string), allowed func(group string, at time.Time) int) []string {
	var found []string
	holders := map[string]map[string]int{}
	for _, e := range n.log {
		group, holder := classify(e.Pod())
		if holder == "" {
			continue
		}
		if holders[group] == nil {
			holders[group] = map[string]int{}
		}
		holders[group][holder] += e.delta
		if holders[group][holder] <= 0 {
			delete(holders[group], holder)
		}
		if count := len(holders[group]); e.IsBinding() && holders[group][holder] == 1 && count > allowed(group, e.At) {
			found = append(found, fmt.Sprintf("P7: binding %s took %s %s to %d", e.New.Name, name, group, count))
		}
	}
	return found
}

func (n *neverOver) violations(time.Time) []string {
	found := n.replay("the tasks of run", func(pod *v1.Pod) (string, string) {
		if _, limited := n.maxTasks[runOf(pod)]; !limited || pod.Annotations[v1alpha1.AnnotationExempt] != "" {
			return "", ""
		}
		return runOf(pod), string(pod.UID)
	}, func(run string, _ time.Time) int { return n.maxTasks[run] })

	began := sets.New[string]()
	for _, e := range n.log {
		if !cleansUp(e.Pod()) {
			began.Insert(runOf(e.Pod()))
		}
	}
	for _, versions := range n.limits {
		limit := versions[0]
		selector, err := limit.Spec.Selector.AsSelector()
		if err != nil || limit.Spec.NamespaceSelector != nil {
			continue
		}
		found = append(found, n.replay("limit "+limit.Name, func(pod *v1.Pod) (group, holder string) {
			if limit.Namespace != "" && limit.Namespace != pod.Namespace || !selector.Matches(labels.Set(pod.Labels)) {
				return "", ""
			}
			for _, key := range limit.Spec.GroupBy {
				group += pod.Labels[string(key)] + ","
			}
			switch {
			case limit.Spec.Unit != v1alpha1.UnitRuns:
				return group, string(pod.UID)
			case began.Has(runOf(pod)):
				return group, runOf(pod)
			default:
				return "", ""
			}
		}, func(_ string, at time.Time) int { return n.allowedAt(versions, at) })...)
	}
	return found
}
