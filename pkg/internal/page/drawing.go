package page

import (
	"fmt"
	"math"
)

// Chart is a Lines, a Bars or a Gantt.
type Chart interface{ draw() drawing }

// drawing is the shapes of an SVG image, whose look comes from their classes.
type drawing struct {
	Height float64
	Rules  []rule
	Boxes  []box
	Curves []curve
	Labels []label
	Legend []key
}

type (
	rule struct{ X1, Y1, X2, Y2 float64 }
	box  struct {
		X, Y, Width, Height float64
		Class, Title        string
	}
	curve struct{ Points, Class string }
	label struct {
		X, Y         float64
		Anchor, Text string
	}
	key struct{ Class, Text string }
)

// The plot's edges in an image 960 wide, and the height of an axis below it.
const top, right, axisHeight = 10, 920, 42

// seriesClass repeats after the colours of the style sheet.
func seriesClass(i int) string { return fmt.Sprint("s", i%6) }

// axis maps values from 0 to most onto pixels.
type axis struct{ most, from, to float64 }

func (a axis) at(value float64) float64 {
	return math.Round(10*(a.from+(a.to-a.from)*value/a.span())) / 10
}

func (a axis) span() float64 {
	if a.most <= 0 {
		return 1
	}
	return a.most
}

// ticks yields at most 9 round values.
func (a axis) ticks(yield func(float64, string) bool) {
	step := math.Pow(10, math.Floor(math.Log10(a.span()/8)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if a.span()/(step*factor) <= 8 {
			step *= factor
			break
		}
	}
	for i := 0.0; i*step <= a.span() && yield(a.at(i*step), fmt.Sprintf("%.6g", i*step)); i++ {
	}
}

func (d *drawing) across(x axis, bottom float64, unit string) {
	for at, text := range x.ticks {
		d.Rules, d.Labels = append(d.Rules, rule{at, top, at, bottom}), append(d.Labels, label{at, bottom + 16, "middle", text})
	}
	d.Labels, d.Height = append(d.Labels, label{(x.from + x.to) / 2, bottom + 34, "middle", unit}), bottom+axisHeight
}

// timeUnit is the largest of which some seconds are several.
func timeUnit(seconds float64) (size float64, name string) {
	switch {
	case seconds >= 4*86400:
		return 86400, "days"
	case seconds >= 4*3600:
		return 3600, "hours"
	case seconds >= 4*60:
		return 60, "minutes"
	}
	return 1, "seconds"
}
