package tasks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/pkg/engine"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

// Options say what to compare.
type Options struct {
	Settings *settings.Settings
	// Limits are values of max-parallel-tasks.
	Limits []int
	// Durations, by task, win over a finished run's pods. Default is for a task that has neither.
	Durations map[string]time.Duration
	Default   time.Duration
	// Progress, if set, is told the share of the work that is done.
	Progress func(float64)
}

// Order is how waiting tasks get their slots.
type Order string

// The orders.
const (
	ByMuster  Order = "Muster"
	ByArrival Order = "arrival"
)

// Report is the answer for each limit and order. Its times are seconds from the run's start.
type Report struct {
	Pipeline    string   `json:"pipeline"`
	Assumptions []string `json:"assumptions"`
	// CriticalPath is the chain of tasks that takes longest, and so no limit gives a total below CriticalSeconds.
	CriticalPath    []string `json:"criticalPath"`
	CriticalSeconds float64  `json:"criticalPathSeconds"`
	Results         []Result `json:"results"`
}

// Result is one simulation's.
type Result struct {
	Limit int     `json:"limit"`
	Order Order   `json:"order"`
	Total float64 `json:"totalSeconds"`
	Pods  []Pod   `json:"pods"`
}

// Pod is one of a task's. TimedOut is true if its engine would have given it up while it waited.
type Pod struct {
	Task     string  `json:"task"`
	Created  float64 `json:"created"`
	Started  float64 `json:"started"`
	Ended    float64 `json:"ended"`
	TimedOut bool    `json:"timedOut"`
}

// Simulate plays the run under each limit, in Muster's order and then in order of arrival.
func (p *Pipeline) Simulate(ctx context.Context, o Options) (*Report, error) {
	for _, name := range slices.Sorted(maps.Keys(o.Durations)) {
		if p.tasks[name] == nil {
			return nil, fmt.Errorf("a duration is given for %q, which is no task of %s; it has %.300s", name, p.name, strings.Join(slices.Sorted(maps.Keys(p.tasks)), ", "))
		}
	}
	pods := 0
	for name := range p.tasks {
		pods += p.plan.Pods(name)
	}
	if pods > engine.MaxNodes {
		return nil, fmt.Errorf("%s has %d pods, and at most %d can be simulated", p.name, pods, engine.MaxNodes)
	}
	durations, assumed := p.durations(o)
	report := &Report{Pipeline: p.name, Assumptions: []string{
		"The order is Muster's own code. The engine and the kubelets are models and take no time, and nodes never run out.",
		assumed,
		"Every task runs and succeeds at once, whatever its conditions. A matrix or a loop that lists no values is one pod, unless a finished run shows more.",
		"A daemon takes no slot, and neither it nor a step without a pod, such as suspend, takes time. A template that is in none of the files is one pod.",
		"Only the timeouts in the files count, not the cluster's defaults. The run goes on after one.",
	}}
	if p.parallelism > 0 {
		report.Assumptions = append(report.Assumptions, fmt.Sprintf("The run's own parallelism of %d caps each limit.", p.parallelism))
	}
	report.CriticalPath, report.CriticalSeconds = p.criticalPath(durations)
	for _, limit := range o.Limits {
		for _, order := range []Order{ByMuster, ByArrival} {
			pods, err := (&player{Pipeline: p, durations: durations, limit: min(limit, cmp.Or(p.parallelism, limit)), order: order}).play(ctx, o.Settings)
			if err != nil {
				return nil, fmt.Errorf("limit %d: %w", limit, err)
			}
			result := Result{Limit: limit, Order: order, Pods: pods}
			for _, pod := range pods {
				result.Total = max(result.Total, pod.Ended)
			}
			if report.Results = append(report.Results, result); o.Progress != nil {
				o.Progress(float64(len(report.Results)) / float64(2*len(o.Limits)))
			}
		}
	}
	return report, nil
}

// durations has one for each pod of each task, and a sentence on where they are from.
func (p *Pipeline) durations(o Options) (map[string][]time.Duration, string) {
	durations := map[string][]time.Duration{}
	var given, measured, assumed int
	for name, t := range p.tasks {
		pods := cmp.Or(len(t.measured), p.plan.Pods(name))
		switch duration, isGiven := o.Durations[name]; {
		case p.isHelper(name):
			durations[name] = []time.Duration{0}
		case isGiven:
			durations[name], given = slices.Repeat([]time.Duration{duration}, pods), given+1
		case len(t.measured) > 0:
			durations[name], measured = t.measured, measured+1
		default:
			durations[name], assumed = slices.Repeat([]time.Duration{o.Default}, pods), assumed+1
		}
	}
	return durations, fmt.Sprintf("Durations: %d from --duration, %d from finished pods, and %d taken to be %v.", given, measured, assumed, o.Default)
}

func (p *Pipeline) criticalPath(durations map[string][]time.Duration) (path []string, seconds float64) {
	after, ends := map[string][]string{}, map[string]time.Duration{}
	var all []string
	for _, node := range p.plan.Nodes {
		after[node.Name], all = node.After, append(all, node.Name)
	}
	// last finds the node that ends last, when nothing waits for a slot.
	var last func(names []string) (string, time.Duration)
	last = func(names []string) (found string, end time.Duration) {
		for _, name := range names {
			if _, known := ends[name]; !known {
				_, start := last(after[name])
				ends[name] = start + slices.Max(append([]time.Duration{0}, durations[name]...))
			}
			if found == "" || ends[name] > end {
				found, end = name, ends[name]
			}
		}
		return found, end
	}
	name, total := last(all)
	for ; name != ""; name, _ = last(after[name]) {
		if p.tasks[name] != nil {
			path = append(path, name)
		}
	}
	slices.Reverse(path)
	return path, total.Seconds()
}
