// Package topology says which members of a gang must or should be near one another, and which nodes are.
package topology

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
	"github.com/muster-scheduler/muster/pkg/internal/model/annotation"
)

// Levels are node label keys, from the widest to the host name.
type Levels []string

// NewLevels ends the configured levels with the host name, unless they do.
func NewLevels(configured []string) Levels {
	if slices.Contains(configured, v1.LabelHostname) {
		return configured
	}
	return append(slices.Clone(configured), v1.LabelHostname)
}

// Depth counts the levels down to one, from 1. The whole cluster has depth 0.
type Depth int

// Host is the depth of a node.
func (l Levels) Host() Depth { return Depth(len(l)) }

// Noun is what messages call a domain of some depth: rack, for example.com/rack.
func (l Levels) Noun(depth Depth) string {
	switch depth {
	case 0:
		return "cluster"
	case l.Host():
		return "node"
	default:
		return path.Base(l[depth-1])
	}
}

// Missing is the first label that a node lacks for a domain of some depth, or empty. Every node is its own host.
func (l Levels) Missing(node *v1.Node, depth Depth) string {
	for i := 0; depth < l.Host() && i < int(depth); i++ {
		if _, labelled := node.Labels[l[i]]; !labelled {
			return l[i]
		}
	}
	return ""
}

func (l Levels) parse(key string) (Depth, bool) {
	i := slices.Index(l, strings.TrimSpace(key))
	return Depth(i + 1), i >= 0
}

// Constraint is what a gang's annotations ask for. A depth is 0 if its annotation is absent.
type Constraint struct {
	Required, Preferred Depth
	Slice               Slice
	// Wait is for how long the gang declines anything wider than it prefers.
	Wait time.Duration
}

// Slice keeps each Size members of consecutive ranks in one domain.
type Slice struct {
	Depth Depth
	Size  int
}

// Read reads a gang's annotations. With an error, the constraint is empty.
func (l Levels) Read(annotations map[string]string) (Constraint, error) {
	const day = 24 * 3600
	level := "one of the levels " + strings.Join(l, ", ")
	required, requiredErr := annotation.Read(annotations, v1alpha1.AnnotationTopologyRequired, level, l.parse)
	preferred, preferredErr := annotation.Read(annotations, v1alpha1.AnnotationTopologyPreferred, level, l.parse)
	slice, sliceErr := annotation.Read(annotations, v1alpha1.AnnotationTopologySlice, "LEVEL=N, with N from 1 to 2147483647 and "+level, func(text string) (Slice, bool) {
		key, count, _ := strings.Cut(text, "=")
		depth, known := l.parse(key)
		n, err := strconv.ParseInt(strings.TrimSpace(count), 10, 32)
		return Slice{depth, int(n)}, known && err == nil && n >= 1
	})
	wait, waitErr := annotation.Read(annotations, v1alpha1.AnnotationTopologyWaitSeconds, "a whole number from 0 to 86400", func(text string) (time.Duration, bool) {
		n, err := strconv.ParseInt(text, 10, 32)
		return time.Duration(n) * time.Second, err == nil && n >= 0 && n <= day
	})
	invalid := func(key, problem string) (Constraint, error) {
		return Constraint{}, fmt.Errorf("annotation %s is %.100q, and %s", key, annotations[key], problem)
	}
	tooWide := fmt.Sprintf("must not be wider than %s; the levels are %s, the widest first", v1alpha1.AnnotationTopologyRequired, strings.Join(l, ", "))
	switch err := cmp.Or(requiredErr, preferredErr, sliceErr, waitErr); {
	case err != nil:
		return Constraint{}, err
	case preferred.Set && preferred.V < required.V:
		return invalid(v1alpha1.AnnotationTopologyPreferred, tooWide)
	case slice.Set && slice.V.Depth < required.V:
		return invalid(v1alpha1.AnnotationTopologySlice, tooWide)
	case wait.Set && !preferred.Set:
		return invalid(v1alpha1.AnnotationTopologyWaitSeconds, "needs "+v1alpha1.AnnotationTopologyPreferred)
	}
	return Constraint{Required: required.V, Preferred: preferred.V, Slice: slice.V, Wait: wait.V}, nil
}
