// Package dag finds each task's longest remaining path, and the tasks whose pods are about to appear. Both cost
// O(tasks + edges) over a whole run.
package dag

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/pkg/engine"
)

// Graph is an acyclic graph of tasks. It does not change.
type Graph struct {
	index map[string]int32
	nodes []node
	// Visits counts the nodes and edges that building it looked at.
	Visits int
}

type node struct {
	name    string
	barrier bool
	// before lists the nodes that must end first, and next those that wait for this one.
	before, next []int32
	remaining    int
}

// New builds a graph. The error completes "in order of arrival, because".
func New(nodes []engine.Node) (*Graph, error) {
	if len(nodes) == 0 {
		return nil, errors.New("the run has no graph")
	}
	edges := 0
	for _, n := range nodes {
		edges += len(n.After)
	}
	if len(nodes) > engine.MaxNodes || edges > engine.MaxEdges {
		return nil, fmt.Errorf("the run's graph has %d tasks and %d edges, over the limit of %d and %d", len(nodes), edges, engine.MaxNodes, engine.MaxEdges)
	}
	g := &Graph{index: make(map[string]int32, len(nodes)), nodes: make([]node, len(nodes))}
	for i, n := range nodes {
		g.index[n.Name], g.nodes[i] = int32(i), node{name: n.Name, barrier: n.Barrier}
	}
	for i, n := range nodes {
		g.link(int32(i), n.After)
	}
	if !g.rank() {
		return nil, errors.New("the run's graph has a cycle")
	}
	return g, nil
}

func (g *Graph) link(to int32, after []string) {
	for _, name := range after {
		g.Visits++
		from, known := g.index[name]
		if next := g.nodes[from].next; known && (len(next) == 0 || next[len(next)-1] != to) {
			g.nodes[from].next, g.nodes[to].before = append(g.nodes[from].next, to), append(g.nodes[to].before, from)
		}
	}
}

// rank works back from the last tasks, taking each node once all that follow it are ranked. It reports whether it
// reached every node, which it does unless there is a cycle.
func (g *Graph) rank() bool {
	unranked := make([]int, len(g.nodes))
	ready := make([]int32, 0, len(g.nodes))
	for i := range g.nodes {
		unranked[i] = len(g.nodes[i].next)
		if unranked[i] == 0 {
			ready = append(ready, int32(i))
		}
	}
	for i := 0; i < len(ready); i++ {
		g.Visits++
		n := &g.nodes[ready[i]]
		if !n.barrier {
			n.remaining++
		}
		for _, earlier := range n.before {
			g.Visits++
			g.nodes[earlier].remaining = max(g.nodes[earlier].remaining, n.remaining)
			unranked[earlier]--
			if unranked[earlier] == 0 {
				ready = append(ready, earlier)
			}
		}
	}
	return len(ready) == len(g.nodes)
}

// Remaining is the number of tasks on the longest path from a task to the end, itself included. It is 0 for a task
// that is not in the graph, and for every task of a nil Graph.
func (g *Graph) Remaining(task string) int {
	if g == nil {
		return 0
	}
	if i, known := g.index[task]; known {
		return g.nodes[i].remaining
	}
	return 0
}

// Before lists the tasks that a task waits for, looking through barriers.
func (g *Graph) Before(task string) []string {
	first, known := g.index[task]
	if !known {
		return nil
	}
	var tasks []string
	seen := map[int32]bool{}
	for todo := slices.Clone(g.nodes[first].before); len(todo) > 0; todo = todo[1:] {
		if n := g.nodes[todo[0]]; !seen[todo[0]] && n.barrier {
			todo = append(todo, n.before...)
		} else if !seen[todo[0]] {
			tasks = append(tasks, n.name)
		}
		seen[todo[0]] = true
	}
	return tasks
}
