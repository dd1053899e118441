package topology

import (
	"cmp"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

// Request is what a gang asks of the topology, and where it is so far.
type Request struct {
	Constraint
	Levels Levels
	// Annotations are those of the PodGroup or workload, which cover every member.
	Annotations map[string]string
	// Placed lists the members that have a node, or one reserved.
	Placed []Member
	// Strict has the preference hold like a requirement.
	Strict bool
}

// Member is a pod with its node.
type Member struct {
	Pod  *v1.Pod
	Node string
}

// Cover says which annotations apply to a member.
type Cover struct{ Required, Preferred, Sliced bool }

// Any is false for a member that may go anywhere.
func (c Cover) Any() bool { return c != Cover{} }

// Covers is empty for a nil Request.
func (r *Request) Covers(pod *v1.Pod) Cover {
	if r == nil {
		return Cover{}
	}
	has := func(key string, depth Depth) bool {
		_, onGroup := r.Annotations[key]
		_, onPod := pod.Annotations[key]
		return depth > 0 && (onGroup || onPod)
	}
	return Cover{
		has(v1alpha1.AnnotationTopologyRequired, r.Required), has(v1alpha1.AnnotationTopologyPreferred, r.Preferred),
		has(v1alpha1.AnnotationTopologySlice, r.Slice.Depth),
	}
}

// Binding is the narrowest depth at which members must all be in one domain, or 0.
func (r *Request) Binding() Depth {
	if r.Strict {
		return max(r.Required, r.Preferred)
	}
	return r.Required
}

// Group is pods that must be in one domain.
type Group struct {
	Depth Depth
	// Sliced is true for a slice.
	Sliced bool
	// Pods are in order of position.
	Pods []*v1.Pod
	// Within, unless it is empty, lists the domains that placed members leave it. Split is true if those are in more than one.
	Within []*Domain
	Split  bool
}

// Groups sorts pods that have no node into the groups that they must be in. A pod can be in one of each kind.
func (r *Request) Groups(pods []*v1.Pod, tree *Tree) (groups []Group) {
	pods = Sorted(pods)
	whole := func(depth Depth, covered func(*v1.Pod) bool) {
		if own := slices.DeleteFunc(slices.Clone(pods), func(pod *v1.Pod) bool { return !covered(pod) }); len(own) > 0 {
			groups = append(groups, majority(Group{Depth: depth, Pods: own}, r.count(tree, depth, covered)))
		}
	}
	whole(r.Required, func(pod *v1.Pod) bool { return r.Covers(pod).Required })
	whole(r.Preferred, func(pod *v1.Pod) bool { return r.Strict && r.Covers(pod).Preferred })
	return append(groups, r.slices(slices.DeleteFunc(pods, func(pod *v1.Pod) bool { return !r.Covers(pod).Sliced }), tree)...)
}

// Sorted returns pods in order of position.
func Sorted(pods []*v1.Pod) []*v1.Pod {
	positions := make(map[*v1.Pod]Position, len(pods))
	for _, pod := range pods {
		positions[pod] = PositionOf(pod)
	}
	return slices.SortedFunc(slices.Values(pods), func(a, b *v1.Pod) int { return positions[a].Compare(positions[b]) })
}

// count says how many of the placed members that pass a test each domain of a depth has.
func (r *Request) count(tree *Tree, depth Depth, test func(*v1.Pod) bool) map[*Domain]int {
	counts := map[*Domain]int{}
	for _, member := range r.Placed {
		if d := tree.Named(member.Node).Up(depth); d != nil && test(member.Pod) {
			counts[d]++
		}
	}
	return counts
}

func inOrder(counts map[*Domain]int) []*Domain {
	return slices.SortedFunc(maps.Keys(counts), func(a, b *Domain) int { return cmp.Compare(a.Index, b.Index) })
}

// majority keeps a group to the domain that has most of its placed members.
func majority(g Group, counts map[*Domain]int) Group {
	if len(counts) > 0 {
		g.Within, g.Split = []*Domain{slices.MaxFunc(inOrder(counts), func(a, b *Domain) int { return cmp.Compare(counts[a], counts[b]) })}, len(counts) > 1
	}
	return g
}

// sliceKey names a slice, or all the unranked members of a series.
type sliceKey struct {
	series series
	number int
}

func (r *Request) sliceOf(pod *v1.Pod) sliceKey {
	p := PositionOf(pod)
	if p.rank == unranked {
		return sliceKey{p.series, unranked}
	}
	return sliceKey{p.series, p.rank / r.Slice.Size}
}

// slices cuts pods, which are in order of position.
func (r *Request) slices(pods []*v1.Pod, tree *Tree) (groups []Group) {
	if len(pods) == 0 {
		return nil
	}
	placed := map[sliceKey]map[*Domain]int{}
	for _, member := range r.Placed {
		if d, key := tree.Named(member.Node).Up(r.Slice.Depth), r.sliceOf(member.Pod); d != nil && r.Covers(member.Pod).Sliced {
			if placed[key] == nil {
				placed[key] = map[*Domain]int{}
			}
			placed[key][d]++
		}
	}
	for len(pods) > 0 {
		key, n := r.sliceOf(pods[0]), 1
		for n < len(pods) && r.sliceOf(pods[n]) == key {
			n++
		}
		if key.number == unranked {
			groups = append(groups, r.cut(pods[:n], placed[key])...)
		} else {
			groups = append(groups, majority(r.slice(pods[:n]), placed[key]))
		}
		pods = pods[n:]
	}
	return groups
}

func (r *Request) slice(pods []*v1.Pod, within ...*Domain) Group {
	return Group{Depth: r.Slice.Depth, Sliced: true, Pods: pods, Within: within}
}

// cut is for unranked members. A replacement has another name, so they first fill the slices that placed ones leave short.
func (r *Request) cut(pods []*v1.Pod, placed map[*Domain]int) (groups []Group) {
	size := r.Slice.Size
	short := slices.DeleteFunc(inOrder(placed), func(d *Domain) bool { return placed[d]%size == 0 })
	if len(pods) == 1 {
		return []Group{r.slice(pods, short...)}
	}
	for _, d := range short {
		if n := min(len(pods), size-placed[d]%size); n > 0 {
			groups, pods = append(groups, r.slice(pods[:n], d)), pods[n:]
		}
	}
	for chunk := range slices.Chunk(pods, size) {
		groups = append(groups, r.slice(chunk))
	}
	return groups
}

// Companions lists the other waiting members for which a pod's node would fix a domain, since no placed member has.
// vacant is how many more its slice would then have room for, and whole is true if it fixes that of all that it covers.
func (r *Request) Companions(pod *v1.Pod, waiting []*v1.Pod) (pods []*v1.Pod, vacant int, whole bool) {
	placed := func(test func(*v1.Pod) bool) (n int) {
		for _, member := range r.Placed {
			if test(member.Pod) {
				n++
			}
		}
		return n
	}
	cover, key := r.Covers(pod), sliceKey{}
	together := func(other *v1.Pod) bool {
		return cover.Required && r.Covers(other).Required || !cover.Required && cover.Preferred && r.Covers(other).Preferred
	}
	sameSlice := func(other *v1.Pod) bool { return r.Covers(other).Sliced && r.sliceOf(other) == key }
	if cover.Sliced {
		key = r.sliceOf(pod)
		if n := placed(sameSlice); n == 0 || key.number == unranked && n%r.Slice.Size == 0 {
			vacant = r.Slice.Size - 1
		}
	}
	whole = together(pod) && placed(together) == 0
	var others []*v1.Pod
	for _, other := range waiting {
		switch {
		case other.UID == pod.UID:
		case vacant > 0 && sameSlice(other):
			pods, vacant = append(pods, other), vacant-1
		case whole && together(other):
			others = append(others, other)
		}
	}
	return append(pods, others...), vacant, whole
}

// Split returns a group whose placed members are in several domains, as after a node was relabelled.
func (r *Request) Split(tree *Tree) (Group, bool) {
	var pods []*v1.Pod
	for _, member := range r.Placed {
		pods = append(pods, member.Pod)
	}
	for _, g := range r.Groups(pods, tree) {
		if g.Split {
			return g, true
		}
	}
	return Group{}, false
}
