package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// distances holds, for each domain that has members already, by how many ranks the nearest is from the pods to place.
type distances map[*topology.Domain]int

func (t *trial) distances() distances {
	near := distances{}
	first := topology.PositionOf(t.shapes[slices.IndexFunc(t.shapes, func(p *probe) bool { return p.cover.Any() })].pods[0])
	for _, member := range t.Topology.Placed {
		if !t.Topology.Covers(member.Pod).Any() {
			continue
		}
		distance := first.Distance(topology.PositionOf(member.Pod))
		for d := t.topology.Named(member.Node); d != nil; d = d.Parent {
			if before, found := near[d]; !found || distance < before {
				near[d] = distance
			}
		}
	}
	return near
}

// arrange returns a method for solve that places as many pods as it can, in as few domains of each level as it can. The
// pods that the topology does not cover go last, by their scores.
func (t *trial) arrange(near distances) func() []step {
	prepare := func() {
		t.largestFirst()
		for _, p := range t.shapes {
			p.forgetScan()
		}
	}
	return func() []step {
		return t.withSurplus(prepare, func(p *probe, most int) []step {
			if !p.cover.Any() {
				return t.placeByScore(p, most)
			}
			return t.descend(p, p.home, most, t.following(p), near)
		})
	}
}

// following is the room that the covered pods after a shape will take, in pods of that shape.
func (t *trial) following(p *probe) int {
	var weight float64
	for _, later := range t.shapes[slices.Index(t.shapes, p)+1:] {
		if later.cover.Any() {
			weight += float64(later.left()) * later.requests.Weight()
		}
	}
	return int(weight / max(p.requests.Weight(), math.SmallestNonzeroFloat64))
}

// descend places up to n pods in a domain. Of its children it takes the nearest to the other members. Among those that
// is the tightest which has room for the rest, and for so many that follow, or else the roomiest.
func (t *trial) descend(p *probe, d *topology.Domain, n, following int, near distances) (placed []step) {
	if len(d.Children) == 0 {
		return t.fill(p, d.Nodes[0], n)
	}
	type choice struct {
		*topology.Domain
		distance, room int
	}
	var open []choice
	for _, child := range d.Children {
		c := choice{child, math.MaxInt, t.roomLeft(p, child)}
		if t.topology.has(child) {
			c.distance = 0
		} else if distance, found := near[child]; found {
			c.distance = distance
		}
		if c.room > 0 {
			open = append(open, c)
		}
	}
	slices.SortStableFunc(open, func(a, b choice) int { return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(b.room, a.room)) })
	for len(placed) < n && len(open) > 0 {
		best, rest := 0, n-len(placed)
		for i := 1; i < len(open) && open[i].distance == open[0].distance && open[i].room >= rest+following; i++ {
			if open[i].room < open[best].room {
				best = i
			}
		}
		c := open[best]
		placed = append(placed, t.descend(p, c.Domain, min(rest, c.room), min(following, max(0, c.room-rest)), near)...)
		open = slices.Delete(open, best, best+1)
	}
	return placed
}
