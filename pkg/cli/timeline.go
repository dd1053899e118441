package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/core/dag"
	"github.com/muster-scheduler/muster/pkg/internal/core/pipeline"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
	"github.com/muster-scheduler/muster/pkg/internal/model/podstate"
	"github.com/muster-scheduler/muster/pkg/internal/page"
)

// bar is one pod's life. A pod that is not bound, or has not ended, is taken to do so now.
type bar struct {
	Task string `json:"task"`
	// Label is Task, unless other pods have that too.
	Label    string    `json:"label"`
	Pod      string    `json:"pod"`
	Phase    string    `json:"phase"`
	Created  time.Time `json:"created"`
	Bound    time.Time `json:"bound"`
	Ended    time.Time `json:"ended"`
	Critical bool      `json:"critical"`
}

func timelineCommand(e *env) *cobra.Command {
	return e.command(&cobra.Command{
		Use: "timeline [KIND/]RUN", Short: "Chart each task's waiting and running, with the critical path", Args: cobra.RangeArgs(1, 2),
	}, func(args []string) error {
		s, err := e.find(args)
		if err != nil {
			return err
		}
		if len(s.pods) == 0 {
			return fmt.Errorf("the pods of %s are gone, and the timeline is drawn from them", s)
		}
		graph, err := e.graphOf(s)
		if err != nil {
			return err
		}
		bars := barsOf(s.pods, graph, e.now)
		if done, err := structured(&e.printer, bars); done {
			return err
		}
		if e.format == "html" {
			return timelinePage(s.String(), bars).WriteHTML(e.out)
		}
		return e.printTimeline(bars)
	}, "html")
}

// graphOf is nil for a run that has no graph, or no object any more.
func (e *env) graphOf(s *target) (*dag.Graph, error) {
	for _, adapter := range engines {
		if reader, ok := adapter.(engine.RunReader); ok && adapter.Kind() == s.Kind {
			object, err := e.Dynamic.Resource(reader.Resource()).Namespace(s.namespace).Get(e.ctx, s.Name, metav1.GetOptions{})
			if err != nil {
				return nil, client.IgnoreNotFound(err)
			}
			return pipeline.NewPlan(reader.Plan(object)).Graph, nil
		}
	}
	return nil, nil
}

func barsOf(pods []*v1.Pod, graph *dag.Graph, now time.Time) []bar {
	var bars []bar
	for _, pod := range pods {
		_, task := runOf(pod)
		b := bar{Task: cmp.Or(task.Name, pod.Name), Label: cmp.Or(task.Instance, pod.Name), Pod: pod.Name, Phase: string(pod.Status.Phase), Created: pod.CreationTimestamp.Time, Bound: now, Ended: now}
		if pod.Spec.NodeName != "" {
			b.Bound = podstate.BoundAt(pod)
		}
		if podstate.Finished(pod) {
			b.Ended = podstate.EndedAt(pod)
			b.Bound = alarm.Earliest(b.Bound, b.Ended)
		}
		bars = append(bars, b)
	}
	slices.SortFunc(bars, func(a, b bar) int {
		return cmp.Or(a.Created.Compare(b.Created), a.Bound.Compare(b.Bound), cmp.Compare(a.Pod, b.Pod))
	})
	shorten(bars)
	markCritical(bars, graph)
	return bars
}

// shorten gives each bar the first of its task, its label and its pod's name that no other has.
func shorten(bars []bar) {
	tasks, labels := map[string]int{}, map[string]int{}
	for _, b := range bars {
		tasks[b.Task]++
		labels[b.Label]++
	}
	for i, b := range bars {
		if tasks[b.Task] == 1 {
			bars[i].Label = b.Task
		} else if labels[b.Label] > 1 {
			bars[i].Label = b.Pod
		}
	}
}

// handles reports whether a task that is not in the graph, such as build.onExit, belongs to one that is.
func handles(graph *dag.Graph, handler, task string) bool {
	if graph.Remaining(handler) > 0 {
		return false
	}
	// That of a nested template has the template's path, which starts those of its tasks.
	for owner := handler; strings.Contains(owner, "."); {
		if owner = owner[:strings.LastIndex(owner, ".")]; task == owner || strings.HasPrefix(task, owner+".") {
			return true
		}
		if graph.Remaining(owner) > 0 {
			break
		}
	}
	return false
}

