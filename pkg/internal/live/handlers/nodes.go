package handlers

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/pkg/internal/core/admission"
	"github.com/muster-scheduler/muster/pkg/internal/live/client"
	"github.com/muster-scheduler/muster/pkg/internal/model/capacity"
)

// followNodes reports the nodes' amounts, for quotas, and the nodes that move to another domain. Their free capacity
// reaches the Admitter through the cache hook.
func (h *Handlers) followNodes(ctx context.Context) error {
	known := map[string]map[string]string{}
	return client.Follow(ctx, h.Nodes, func(node *v1.Node) {
		h.admitter.Step(admission.AllocatableChanged{Node: node.Name, Allocatable: capacity.FromList(node.Status.Allocatable)})
		old, seen := known[node.Name]
		known[node.Name] = node.Labels
		if !seen || !slices.ContainsFunc(h.Gangs.Levels, func(key string) bool { return old[key] != node.Labels[key] }) {
			return
		}
		event := admission.NodeRelabelled{Name: node.Name}
		for _, obj := range h.Nodes.GetStore().List() {
			event.Nodes = append(event.Nodes, obj.(*v1.Node))
		}
		h.admitter.Step(event)
	}, func(node *v1.Node) {
		delete(known, node.Name)
		h.admitter.Step(admission.AllocatableChanged{Node: node.Name})
	})
}
