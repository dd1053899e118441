package dag

import (
	"time"

	"github.com/muster-scheduler/muster/pkg/internal/model/alarm"
)

// Progress follows a run through its graph, to tell which tasks are ready and have no pod yet.
type Progress struct {
	graph *Graph
	// open counts each node's predecessors that have not ended.
	open        []int
	seen, ended []bool
	// expected holds until when each ready task's pod is waited for. A task may be skipped, and never get one.
	expected map[int32]time.Time
}

// NewProgress starts a run, whose first tasks are expected until the given time.
func NewProgress(g *Graph, until time.Time) *Progress {
	n := len(g.nodes)
	p := &Progress{graph: g, open: make([]int, n), seen: make([]bool, n), ended: make([]bool, n), expected: map[int32]time.Time{}}
	var first []int32
	for i := range g.nodes {
		p.open[i] = len(g.nodes[i].before)
		if p.open[i] == 0 {
			first = append(first, int32(i))
		}
	}
	p.release(first, until)
	return p
}

// release takes nodes whose predecessors have all ended. A barrier ends at once.
func (p *Progress) release(ready []int32, until time.Time) {
	for ; len(ready) > 0; ready = ready[1:] {
		if i := ready[0]; p.graph.nodes[i].barrier {
			ready = append(ready, p.end(i)...)
		} else if !p.seen[i] {
			p.expected[i] = until
		}
	}
}

// end returns the nodes that the end of one makes ready.
func (p *Progress) end(i int32) []int32 {
	if p.ended[i] {
		return nil
	}
	p.ended[i] = true
	var ready []int32
	for _, next := range p.graph.nodes[i].next {
		p.open[next]--
		if p.open[next] == 0 {
			ready = append(ready, next)
		}
	}
	return ready
}

// Seen notes that a task has a pod.
func (p *Progress) Seen(task string) {
	if i, known := p.graph.index[task]; known {
		p.seen[i] = true
		delete(p.expected, i)
	}
}

// Ended notes that a task is over. The tasks that this makes ready are expected until the given time.
func (p *Progress) Ended(task string, until time.Time) {
	if i, known := p.graph.index[task]; known {
		p.Seen(task)
		p.release(p.end(i), until)
	}
}

// Expire stops expecting the tasks whose time is up, and returns the next such time, or zero.
func (p *Progress) Expire(now time.Time) time.Time {
	var next time.Time
	for i, until := range p.expected {
		if until.After(now) {
			next = alarm.Earliest(next, until)
		} else {
			delete(p.expected, i)
		}
	}
	return next
}

// Ahead counts the expected tasks whose remaining path is longer than the given one.
func (p *Progress) Ahead(remaining int) int {
	ahead := 0
	for i := range p.expected {
		if p.graph.nodes[i].remaining > remaining {
			ahead++
		}
	}
	return ahead
}
