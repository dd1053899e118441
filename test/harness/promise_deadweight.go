package harness

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// mostRewrites is how often a waiting pod may be written to while nothing else happens: what it says can be a few
// changes behind.
const mostRewrites = 3

// deadWeight checks P3: a gang that has not started has no nomination, and nothing that waits costs writes while the
// cluster is still. A node that such a gang takes is a case of P1, and a slot or hold shows in work that never ends.
type deadWeight struct {
	*world
	rewrites map[types.UID]int
	// nominated holds since when each member has been.
	nominated map[types.UID]time.Time
	found     []string
}

func newDeadWeight(w *world) *deadWeight {
	return &deadWeight{world: w, rewrites: map[types.UID]int{}, nominated: map[types.UID]time.Time{}}
}

func (d *deadWeight) pod(e Event) {
	pod := e.Pod()
	if !waits(e.Old) || !waits(e.New) {
		clear(d.rewrites)
	} else if d.rewrites[pod.UID]++; d.rewrites[pod.UID] == mostRewrites+1 {
		d.found = append(d.found, fmt.Sprintf("P3: %s was written to %d times while nothing changed", pod.Name, mostRewrites+1))
	}
	if g := d.gangOf(pod); g == nil || !waits(e.New) || pod.Status.NominatedNodeName == "" {
		delete(d.nominated, pod.UID)
	} else if d.nominated[pod.UID].IsZero() {
		d.nominated[pod.UID] = e.At
	}
}

func (d *deadWeight) violations(now time.Time) []string {
	found := slices.Clone(d.found)
	for uid, since := range d.nominated {
		if pod := d.pods[uid]; len(d.gangOf(pod).alive) == 0 && now.Sub(since) > skew {
			found = append(found, fmt.Sprintf("P3: %s is nominated to %s, and its gang has not started", pod.Name, pod.Status.NominatedNodeName))
		}
	}
	return found
}
