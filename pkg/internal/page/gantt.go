package page

import "fmt"

// Gantt charts each task's waiting and running. Its axis reaches at least Until.
type Gantt struct {
	Until float64
	Tasks []Task
}

// Task has its times in seconds from the run's start.
type Task struct {
	Name                       string
	Created, Started, Ended    float64
	Critical, Failed, TimedOut bool
}

func (t Task) label() string {
	const most = 24
	name := t.Name
	// The end of a path tells more tasks apart than its start.
	if runes := []rune(name); len(runes) > most {
		name = "…" + string(runes[len(runes)-most+1:])
	}
	switch {
	case t.Failed:
		return name + " (failed)"
	case t.TimedOut:
		return name + " (times out)"
	}
	return name
}

func (c Gantt) draw() (d drawing) {
	const left, row = 240, 20
	total := c.Until
	for _, t := range c.Tasks {
		total = max(total, t.Ended)
	}
	size, unit := timeUnit(total)
	x, y := axis{total / size, left, right}, float64(top)
	for _, t := range c.Tasks {
		created, started, ended, class := x.at(t.Created/size), x.at(t.Started/size), x.at(t.Ended/size), "running"
		if t.Critical {
			class = "critical"
		}
		title := fmt.Sprintf("%s: waited %s, ran %s", t.Name, Duration(t.Started-t.Created), Duration(t.Ended-t.Started))
		d.Boxes = append(d.Boxes, box{created, y + 6, max(0, started-created), row - 12, "waiting", title}, box{started, y + 3, max(1, ended-started), row - 6, class, title})
		d.Labels = append(d.Labels, label{left - 8, y + 14, "end", t.label()})
		y += row
	}
	d.across(x, y, unit)
	d.Legend = []key{{"waiting", "waiting"}, {"running", "running"}, {"critical", "running, on the critical path"}}
	return d
}
