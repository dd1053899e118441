package plan

import (
	"crypto/sha256"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Shape is equal for pods of which either can take the other's place in the plans of a Problem.
type Shape struct {
	// Traits is a digest of what Filters see of them, and Claims names the claims that they have.
	Traits [sha256.Size]byte
	Claims string
}

// Shapes holds nothing of the snapshot, so that it can outlast a scheduling cycle.
type Shapes struct {
	// ByPod has those of a Problem's pods.
	ByPod map[types.UID]Shape
	// Of is that of any other pod, or of a later version. It reports false if it cannot tell.
	Of func(*v1.Pod) (Shape, bool)
}
