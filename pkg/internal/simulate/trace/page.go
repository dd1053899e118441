package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/pkg/internal/page"
)

const hour = 3600

func hours(seconds float64) string { return fmt.Sprintf("%.3f", seconds/hour) }

func (r Result) name() string { return fmt.Sprintf("%s, %d nodes", r.Config, r.Nodes) }

// Page lays the report out for people.
func (r *Report) Page() page.Page {
	totals := [][]string{{"config", "nodes", "GPUs", "jobs", "total hours", "utilization", "evictions", "lost GPU hours", "timed out"}}
	var unfit []string
	for _, result := range r.Results {
		totals = append(totals, []string{
			result.Config, strconv.Itoa(result.Nodes), strconv.Itoa(result.GPUs), strconv.Itoa(len(result.Jobs)), fmt.Sprintf("%.1f", result.Total/hour),
			fmt.Sprintf("%.1f%%", 100*result.Utilization), strconv.Itoa(result.Evictions), fmt.Sprintf("%.1f", result.LostGPUSeconds/hour), strconv.Itoa(result.TimedOut),
		})
		// Configs differ in this only if some enforce no max.
		unfit = append(unfit, slices.DeleteFunc(result.unfit(), func(note string) bool { return slices.Contains(unfit, note) })...)
	}
	bySize, byTeam := r.sideBySide(func(r Result) []Waits { return r.BySize }), r.sideBySide(func(r Result) []Waits { return r.ByTeam })
	slices.SortStableFunc(bySize, func(a, b cell) int { return cmp.Compare(sizeIndex(a.Group), sizeIndex(b.Group)) })
	slices.SortStableFunc(byTeam, func(a, b cell) int { return cmp.Compare(a.Group, b.Group) })
	sections := []page.Section{{Heading: "Totals", Table: totals}}
	if len(bySize) > 0 {
		inUse, queue := r.overTime()
		sections = append(sections, page.Section{Heading: "Waits by job size, in hours", Table: r.table("GPUs", bySize), Chart: r.bars(bySize)},
			page.Section{Heading: "GPUs in use", Chart: inUse}, page.Section{Heading: "Jobs in the queue", Chart: queue})
	}
	if len(byTeam) > 0 && byTeam[0].Group != byTeam[len(byTeam)-1].Group {
		sections = append(sections, page.Section{Heading: "Waits by team, in hours", Table: r.table("team", byTeam)})
	}
	if r.hasQuotas {
		sections = append(sections, page.Section{Heading: "Quotas and evictions by team", Table: r.teamTable()})
	}
	if spreads := r.spreadTable(); len(spreads) > 1 {
		sections = append(sections, page.Section{Heading: "Racks that the jobs of several nodes span", Table: spreads})
	}
	if len(unfit) > 0 {
		sections = append(sections, page.Section{Heading: "Jobs that can never fit, and are in no average", Notes: unfit})
	}
	return page.Page{Title: "Simulation of a trace", Sections: append(sections, page.Section{Heading: "Assumptions", Notes: r.Assumptions})}
}

func (r Result) unfit() (notes []string) {
	const shown = 10
	for _, job := range r.Jobs {
		if job.Status == NeverFits {
			notes = append(notes, fmt.Sprintf("On %d nodes: %s of %s, with %d GPUs", r.Nodes, job.ID, job.Team, job.GPUs))
		}
	}
	if len(notes) > shown {
		return append(notes[:shown], fmt.Sprintf("On %d nodes: %d more, which -o csv lists", r.Nodes, len(notes)-shown))
	}
	return notes
}

func sizeIndex(name string) int {
	i := 0
	for sizes[i].name != name {
		i++
	}
	return i
}

// cell is a group's waits in one of the results.
type cell struct {
	Waits
	result int
}

func (r *Report) sideBySide(groups func(Result) []Waits) (cells []cell) {
	for i, result := range r.Results {
		for _, waits := range groups(result) {
			cells = append(cells, cell{waits, i})
		}
	}
	return cells
}

