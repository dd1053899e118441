package topology

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Domain is the nodes that have the same values from the widest level down to its own.
type Domain struct {
	Depth Depth
	// Name is the value at its own level, or the node's name. Index counts all the domains of the tree, in its order.
	Name  string
	Index int
	// Children are in order of name. A node that lacks a label is a child of the narrowest domain that it is in.
	Parent   *Domain
	Children []*Domain
	// Nodes are indexes into the list that the tree was made from.
	Nodes []int
}

// Up is the domain of some depth that d is in, or nil.
func (d *Domain) Up(depth Depth) *Domain {
	for d != nil && d.Depth > depth {
		d = d.Parent
	}
	if d == nil || d.Depth < depth {
		return nil
	}
	return d
}

// Below lists the domains of some depth in d, in the tree's order.
func (d *Domain) Below(depth Depth) (found []*Domain) {
	if d.Depth == depth {
		return []*Domain{d}
	}
	for _, child := range d.Children {
		if child.Depth <= depth {
			found = append(found, child.Below(depth)...)
		}
	}
	return found
}

// Tree is the domains of some nodes. It never changes.
type Tree struct {
	Levels Levels
	Root   *Domain
	// Size counts the domains.
	Size   int
	hosts  []*Domain
	byName map[string]*Domain
}

// NewTree sorts nodes into their domains.
func NewTree(levels Levels, nodes []*v1.Node) *Tree {
	type key struct {
		parent *Domain
		name   string
	}
	t, domains := &Tree{Levels: levels, Root: &Domain{}, byName: make(map[string]*Domain, len(nodes))}, map[key]*Domain{}
	child := func(parent *Domain, depth Depth, name string) *Domain {
		d := &Domain{Depth: depth, Name: name, Parent: parent}
		parent.Children = append(parent.Children, d)
		return d
	}
	for i, node := range nodes {
		d := t.Root
		for _, value := range t.path(node) {
			k := key{d, value}
			if domains[k] == nil {
				domains[k] = child(d, d.Depth+1, value)
			}
			d = domains[k]
		}
		host := child(d, levels.Host(), node.Name)
		host.Nodes, t.hosts, t.byName[node.Name] = []int{i}, append(t.hosts, host), host
	}
	t.number(t.Root)
	return t
}

// path is a node's values above the host, up to the first that it lacks.
func (t *Tree) path(node *v1.Node) (values []string) {
	for _, key := range t.Levels[:len(t.Levels)-1] {
		value, labelled := node.Labels[key]
		if !labelled {
			break
		}
		values = append(values, value)
	}
	return values
}

func (t *Tree) number(d *Domain) {
	d.Index, t.Size = t.Size, t.Size+1
	slices.SortFunc(d.Children, func(a, b *Domain) int { return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.Name, b.Name)) })
	for _, child := range d.Children {
		t.number(child)
		d.Nodes = append(d.Nodes, child.Nodes...)
	}
}

// Matches reports whether NewTree would give the same tree again.
func (t *Tree) Matches(levels Levels, nodes []*v1.Node) bool {
	return t != nil && slices.Equal(t.Levels, levels) && slices.EqualFunc(t.hosts, nodes, func(host *Domain, node *v1.Node) bool {
		d := host.Parent
		if d.Depth+1 < levels.Host() && levels.Missing(node, d.Depth+1) == "" {
			return false
		}
		for ; d.Depth > 0; d = d.Parent {
			if value, labelled := node.Labels[levels[d.Depth-1]]; !labelled || value != d.Name {
				return false
			}
		}
		return host.Name == node.Name
	})
}

// Host is the domain that a node is by itself.
func (t *Tree) Host(node int) *Domain { return t.hosts[node] }

// Named is Host by name. It is nil for a node that the tree lacks.
func (t *Tree) Named(node string) *Domain { return t.byName[node] }

// Describe names a domain, as in "rack r2 of block b1".
func (t *Tree) Describe(d *Domain) string {
	text := t.Levels.Noun(d.Depth) + " " + d.Name
	if d.Depth > 1 && d.Depth < t.Levels.Host() {
		text += " of " + t.Describe(d.Parent)
	}
	return text
}
