package page

import "fmt"

// Bars compares values. Those of one group must follow one another.
type Bars struct {
	Unit   string
	Series []string
	Bars   []Bar
}

// Bar is a group's value in one of the Series.
type Bar struct {
	Group  string
	Series int
	Value  float64
}

func (c Bars) draw() (d drawing) {
	const left, row, gap = 90, 16, 8
	x, y := axis{from: left, to: right - 20}, float64(top)
	for _, bar := range c.Bars {
		x.most = max(x.most, bar.Value)
	}
	for i, bar := range c.Bars {
		if i == 0 || bar.Group != c.Bars[i-1].Group {
			y += gap
			d.Labels = append(d.Labels, label{left - 8, y + 11, "end", bar.Group})
		}
		d.Boxes = append(d.Boxes, box{left, y, x.at(bar.Value) - left, row - 2, seriesClass(bar.Series), c.Series[bar.Series]})
		d.Labels = append(d.Labels, label{x.at(bar.Value) + 5, y + 11, "start", fmt.Sprintf("%.3f", bar.Value)})
		y += row
	}
	d.across(x, y+gap, c.Unit)
	for i, name := range c.Series {
		d.Legend = append(d.Legend, key{seriesClass(i), name})
	}
	return d
}