func (r *Report) table(group string, cells []cell) [][]string {
	table := [][]string{{group, "config", "nodes", "jobs", "mean", "median", "p95", "longest"}}
	for _, c := range cells {
		result := r.Results[c.result]
		table = append(table, []string{c.Group, result.Config, strconv.Itoa(result.Nodes), strconv.Itoa(c.Jobs), hours(c.Mean), hours(c.Median), hours(c.P95), hours(c.Longest)})
	}
	return r.withoutSameColumns(table)
}

// withoutSameColumns drops the config and the nodes, which follow the first column, if there is only one result.
func (r *Report) withoutSameColumns(table [][]string) [][]string {
	for i := 0; len(r.Results) == 1 && i < len(table); i++ {
		table[i] = slices.Delete(table[i], 1, 3)
	}
	return table
}

func (r *Report) bars(cells []cell) page.Bars {
	chart := page.Bars{Unit: "mean wait in hours, by the job's GPUs"}
	for _, result := range r.Results {
		chart.Series = append(chart.Series, result.name())
	}
	for _, c := range cells {
		chart.Bars = append(chart.Bars, page.Bar{Group: c.Group, Series: c.result, Value: c.Mean / hour})
	}
	return chart
}

func (r *Report) overTime() (inUse, queue page.Lines) {
	for _, result := range r.Results {
		gpus, jobs := page.Line{Name: result.name()}, page.Line{Name: result.name()}
		for _, job := range result.Jobs {
			queued := job.Submitted
			for _, span := range job.spans {
				gpus.Loads = append(gpus.Loads, page.Load{From: span.From.Seconds(), To: span.To.Seconds(), Amount: float64(job.held)})
				jobs.Loads = append(jobs.Loads, page.Load{From: queued, To: span.From.Seconds(), Amount: 1})
				queued = span.To.Seconds()
			}
		}
		inUse.Top, inUse.Lines, queue.Lines = max(inUse.Top, float64(result.GPUs)), append(inUse.Lines, gpus), append(queue.Lines, jobs)
	}
	inUse.From, queue.From = r.Results[0].Jobs[0].Submitted, r.Results[0].Jobs[0].Submitted
	for _, result := range r.Results {
		for _, job := range result.Jobs {
			if job.Ended != nil {
				inUse.To = max(inUse.To, *job.Ended)
			}
		}
	}
	queue.To = inUse.To
	return inUse, queue
}

// Rows has a header, and a row for each job of each result. Users' names are passed through text.
func (r *Report) Rows(text func(string) string) [][]string {
	number := func(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }
	rows := [][]string{{"job_id", "submitted", "started", "ended", "waited", "num_gpu", "evictions", "lost_gpu_seconds", "status", "team", "config", "nodes", "racks", "reclaims", "reclaimed_gpu_seconds"}}
	for _, result := range r.Results {
		for _, job := range result.Jobs {
			var started, ended, waited string
			if job.Status != NeverFits {
				started, ended, waited = number(*job.Started), number(*job.Ended), number(job.Waited)
			}
			rows = append(rows, []string{
				text(job.ID), number(job.Submitted), started, ended, waited, strconv.Itoa(job.GPUs), strconv.Itoa(job.Evictions), number(job.LostGPUSeconds),
				string(job.Status), text(job.Team), text(result.Config), strconv.Itoa(result.Nodes), strconv.Itoa(job.Racks),
				strconv.Itoa(job.Reclaims), number(job.ReclaimedGPUSeconds),
			})
		}
	}
	racks := slices.Index(rows[0], "racks")
	for i := range rows {
		if !r.hasQuotas {
			rows[i] = rows[i][:racks+1]
		}
		if !r.hasRacks {
			rows[i] = slices.Delete(rows[i], racks, racks+1)
		}
	}
	return rows
}
