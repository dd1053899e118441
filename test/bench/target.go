package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
)

// target bounds one of Muster's figures, or its ratio to the same figure of another scheduler.
type target struct {
	figure string
	// of, if set, names another of Muster's contenders, whose figure it is.
	of string
	// peerBy, if set, is the figure by which the faster peer is chosen.
	peerBy string
	// against, if set, names the scheduler to compare with.
	against string
	// atLeast applies if it is set, and else atMost.
	atLeast, atMost float64
}

// judge says which targets are met. It passes over those whose schedulers were not run.
func (t table) judge(out io.Writer, targets []target) {
	for _, goal := range targets {
		value, of := t.median(cmp.Or(goal.of, muster.name), goal.figure), ""
		if goal.of != "" {
			of = " for " + goal.of
		}
		if goal.peerBy != "" {
			if len(t[coscheduling.name]) == 0 || len(t[native.name]) == 0 {
				continue
			}
			peer := coscheduling.name
			if (t.median(native.name, goal.peerBy) > t.median(peer, goal.peerBy)) == (goal.peerBy == podsPerSecond) {
				peer = native.name
			}
			value, of = value/t.median(peer, goal.figure), " x that of "+peer
		}
		if goal.against != "" {
			value, of = value/t.median(goal.against, goal.figure), " x that of "+goal.against
		}
		bound, met := fmt.Sprintf("at most %.3g", goal.atMost), value <= goal.atMost
		if goal.atLeast > 0 {
			bound, met = fmt.Sprintf("at least %.3g", goal.atLeast), value >= goal.atLeast
		}
		verdict := "MISSED"
		if met {
			verdict = "met"
		}
		if !math.IsNaN(value) {
			fmt.Fprintf(out, "%-6s %s is %.3g%s, and must be %s\n", verdict, goal.figure, value, of, bound)
		}
	}
}
