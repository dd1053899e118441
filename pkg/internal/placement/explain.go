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
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/reason"
)

// reasonsShown bounds how many kinds of refusal a message lists.
const reasonsShown = 4

// lacking lists the resources that a refusal names.
func lacking(status *fwk.Status) []v1.ResourceName {
	if status.Plugin() != names.NodeResourcesFit && status.Plugin() != names.DynamicResources {
		return nil
	}
	var resources []v1.ResourceName
	for _, text := range status.Reasons() {
		if name, ok := strings.CutPrefix(text, "Insufficient "); ok {
			resources = append(resources, v1.ResourceName(name))
		} else if text == "Too many pods" {
			resources = append(resources, v1.ResourcePods)
		}
	}
	return resources
}

// refusals sums up why nodes were refused.
type refusals struct {
	short map[v1.ResourceName]int
	other map[string]sets.Set[int]
	// reservedFor gives the gang for each refusal that a reservation can cause.
	reservedFor map[string]string
}

func newRefusals(reserved capacity.Reservations) refusals {
	r := refusals{short: map[v1.ResourceName]int{}, other: map[string]sets.Set[int]{}, reservedFor: map[string]string{}}
	for _, node := range reserved {
		r.reservedFor[reason.ReservedFor(node.For)] = node.For
		for _, member := range node.Members {
			r.reservedFor[reason.ReservedFor(member.Of)] = member.Of
		}
	}
	return r
}

func (r refusals) add(node int, status *fwk.Status) {
	resources := lacking(status)
	for _, name := range resources {
		r.short[name]++
	}
	if text := status.Message(); len(resources) == 0 && text != "" {
		if r.other[text] == nil {
			r.other[text] = sets.New[int]()
		}
		r.other[text].Insert(node)
	}
}

func (r refusals) why() reason.Wait {
	var parts, gangs []string
	short := commonest(r.short, func(n int) int { return n })
	if len(short) > 0 {
		parts = append(parts, reason.ShortOf(short...))
	}
	for _, text := range commonest(r.other, sets.Set[int].Len) {
		if gang := r.reservedFor[text]; gang != "" {
			gangs = append(gangs, gang)
		}
		if strings.HasPrefix(text, "node(s)") {
			text = fmt.Sprint(len(r.other[text]), " ", text)
		}
		parts = append(parts, text)
	}
	return reason.Wait{Reason: v1alpha1.ReasonUnschedulable, Message: cmp.Or(strings.Join(parts, "; "), "no node is available"), Facts: reason.Lacking(short, gangs)}
}

func commonest[K ~string, V int | sets.Set[int]](counts map[K]V, size func(V) int) []K {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b K) int {
		return cmp.Or(cmp.Compare(size(counts[b]), size(counts[a])), cmp.Compare(a, b))
	})
	return keys[:min(len(keys), reasonsShown)]
}

// explain says what the members lack in their scopes. It speaks of the shapes that do not fit even alone, if there are any.
func (t *trial) explain() reason.Wait {
	stuck := slices.DeleteFunc(slices.Clone(t.shapes), func(p *probe) bool {
		return p.capacityOf(p.scope) >= len(p.pods)
	})
	if len(stuck) == 0 {
		stuck = t.shapes
	}
	r := newRefusals(t.reserved)
	t.addOutOfReach(r, stuck)
	for _, p := range stuck {
		for node, status := range p.rejections {
			if t.topology.inScope(p, node) {
				r.add(node, status)
			}
		}
	}
	return r.why()
}

// Explain says why an ordinary cycle found no node.
func Explain(pod *v1.Pod, nodes []fwk.NodeInfo, statuses fwk.NodeToStatusReader, reserved capacity.Reservations) reason.Wait {
	r := newRefusals(reserved)
	for i, node := range nodes {
		r.add(i, statuses.Get(node.Node().Name))
	}
	return r.why().Prefixf("%s found no node, ", pod.Name)
}
