package trace

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/settings"
)

// Topology is what the jobs of several nodes ask of the racks.
type Topology string

// The topologies.
const (
	None      Topology = "none"
	Preferred Topology = "preferred"
	// Required has a job that is larger than a rack prefer.
	Required Topology = "required"
)

const rackLabel = "simulation.muster.dev/rack"

// Racks are the nodes in turn, so many to each. The zero value has none.
type Racks struct {
	Size     int
	Topology Topology
}

// Spread is how many racks the jobs of several nodes spanned.
type Spread struct {
	Racks int `json:"racks"`
	Jobs  int `json:"jobs"`
	// Fewest counts those of the jobs that no fewer racks could have held.
	Fewest int `json:"fewest"`
}

func (r Racks) label(node *v1.Node, index int) {
	if r.Size > 0 {
		node.Labels[rackLabel] = fmt.Sprintf("%05d", index/r.Size)
	}
}

// level makes the rack the only level of a configuration.
func (r Racks) level(s *settings.Settings) *settings.Settings {
	own := *s
	own.Coscheduling.TopologyLevels = []string{rackLabel}
	return &own
}

func (r Racks) annotations(pods int) map[string]string {
	switch {
	case r.Size == 0 || r.Topology == None || pods == 1:
		return nil
	case r.Topology == Required && pods <= r.Size:
		return map[string]string{v1alpha1.AnnotationTopologyRequired: rackLabel}
	default:
		return map[string]string{v1alpha1.AnnotationTopologyPreferred: rackLabel}
	}
}

// spanned counts the racks of some nodes.
func spanned(names []string, nodes map[string]*v1.Node) int {
	racks := sets.New[string]()
	for _, name := range names {
		racks.Insert(nodes[name].Labels[rackLabel])
	}
	return racks.Delete("").Len()
}

func (o Options) spreads(jobs []Outcome) (spreads []Spread) {
	byRacks := map[int]Spread{}
	for _, job := range jobs {
		if nodes := job.held / o.GPUsPerNode; job.Racks > 0 && nodes > 1 {
			s := byRacks[job.Racks]
			if s.Racks, s.Jobs = job.Racks, s.Jobs+1; (job.Racks-1)*o.Racks.Size < nodes {
				s.Fewest++
			}
			byRacks[job.Racks] = s
		}
	}
	for _, racks := range slices.Sorted(maps.Keys(byRacks)) {
		spreads = append(spreads, byRacks[racks])
	}
	return spreads
}

func (r *Report) spreadTable() [][]string {
	table := [][]string{{"config", "nodes", "racks", "jobs", "could have had fewer"}}
	for _, result := range r.Results {
		for _, s := range result.ByRacks {
			table = append(table, []string{result.Config, strconv.Itoa(result.Nodes), strconv.Itoa(s.Racks), strconv.Itoa(s.Jobs), strconv.Itoa(s.Jobs - s.Fewest)})
		}
	}
	return table
}

func (r Racks) assumptions() []string {
	if r.Size == 0 {
		return nil
	}
	asks := map[Topology]string{
		None: "asks for none", Preferred: "prefers one", Required: "requires one, or prefers if it is larger than that",
	}[r.Topology]
	return []string{fmt.Sprintf("Racks have a size of %d. A job of several nodes %s, and takes as long however many it spans.", r.Size, asks)}
}
