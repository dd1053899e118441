package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// reasonsShown bounds how many kinds of refusal a message lists.
const reasonsShown = 4

// lacking lists the resources that a refusal by NodeResourcesFit names.
func lacking(status *fwk.Status) []v1.ResourceName {
	if status.Plugin() != names.NodeResourcesFit {
		return nil
	}
	var resources []v1.ResourceName
	for _, reason := range status.Reasons() {
		if name, ok := strings.CutPrefix(reason, "Insufficient "); ok {
			resources = append(resources, v1.ResourceName(name))
		} else if reason == "Too many pods" {
			resources = append(resources, v1.ResourcePods)
		}
	}
	return resources
}

// refusals sums up why nodes were refused.
type refusals struct {
	short map[v1.ResourceName]int
	other map[string]sets.Set[int]
}

func newRefusals() refusals {
	return refusals{short: map[v1.ResourceName]int{}, other: map[string]sets.Set[int]{}}
}

func (r refusals) add(node int, status *fwk.Status) {
	resources := lacking(status)
	for _, name := range resources {
		r.short[name]++
	}
	if reason := status.Message(); len(resources) == 0 && reason != "" {
		if r.other[reason] == nil {
			r.other[reason] = sets.New[int]()
		}
		r.other[reason].Insert(node)
	}
}

func (r refusals) String() string {
	var parts []string
	if len(r.short) > 0 {
		var short []string
		for _, name := range commonest(r.short, func(n int) int { return n }) {
			short = append(short, string(name))
		}
		parts = append(parts, "short of "+strings.Join(short, " and "))
	}
	for _, reason := range commonest(r.other, sets.Set[int].Len) {
		if strings.HasPrefix(reason, "node(s)") {
			reason = fmt.Sprint(len(r.other[reason]), " ", reason)
		}
		parts = append(parts, reason)
	}
	if len(parts) == 0 {
		return "no node is available"
	}
	return strings.Join(parts, "; ")
}

func commonest[K ~string, V int | sets.Set[int]](counts map[K]V, size func(V) int) []K {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(cmp.Compare(size(counts[b]), size(counts[a])), cmp.Compare(a, b))
	})
	return keys[:min(len(keys), reasonsShown)]
}

// explain says how many members fit and what the rest lack. It speaks of the shapes that do not fit even alone,
// if there are any.
func (t *trial) explain(fit int) string {
	stuck := slices.DeleteFunc(slices.Clone(t.shapes), func(p *probe) bool {
		total := 0
		for _, n := range p.capacity {
			total += n
		}
		return total >= len(p.pods)
	})
	if len(stuck) == 0 {
		stuck = t.shapes
	}
	r := newRefusals()
	for _, p := range stuck {
		for node, status := range p.rejections {
			r.add(node, status)
		}
	}
	return fmt.Sprintf("%d of %d fit, %s", fit, t.Min(), r)
}

// Explain says why an ordinary cycle found no node.
func Explain(pod *v1.Pod, nodes []fwk.NodeInfo, statuses fwk.NodeToStatusReader) reason.Wait {
	r := newRefusals()
	for i, node := range nodes {
		r.add(i, statuses.Get(node.Node().Name))
	}
	return reason.Waitf(v1alpha1.ReasonUnschedulable, "%s found no node, %s", pod.Name, r)
}
