package tally

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
)

func TestRestartCountsNoPodTwiceAndMissesNoLaterOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pods, perSecond := rapid.IntRange(0, 3*listed).Draw(t, "pods"), rapid.IntRange(1, 2*listed).Draw(t, "perSecond")
		uid := func(i int) types.UID { return types.UID(fmt.Sprint(i)) }
		ended := func(i int) time.Time { return time.Unix(int64(1+i/perSecond), 0) }
		var before Tally
		for i := range pods {
			if !before.Add(uid(i), ended(i), false) || before.Add(uid(i), ended(i), true) {
				t.Fatalf("pod %d was not counted exactly once", i)
			}
		}
		stored := before.Snapshot()
		if len(stored.Recent) > listed*digestLength {
			t.Fatalf("stored %d bytes", len(stored.Recent))
		}
		after := Restore(stored)
		for i := range pods {
			if after.Add(uid(i), ended(i), false) {
				t.Fatalf("pod %d was counted again", i)
			}
		}
		if after.Snapshot() != stored {
			t.Fatal("the snapshot changed with no new pod")
		}
		if !after.Add("late", ended(pods).Add(time.Second), false) {
			t.Fatal("a pod that ended while no scheduler ran was not counted")
		}
	})
}
