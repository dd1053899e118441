package sim

import (
	"testing"
	"time"
)

func TestConfiguredTimeoutSparesPodsThatNothingWouldRecreate(t *testing.T) {
	for kind, left := range map[string]int{"Job": 0, "StatefulSet": 0, "RayCluster": 0, "SparkApplication": 1, "Unheard": 1} {
		w := newWorld(t, "{podsReady: {timeout: 30s}}", 1)
		w.gang("g", 1, ownedBy(kind, "owner"))
		w.wait(time.Minute)
		if got := len(w.where("g", isAlive)); got != left {
			t.Errorf("%d pods of a %s are left, want %d", got, kind, left)
		}
	}
}
