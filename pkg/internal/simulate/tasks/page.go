package tasks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/pkg/internal/page"
)

// Page lays the report out for people.
func (r *Report) Page() page.Page {
	totals := [][]string{{"limit", "Muster's order", "arrival order"}}
	for pair := range slices.Chunk(r.Results, 2) {
		totals = append(totals, []string{strconv.Itoa(pair[0].Limit), page.Duration(pair[0].Total), page.Duration(pair[1].Total)})
	}
	var timeouts []string
	var charts []page.Section
	critical := sets.New(r.CriticalPath...)
	for _, result := range r.Results {
		var gantt page.Gantt
		late := sets.New[string]()
		for _, pod := range result.Pods {
			gantt.Tasks = append(gantt.Tasks, page.Task{Name: pod.Task, Created: pod.Created, Started: pod.Started, Ended: pod.Ended, Critical: critical.Has(pod.Task), TimedOut: pod.TimedOut})
			if pod.TimedOut {
				late.Insert(pod.Task)
			}
		}
		name := fmt.Sprintf("Limit %d, %s", result.Limit, map[Order]string{ByMuster: "Muster's order", ByArrival: "arrival order"}[result.Order])
		if len(late) > 0 {
			timeouts = append(timeouts, name+": "+strings.Join(sets.List(late), ", "))
		}
		for _, other := range r.Results {
			if other.Limit == result.Limit {
				gantt.Until = max(gantt.Until, other.Total)
			}
		}
		charts = append(charts, page.Section{Heading: name + ": " + page.Duration(result.Total), Chart: gantt})
	}
	if len(timeouts) == 0 {
		timeouts = []string{"None"}
	}
	return page.Page{Title: "Simulation of " + r.Pipeline, Sections: slices.Concat([]page.Section{
		{Heading: "Total time of " + r.Pipeline, Table: totals},
		{Heading: "Critical path", Notes: []string{page.Duration(r.CriticalSeconds) + ": " + strings.Join(r.CriticalPath, " > ")}},
		{Heading: "Tasks that would time out while waiting", Notes: timeouts},
	}, charts, []page.Section{{Heading: "Assumptions", Notes: r.Assumptions}})}
}

// Rows has a header, and a row for each pod of each result. Users' names are passed through text.
func (r *Report) Rows(text func(string) string) [][]string {
	number := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	rows := [][]string{{"task", "created", "started", "ended", "timed_out", "limit", "order"}}
	for _, result := range r.Results {
		for _, pod := range result.Pods {
			rows = append(rows, []string{
				text(pod.Task), number(pod.Created), number(pod.Started), number(pod.Ended), strconv.FormatBool(pod.TimedOut), strconv.Itoa(result.Limit), string(result.Order),
			})
		}
	}
	return rows
}
