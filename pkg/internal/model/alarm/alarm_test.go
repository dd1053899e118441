package alarm

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestEachAlarmRingsOnceAtItsLatestSetting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set Set[int]
		model := map[int]time.Time{}
		second := rapid.Map(rapid.Int64Range(1, 20), func(n int64) time.Time { return time.Unix(n, 0) })
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				key := rapid.IntRange(0, 9).Draw(t, "key")
				model[key] = second.Draw(t, "at")
				set.Set(key, model[key])
			},
			"clear": func(t *rapid.T) {
				key := rapid.IntRange(0, 9).Draw(t, "key")
				delete(model, key)
				set.Set(key, time.Time{})
			},
			"ring": func(t *rapid.T) {
				now := second.Draw(t, "now")
				for _, key := range set.Due(now) {
					if at, ok := model[key]; !ok || at.After(now) {
						t.Fatalf("alarm %d rang at %v, and was set for %v", key, now, at)
					}
					delete(model, key)
				}
				if next := set.Next(); !next.Equal(Earliest(slices.Collect(maps.Values(model))...)) || !next.IsZero() && !next.After(now) {
					t.Fatalf("the next alarm is at %v, with %v left", next, model)
				}
			},
		})
	})
}

func TestAlarmsOfOneTimeRingInTheOrderInWhichTheyWereSet(t *testing.T) {
	var set Set[int]
	want := []int{3, 1, 4, 5, 9, 2, 6}
	for _, key := range want {
		set.Set(key, time.Unix(1, 0))
	}
	if got := set.Due(time.Unix(1, 0)); !slices.Equal(got, want) {
		t.Errorf("they rang as %v", got)
	}
}