// precedes reports whether a pod had to end before the next could be created.
func precedes(graph *dag.Graph, b, next bar) bool {
	if graph == nil {
		return !b.Ended.After(next.Created)
	}
	retried := b.Task == next.Task && b.Phase == string(v1.PodFailed)
	return !b.Ended.After(next.Ended) && (retried || handles(graph, next.Task, b.Task) && !b.Ended.After(next.Created) ||
		slices.ContainsFunc(graph.Before(next.Task), func(task string) bool {
			return b.Task == task || handles(graph, b.Task, task) && !b.Ended.After(next.Created)
		}))
}

// markCritical walks back from the pod that ends last, each time to the predecessor that ended last. Without a graph,
// any pod that had ended when another was created counts as its predecessor.
func markCritical(bars []bar, graph *dag.Graph) {
	last := func(test func(bar) bool) *bar {
		var found *bar
		for i := range bars {
			if b := &bars[i]; !b.Critical && test(*b) && (found == nil || !b.Ended.Before(found.Ended)) {
				found = b
			}
		}
		return found
	}
	// A daemon outlasts the tasks, and keeps none waiting.
	at := last(func(b bar) bool {
		return slices.ContainsFunc(bars, func(own bar) bool {
			return graph.Remaining(own.Task) == 1 && (own.Pod == b.Pod || handles(graph, b.Task, own.Task))
		})
	})
	for at = cmp.Or(at, last(func(bar) bool { return true })); at != nil; {
		at.Critical = true
		next := *at
		at = last(func(b bar) bool { return precedes(graph, b, next) })
	}
}

func timelinePage(run string, bars []bar) page.Page {
	var gantt page.Gantt
	since := func(at time.Time) float64 { return at.Sub(bars[0].Created).Seconds() }
	for _, b := range bars {
		gantt.Tasks = append(gantt.Tasks, page.Task{
			Name: b.Label, Created: since(b.Created), Started: since(b.Bound), Ended: since(b.Ended), Critical: b.Critical, Failed: b.Phase == string(v1.PodFailed),
		})
	}
	return page.Page{Title: "Timeline of " + run, Sections: []page.Section{{Heading: "From " + bars[0].Created.UTC().Format(time.RFC3339), Chart: gantt}}}
}

func (e *env) printTimeline(bars []bar) error {
	start, end, nameWidth := bars[0].Created, bars[0].Ended, len("TASK")
	label := func(b bar) string { return plain(map[bool]string{true: b.Pod, false: b.Label}[e.format == "wide"]) }
	for _, b := range bars {
		end, nameWidth = slices.MaxFunc([]time.Time{end, b.Ended}, time.Time.Compare), max(nameWidth, len(label(b)))
	}
	total := max(end.Sub(start), time.Second)
	width := max(20, cmp.Or(e.width, 100)-nameWidth-24)
	column := func(at time.Time) int {
		return min(width, max(0, int(float64(width)*float64(at.Sub(start))/float64(total))))
	}
	fmt.Fprintf(e.out, "  %-*s %7s %7s  %-*s%s\n", nameWidth, "TASK", "WAITED", "RAN", width-len(span(total)), "0s", span(total))
	for _, b := range bars {
		mark, colour := " ", green
		if b.Critical {
			mark, colour = "*", red
		}
		running := max(0, column(b.Ended)-column(b.Bound))
		if b.Ended.After(b.Bound) {
			running = max(running, 1)
		}
		chart := strings.Repeat(" ", column(b.Created)) + e.paint(yellow, strings.Repeat("░", max(0, column(b.Bound)-column(b.Created)))) + e.paint(colour, strings.Repeat("█", running))
		if b.Phase == string(v1.PodFailed) {
			chart += " failed"
		}
		fmt.Fprintf(e.out, "%s %-*s %7s %7s  %s\n", mark, nameWidth, label(b), span(b.Bound.Sub(b.Created)), span(b.Ended.Sub(b.Bound)), chart)
	}
	_, err := fmt.Fprintln(e.out, "\n░ waiting   █ running   * critical path")
	return err
}
