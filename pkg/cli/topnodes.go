package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
	"github.com/muster-scheduler/muster/pkg/internal/model/topology"
)

// nodeUse is what has become of a node's GPUs. Held are those that are idle, and kept for a gang.
type nodeUse struct {
	Name     string   `json:"name"`
	GPUs     int64    `json:"gpus"`
	Used     int64    `json:"used"`
	Held     int64    `json:"held"`
	Free     int64    `json:"free"`
	Cordoned bool     `json:"cordoned,omitempty"`
	UsedBy   []string `json:"usedBy,omitempty"`
	HeldFor  []string `json:"heldFor,omitempty"`
	// Domain has its values of the topology levels, from the widest down to the first that it lacks.
	Domain []string `json:"domain,omitempty"`

	// heading names that domain, if there are levels.
	heading string
}

func topNodesCommand(e *env) *cobra.Command {
	return listing(e, &cobra.Command{Use: "nodes", Aliases: []string{"node"}, Short: "Draw each node's used, held and free GPUs"}, func() ([]nodeUse, error) {
		nodes, nodesErr := e.nodes()
		pods, podsErr := e.bound(metav1.NamespaceAll)
		records, recordsErr := e.unfinished(metav1.NamespaceAll)
		d, devicesErr := e.visibleDRA(metav1.NamespaceAll)
		return byDomain(usesOf(nodes, pods, records, d.count(e.ctx)), topology.NewTree(e.levels(records), nodes)), cmp.Or(nodesErr, podsErr, recordsErr, devicesErr)
	}, e.printNodes)
}

// usesOf leaves out the nodes that have no GPU.
func usesOf(nodes []*v1.Node, pods []*v1.Pod, records []*v1alpha1.RunRecord, devices counts) []nodeUse {
	used, usedBy := capacity.ByNode{}, map[string][]string{}
	for _, pod := range pods {
		if node, taken := pod.Spec.NodeName, devices.takes(pod); taken.GPUs() > 0 {
			used.Add(node, taken)
			usedBy[node] = append(usedBy[node], titleOf(namesOf(pod)[0], pod.Namespace, ""))
		}
	}
	held, heldFor := capacity.ByNode{}, map[string][]string{}
	for _, record := range records {
		for _, room := range ptr.Deref(record.Status.Gang, v1alpha1.GangStatus{}).Reserved {
			kept := devices.held(capacity.FromList(room.Resources))
			if kept.GPUs() <= 0 {
				continue
			}
			for _, node := range room.Nodes {
				held.Add(node, kept)
				heldFor[node] = append(heldFor[node], titleOf(nameOf(record), record.Namespace, ""))
			}
		}
	}
	uses := []nodeUse{}
	for _, node := range nodes {
		offered := devices.offers(node)
		use := nodeUse{
			Name: node.Name, GPUs: offered.GPUs(), Used: used[node.Name].GPUs(), Cordoned: node.Spec.Unschedulable,
			UsedBy: sets.List(sets.New(usedBy[node.Name]...)), HeldFor: heldFor[node.Name],
		}
		// Room that is held of one kind of GPU leaves the others free.
		for kind, count := range offered {
			if idle := count - used[node.Name][kind]; capacity.IsGPU(kind) && idle > 0 {
				kept := min(held[node.Name][kind], idle)
				use.Held, use.Free = use.Held+kept, use.Free+idle-kept
			}
		}
		if use.GPUs+use.Used > 0 {
			uses = append(uses, use)
		}
	}
	return uses
}

// byDomain puts the nodes of each domain together.
func byDomain(uses []nodeUse, tree *topology.Tree) []nodeUse {
	if len(tree.Levels) == 1 {
		return uses
	}
	for i := range uses {
		narrowest := tree.Named(uses[i].Name).Parent
		for d := narrowest; d.Depth > 0; d = d.Parent {
			uses[i].Domain = slices.Insert(uses[i].Domain, 0, d.Name)
		}
		switch none := "no " + tree.Levels.Noun(narrowest.Depth+1); narrowest.Depth {
		case tree.Levels.Host() - 1:
			uses[i].heading = tree.Describe(narrowest)
		case 0:
			uses[i].heading = none
		default:
			uses[i].heading = none + " of " + tree.Describe(narrowest)
		}
	}
	slices.SortFunc(uses, func(a, b nodeUse) int { return cmp.Compare(tree.Named(a.Name).Index, tree.Named(b.Name).Index) })
	return uses
}

// domainRow sums up the nodes that have the heading of the first.
func domainRow(uses []nodeUse) []string {
	var sum nodeUse
	for i := 0; i < len(uses) && uses[i].heading == uses[0].heading; i++ {
		if sum.Used, sum.Held = sum.Used+uses[i].Used, sum.Held+uses[i].Held; !uses[i].Cordoned {
			sum.Free += uses[i].Free
		}
	}
	return []string{uses[0].heading, fmt.Sprint(sum.Used), fmt.Sprint(sum.Held), fmt.Sprint(sum.Free), "", "", ""}
}

// bar has a character for each GPU, unless the node has too many.
func (u nodeUse) bar() string {
	const widest = 32
	perCharacter := (u.Used + u.Held + u.Free + widest - 1) / widest
	draw := func(character string, gpus int64) string {
		return strings.Repeat(character, int((gpus+perCharacter-1)/perCharacter))
	}
	return draw("█", u.Used) + draw("▒", u.Held) + draw("·", u.Free)
}

func (e *env) printNodes(uses []nodeUse) error {
	var rows [][]string
	var all, free, most, whole int64
	held := false
	for i, u := range uses {
		name := u.Name
		if u.heading != "" {
			if name = "  " + name; i == 0 || u.heading != uses[i-1].heading {
				rows = append(rows, domainRow(uses[i:]))
			}
		}
		if all, held = all+u.GPUs, held || len(u.HeldFor) > 0; u.Cordoned {
			name += " (cordoned)"
		} else if free, most = free+u.Free, max(most, u.Free); u.Free == u.GPUs {
			whole++
		}
		rows = append(rows, []string{name, fmt.Sprint(u.Used), fmt.Sprint(u.Held), fmt.Sprint(u.Free), u.bar(), list(u.HeldFor, e.shown()), list(u.UsedBy, e.shown())})
	}
	err := e.table([]string{"NODE", "USED", "HELD", "FREE", "GPUS", "HELD FOR", "USED BY"}, rows, map[string]bool{"HELD FOR": !held}, "No node has a GPU.")
	if len(rows) > 0 {
		fmt.Fprintf(e.out, "\n█ used   ▒ held   · free\nFree: %d of %d GPUs, at most %d on one node. Whole nodes free: %d.\n", free, all, most, whole)
	}
	return err
}
