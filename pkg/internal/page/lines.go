package page

import (
	"fmt"
	"slices"
	"strings"
)

// Lines charts amounts over time, in seconds From one To another. The vertical axis reaches at least Top.
type Lines struct {
	From, To, Top float64
	Lines         []Line
}

// Line is the sum of its loads.
type Line struct {
	Name  string
	Loads []Load
}

// Load is an amount that lasts for a time.
type Load struct{ From, To, Amount float64 }

// steps is how many points a line has, so that the size of a page does not grow with its loads.
const steps = 430

func (c Lines) means(line Line, step float64) []float64 {
	means := make([]float64, steps)
	for _, load := range line.Loads {
		from, to := (load.From-c.From)/step, (load.To-c.From)/step
		for i := max(0, int(from)); i < steps && float64(i) < to; i++ {
			means[i] += load.Amount * (min(to, float64(i+1)) - max(from, float64(i)))
		}
	}
	return means
}

func (c Lines) draw() (d drawing) {
	const left, bottom = 60, 230
	total := max(1, c.To-c.From)
	size, unit := timeUnit(total)
	x, y := axis{total / size, left, right}, axis{max(1, c.Top), bottom, top}
	means := make([][]float64, len(c.Lines))
	for i, line := range c.Lines {
		means[i] = c.means(line, total/steps)
		y.most = max(y.most, slices.Max(means[i]))
	}
	d.across(x, bottom, fmt.Sprintf("%s; each point is the mean of %.2g %[1]s", unit, x.most/steps))
	for at, text := range y.ticks {
		d.Rules, d.Labels = append(d.Rules, rule{left, at, right, at}), append(d.Labels, label{left - 8, at + 4, "end", text})
	}
	for i, line := range c.Lines {
		var points strings.Builder
		for step, mean := range means[i] {
			fmt.Fprintf(&points, "%g,%g ", x.at((float64(step)+0.5)*x.most/steps), y.at(mean))
		}
		d.Curves, d.Legend = append(d.Curves, curve{points.String(), seriesClass(i)}), append(d.Legend, key{seriesClass(i), line.Name})
	}
	return d
}
