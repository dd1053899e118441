package placement

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// topologyPlugin marks a refusal for the sake of a gang's topology among those of the real plugins.
const topologyPlugin = "topology"

// groupSet is groups of pods that must each be in one domain, and that are alike: any may take the place of another.
type groupSet struct {
	depth  topology.Depth
	sliced bool
	within []*topology.Domain
	// count is the number of groups, and each how many pods of a shape one has.
	count int
	each  map[*shape]int
}

// size is how many pods a group has, or 0 for a nil set.
func (g *groupSet) size() (pods int) {
	if g != nil {
		for _, n := range g.each {
			pods += n
		}
	}
	return pods
}

// admits reports whether a group may be in a domain, which is nil for a node that is in none.
func (g *groupSet) admits(d *topology.Domain) bool {
	return d != nil && (len(g.within) == 0 || slices.Contains(g.within, d))
}

type groupSets []*groupSet

// check refuses a node that the groups cannot use, wherever their other pods go.
func (all groupSets) check(tree *topology.Tree, node *v1.Node, host *topology.Domain) *fwk.Status {
	for _, g := range all {
		var why string
		switch d := host.Up(g.depth); {
		case g.admits(d):
			continue
		case len(g.within) == 0:
			why = "node(s) had no label " + tree.Levels.Missing(node, g.depth)
		default:
			why = "node(s) were not in the members' domain, " + tree.Describe(g.within[0])
		}
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, why).WithPlugin(topologyPlugin)
	}
	return nil
}

// describe is equal for sets that are confined alike.
func (all groupSets) describe(tree *topology.Tree) string {
	var text strings.Builder
	for _, g := range all {
		fmt.Fprint(&text, " ", g.depth)
		for _, d := range g.within {
			text.WriteString(" " + tree.Describe(d))
		}
	}
	return text.String()
}

// sortIntoGroups gives each shape its groups. Slices that differ, as a short last one does, get shapes of their own.
func (p *problem) sortIntoGroups() {
	for _, s := range p.shapes {
		s.pods = topology.Sorted(s.pods)
	}
	groups := p.Topology.Groups(p.pods, p.tree)
	p.splitBySlices(slices.DeleteFunc(slices.Clone(groups), func(g topology.Group) bool { return !g.Sliced }))
	shapes := p.shapesByPod()
	for _, group := range groups {
		if !group.Sliced {
			g := &groupSet{depth: group.Depth, within: group.Within, count: 1, each: map[*shape]int{}}
			for _, pod := range group.Pods {
				g.each[p.shapes[shapes[pod]]]++
			}
			p.groupSets = append(p.groupSets, g)
		}
	}
	for _, s := range p.shapes {
		s.groups = slices.DeleteFunc(slices.Clone(p.groupSets), func(g *groupSet) bool { return g.each[s] == 0 })
	}
}

// shapesByPod gives the index of each pod's shape.
func (p *problem) shapesByPod() map[*v1.Pod]int {
	shapes := make(map[*v1.Pod]int, len(p.pods))
	for i, s := range p.shapes {
		for _, pod := range s.pods {
			shapes[pod] = i
		}
	}
	return shapes
}

func (p *problem) splitBySlices(groups []topology.Group) {
	type part struct {
		traits string
		whole  int
	}
	wholes, byPod := p.shapes, p.shapesByPod()
	p.shapes = slices.DeleteFunc(slices.Clone(wholes), func(s *shape) bool { return s.cover.Sliced })
	alike, parts := map[string]*groupSet{}, map[part]*shape{}
	for _, group := range groups {
		counts := map[int]int{}
		for _, pod := range group.Pods {
			counts[byPod[pod]]++
		}
		g := &groupSet{depth: group.Depth, sliced: true, within: group.Within, each: map[*shape]int{}}
		traits := fmt.Sprint(counts, groupSets{g}.describe(p.tree))
		if alike[traits] == nil {
			alike[traits], p.groupSets = g, append(p.groupSets, g)
		}
		g = alike[traits]
		g.count++
		for _, pod := range group.Pods {
			key := part{traits, byPod[pod]}
			if parts[key] == nil {
				s := *wholes[key.whole]
				s.pods, s.slices, s.signature = nil, g, sha256.Sum256(append([]byte(traits), s.signature[:]...))
				parts[key], g.each[&s], p.shapes = &s, counts[key.whole], append(p.shapes, &s)
			}
			parts[key].pods = append(parts[key].pods, pod)
		}
	}
}
