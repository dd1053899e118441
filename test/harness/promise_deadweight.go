package harness

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"
)

// mostRewrites is how often a waiting pod may be written to while nothing else happens: what it says can be a few
// changes behind.
const mostRewrites = 3

// catchUp is for how long after a change a waiting pod may be told one new thing after another, as the plans of those ahead of it follow.
const catchUp = 500 * time.Millisecond

// failedBinding is kube-scheduler's message for a pod that was given a node, and so did not wait.
var failedBinding = regexp.MustCompile(`^running (Pre)?Bind plugin `)

// backoffEnd finds in a member's message when its gang may preempt again.
var backoffEnd = regexp.MustCompile(`may preempt again at (\S+Z)`)

// endsBackoff reports whether a write is the first after the end of a backoff that the pod had announced.
func endsBackoff(e Event) bool {
	found := backoffEnd.FindStringSubmatch(Condition(e.Old, v1.PodScheduled).Message)
	if found == nil || strings.Contains(Condition(e.New, v1.PodScheduled).Message, found[0]) {
		return false
	}
	end, err := time.Parse(time.RFC3339, found[1])
	return err == nil && !e.At.Before(end)
}

// deadWeight checks P3: a gang that has not started has nominations only while pods exit that it may evict, and
// nothing that waits costs writes while the cluster is still. A node that such a gang takes is a case of P1, and a slot or hold
// shows in work that never ends.
type deadWeight struct {
	*world
	// changed is when a pod last did more than wait, and said holds what each that waits has been told while catching up with that.
	changed  time.Time
	said     map[types.UID][]string
	rewrites map[types.UID]int
	// nominated holds since when each member has been, with no victim to wait for.
	nominated map[types.UID]time.Time
	found     []string
}

func newDeadWeight(w *world) *deadWeight {
	return &deadWeight{world: w, said: map[types.UID][]string{}, rewrites: map[types.UID]int{}, nominated: map[types.UID]time.Time{}}
}

func (d *deadWeight) pod(e Event) {
	pod := e.Pod()
	switch message := Condition(pod, v1.PodScheduled).Message; {
	case !waits(e.Old) || !waits(e.New):
		d.changed = e.At
		clear(d.said)
		clear(d.rewrites)
	case failedBinding.MatchString(message) || endsBackoff(e):
		delete(d.rewrites, pod.UID)
	case e.At.Sub(d.changed) < catchUp && !slices.Contains(d.said[pod.UID], message):
		d.said[pod.UID] = append(d.said[pod.UID], message)
	default:
		if d.rewrites[pod.UID]++; d.rewrites[pod.UID] == mostRewrites+1 && isMusters(pod) {
			d.found = append(d.found, fmt.Sprintf("P3: %s was written to %d times while nothing changed", pod.Name, mostRewrites+1))
		}
	}
	if g := d.gangOf(pod); g == nil || !waits(e.New) || pod.Status.NominatedNodeName == "" {
		delete(d.nominated, pod.UID)
	} else if d.nominated[pod.UID].IsZero() {
		d.nominated[pod.UID] = e.At
	}
	for uid := range d.nominated {
		if d.exitsFor(e.Old, d.pods[uid]) {
			d.nominated[uid] = e.At
		}
	}
}

func (d *deadWeight) exitsFor(pod, member *v1.Pod) bool {
	return pod != nil && pod.Spec.NodeName != "" && (pod.DeletionTimestamp != nil || preempted(pod)) &&
		(corehelpers.PodPriority(pod) < corehelpers.PodPriority(member) || d.quotas.mayReclaim(member, pod))
}

func (d *deadWeight) awaitsVictims(member *v1.Pod) bool {
	for _, pod := range d.pods {
		if d.exitsFor(pod, member) {
			return true
		}
	}
	return false
}

func (d *deadWeight) violations(now time.Time) []string {
	found := slices.Clone(d.found)
	for uid, since := range d.nominated {
		if pod := d.pods[uid]; !d.gangOf(pod).admitted && !d.awaitsVictims(pod) && now.Sub(since) > skew {
			found = append(found, fmt.Sprintf("P3: %s is nominated to %s, and its gang has not started", pod.Name, pod.Status.NominatedNodeName))
		}
	}
	return found
}
