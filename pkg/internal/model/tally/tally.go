// Package tally remembers which finished pods a total already holds, in a form small enough to store with it.
package tally

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/apis/v1alpha1"
)

const (
	digestLength = 8
	// listed is how many pods are stored by digest. The earlier ones are stored as one cursor.
	listed = 512
)

// Tally is the set of counted pods that still exist. The zero value is empty and ready.
type Tally struct {
	pods map[types.UID]mark
	// recent and through are what an earlier process stored.
	recent  sets.Set[string]
	through mark
}

type mark struct {
	ended  int64
	digest string
}

func (a mark) compare(b mark) int {
	return cmp.Or(cmp.Compare(a.ended, b.ended), cmp.Compare(a.digest, b.digest))
}

// Restore makes the tally of an earlier process known. Every existing finished pod must then be added before
// the next Snapshot.
func Restore(stored v1alpha1.CountedPods) Tally {
	return Tally{recent: Split(stored.Recent), through: mark{stored.Through, stored.ThroughDigest}}
}

// Digest is the short form in which a pod's UID is stored.
func Digest(uid types.UID) string {
	sum := sha256.Sum256([]byte(uid))
	return base64.RawURLEncoding.EncodeToString(sum[:])[:digestLength]
}

// Split takes joined digests apart.
func Split(joined string) sets.Set[string] {
	digests := sets.New[string]()
	for ; len(joined) >= digestLength; joined = joined[digestLength:] {
		digests.Insert(joined[:digestLength])
	}
	return digests
}

// Add notes a finished pod, and reports whether the total lacks it. seenUnfinished says that this process saw
// the pod before it ended, in which case no earlier process can have counted it.
func (t *Tally) Add(uid types.UID, ended time.Time, seenUnfinished bool) bool {
	if t.Has(uid) {
		return false
	}
	m := mark{ended.Unix(), Digest(uid)}
	if t.pods == nil {
		t.pods = map[types.UID]mark{}
	}
	t.pods[uid] = m
	return seenUnfinished || !t.wasStored(m)
}

// Has reports whether the pod was added.
func (t *Tally) Has(uid types.UID) bool {
	_, ok := t.pods[uid]
	return ok
}

func (t *Tally) wasStored(m mark) bool {
	return t.recent.Has(m.digest) || t.through.digest != "" && m.compare(t.through) <= 0
}

// Forget drops a deleted pod, which cannot be seen again.
func (t *Tally) Forget(uid types.UID) { delete(t.pods, uid) }

// Snapshot is the form to store.
func (t *Tally) Snapshot() v1alpha1.CountedPods {
	marks := make([]mark, 0, len(t.pods))
	for _, m := range t.pods {
		marks = append(marks, m)
	}
	slices.SortFunc(marks, mark.compare)
	var out v1alpha1.CountedPods
	if older := len(marks) - listed; older > 0 {
		out.Through, out.ThroughDigest = marks[older-1].ended, marks[older-1].digest
		marks = marks[older:]
	}
	var recent strings.Builder
	for _, m := range marks {
		recent.WriteString(m.digest)
	}
	out.Recent = recent.String()
	return out
}
